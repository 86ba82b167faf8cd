// Package capdock puts signed, scoped capabilities inside Docker's primitives.
//
// A service that holds a Docker socket holds the host. With capdock its code holds a token instead,
// which names nodes, containers and verbs, and each call checks that token before it acts.
//
// An issuer signs a token for each job. The service that holds the socket trusts the issuer's public
// key, and turns a token into a client. The job makes its calls through that client. The example of
// package primitives shows all three in one short program, and examples/quickstart in the repository
// runs them on Docker.
//
// This package holds no code. Every program uses these three:
//
//   - [github.com/capdock/capdock/capability] mints and narrows tokens.
//   - [github.com/capdock/capdock/enforce] decides what a token allows.
//   - [github.com/capdock/capdock/primitives] makes the guarded Docker calls.
//
// Add these as you need them:
//
//   - [github.com/capdock/capdock/primitives/catalog] declares commands, profiles and file roots.
//   - [github.com/capdock/capdock/primitives/primitivestest] tests your authorization without Docker.
//   - [github.com/capdock/capdock/enforce/sqlstore] keeps revocations, uses, approvals and operations.
//   - [github.com/capdock/capdock/enforce/auditfile] keeps an audit log that shows tampering.
//
// The command in cmd/capdock makes the same calls from a shell, and serves them to agents over MCP.
package capdock
