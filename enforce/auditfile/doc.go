// Package auditfile keeps an audit log in a file that shows tampering.
//
// Call [Open], and put the file's [File.Append] method in [enforce.Config.Audit]. Each decision is then on
// disk before its call is made. Any number of processes may share the file, and it needs no closing. To
// rotate it, move it away. The package's example writes a log and checks it.
//
// # Checking a log
//
// Each line is an [enforce.Record] in JSON, whose first member, "prev", is the SHA-256 of the line
// before. So [Verify] finds a line that was changed, added, removed or moved.
//
// The chain has no key: whoever can write the file can cut off its end, or rewrite it from any line on.
// To find that too, run Verify from time to time, keep its [Summary.Head] where the file's writers cannot
// reach, and pass it to the next Verify.
//
// [Lines] reads the records back. [File.Check] is only for a server's health check.
package auditfile
