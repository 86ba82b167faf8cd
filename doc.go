// Package capdock puts signed, scoped capabilities inside Docker's primitives.
//
// A service that holds a Docker socket holds the host. With capdock its code holds a token instead,
// which names nodes, containers and verbs, and each call checks that token before it acts.
//
// This package holds no code. Start with these:
//
//   - [github.com/capdock/capdock/capability] mints and narrows tokens.
//   - [github.com/capdock/capdock/enforce] decides what a token allows.
//   - [github.com/capdock/capdock/primitives] makes the guarded Docker calls.
//   - [github.com/capdock/capdock/primitives/catalog] declares commands, profiles and file roots.
//   - [github.com/capdock/capdock/primitives/primitivestest] tests your authorization without Docker.
package capdock
