// Package catalog holds what an operator declares that callers may use. A caller picks an entry by name
// and gives values for its parameters. It can never send a command line or a container's settings.
//
// There are three kinds of entries:
//
//   - A [Command] is something that exec may run.
//   - A [Profile] is a container that create may make. All that it leaves out is as tight as it can be.
//   - A [Root] is a folder in a container, under which files may be read and changed.
//
// Write a catalog in YAML and read it with [Load] or [Parse], or write a [Spec] in Go and pass it to [New].
// Parse and New each have an example. Give the [Catalog] to a fleet, in the Config of package
// [github.com/capdock/capdock/primitives]. Declaring an entry allows nobody to use it: a token must
// name it too.
//
// # Parameters and secrets
//
// In an entry's text, {name} is a slot for the [Param] of that name. The parameter's [Type] limits what a
// caller may put there, such as one of a few choices or a number in a range. Free names and text must also
// be signed, by the token's issuer or by an approver.
//
// A [Secret] is fetched only once a call is allowed. It reaches the command in a variable or on stdin,
// never in its arguments.
//
// # What is checked
//
// A catalog is checked when it is read, and the error lists its mistakes, such as a slot inside a shell's
// code. That does not make a program safe: a declared command does whatever that program does with the
// values that its parameters admit.
//
// The package's other types are the parts of a Spec, which a program that reads YAML does not need.
// docs/catalog.md in the repository describes every key.
package catalog
