// Package gateway speaks Docker's API on behalf of a [primitives.Client], so that an unchanged program can be held to a
// token. The program needs only DOCKER_HOST.
//
// It is a translator and no proxy. It reads each request, makes the matching call of the client, and builds the reply
// from that call's result. No byte of a request reaches the engine, and the gateway has no way to one but the client. So
// grants, caveats, approvals, the audit log and the shim all apply as they do in Go.
//
// Serve [New] on a unix socket that only the program can open. Whoever can connect has the token's powers.
//
//   - A denied call is a 403 with the denial's text. A 404 means that the container is really absent.
//   - An exec must be what one declared command renders, and a create what one profile does.
//   - A call that has no equivalent, such as a build, is a 403 that says what to do instead.
//
// docs/gateway-reference.md in the repository lists the calls, and the fields that are withheld. To run gateways from
// a config file, use "capdock serve".
package gateway
