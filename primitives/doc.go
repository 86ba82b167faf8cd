// Package primitives makes Docker calls that check a token inside themselves.
//
// Code that holds a Docker client can do anything to its host. Code that holds a [Client] from this
// package can do only what its token allows: each method checks the token before it acts, no raw Docker
// client comes out, and no method takes a command line.
//
// # Getting a client
//
// There are three steps, which the package's example shows together.
//
//  1. An issuer mints a token for the job, with package [github.com/capdock/capdock/capability].
//  2. The service that holds the Docker socket calls [New] once. Its [Config] needs an enforcer that trusts
//     the issuer, from package [github.com/capdock/capdock/enforce], and a name for each Docker
//     daemon, or [Node]. The result is a [Fleet], which holds the connections until it is closed.
//  3. For each job, [Fleet.Client] turns the token into a client for one node.
//
// # Making calls
//
// A method takes a container's name or full ID. It looks the container up once, checks the token against
// what it finds, and acts on that very container, even if the name has moved to another meanwhile.
//
//   - To look: [Client.List], [Client.Inspect], [Client.Logs], [Client.Stats] and [Client.Events]. Lists and
//     events leave out the containers that the token does not cover.
//   - To manage: [Client.Create], [Client.Start], [Client.Stop], [Client.Restart] and [Client.Remove].
//   - To run a command: [Client.Exec], or [Client.Launch] for one that runs in the background.
//   - To work on files: [Client.ReadFile], [Client.WriteFile], [Client.PatchFiles], [Client.Grep] and others.
//
// Each [Option] says which calls take it. [DryRun] makes a call stop after its checks, and
// [Client.Offers] lists what the token may do.
//
// # Commands, profiles and files
//
// A caller never sends a command line or a container's settings. The operator declares them, with
// package [github.com/capdock/capdock/primitives/catalog], and the caller names one and gives
// its [Args]. See the example of [Client.Exec]. Files are likewise reached only under a declared folder.
//
// File calls, and a command's access to declared hosts, need the shim: a small static program that the
// fleet runs inside the container. It also ends a command that has timed out. Set [Config.Shim] to use it.
//
// # Results and errors
//
// A changing call returns an [Outcome] beside its error. [Done] means that all of it happened, and
// [Unchanged] that it was so already. Every other outcome comes with an error. [Unknown] means that it
// may have happened, as when the daemon's reply is lost, so do not simply try again.
//
// A call that the token does not allow changes nothing, and its error matches [enforce.ErrDenied].
// Test for that, and for errors such as [ErrNotFound], with [errors.Is].
//
// To make a call safe to repeat, also after a crash, give it an [OperationID]. That needs an enforcer
// with a store.
//
// # Testing
//
// Package [github.com/capdock/capdock/primitives/primitivestest] gives a test a fleet in memory, and
// proves what a token can and cannot do.
//
// # What this does not prevent
//
// It does not restrain code that can open the Docker socket itself. A declared command can do whatever
// its program can do inside its container.
//
// # What most programs do not need
//
// [Node.Dial] and [Config.Egress] replace the network, for tests and unusual hosts. [Client.ReadOutput]
// and its [Cursor] are for servers that pass on a background command's output in pieces.
package primitives
