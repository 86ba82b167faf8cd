// Package primitivestest lets a test prove what a token can and cannot do, with no Docker.
//
// [New] gives a test a [Kit]: keys, a fake clock, an enforcer, a store, an approver, an audit log and a
// fleet over engines in memory. Only the daemon is played: the checks and the Docker client are the real
// ones. Tests share nothing, so they may run in parallel.
//
// Describe the containers in [Config.Nodes], and the catalog in [Config.CatalogYAML]. Make a token with
// [Kit.Token] or [Kit.Mint], and a client with [Kit.Client]. [Kit.Advance] moves the clock, to test expiry
// and caveats on a container's age.
//
// # Testing a token
//
//   - [Kit.Allowed] and [Kit.Denied] check one call. Denied also checks that nothing changed.
//   - [Kit.Reach] tries a token on everything in the fixture, so that [Reach.Exactly] can state all that
//     it allows.
//
// # Testing your code
//
//   - [Kit.Sweep] runs your code under tokens that must not work, and fails if anything changes.
//   - Package [github.com/capdock/capdock/primitives/primitivestest/bypass] reads your code for ways
//     around the fleet.
//
// # Commands and faults
//
// [Kit.Node] returns a node's [Engine]. It runs no real program: [Engine.Handle] gives a command a [Script]
// to play it, and [Reply] makes the simplest one. [Engine.Fail], [Engine.LoseReply] and [Engine.Before]
// make the daemon misbehave at a chosen moment.
//
// Most tests need no more. [NewEngine] gives one engine alone, for a fleet of your own, and [OpenEngine]
// gives one to a program that is no test. docs/testing.md in the repository has a sample of each part.
package primitivestest
