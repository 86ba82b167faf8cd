// Package verbs holds the one table of what each verb is like. Tokens, the enforcer, the gate, the
// command and the test kit all go by it.
package verbs

// A Verb is one row of the table. Each zero value is the strict one, so a row that leaves something
// out denies more, not less.
type Verb struct {
	Name   string
	Effect string // empty where each catalog entry declares its own
	Entry  Entry
	Target Target

	// StaysOutside says that the verb puts no code or data into a container and takes no file out, so
	// that the container's hazards do not count.
	StaysOutside bool

	// Repeatable says that doing it twice does no more than doing it once. Every read is.
	Repeatable bool

	// Ends says that the verb ends a container, as stop and remove do, so that finding none is a success.
	Ends bool

	// Streams says that it can last as long as its caller likes, and so must end when the token does.
	Streams bool
}

// An Entry is the kind of catalog entry that a verb needs. It is also the code of the denial if the token
// or the catalog lacks that entry.
type Entry string

// The kinds of entries.
const (
	NoEntry Entry = ""
	Command Entry = "command"
	Profile Entry = "profile"
	Root    Entry = "root"
)

// A Target says which container a verb is about.
type Target int

// The targets.
const (
	Existing Target = iota // the one that the caller names
	Proposed               // the one that it will make
	Every                  // each that the token may see
)

const (
	read        = "read"
	write       = "write"
	destructive = "destructive"
)

// table has the mildest first.
var table = [...]Verb{
	{Name: "list", Effect: read, Target: Every, StaysOutside: true},
	{Name: "inspect", Effect: read, StaysOutside: true, Streams: true},
	{Name: "logs", Effect: read, StaysOutside: true, Streams: true},
	{Name: "stats", Effect: read, StaysOutside: true, Streams: true},
	{Name: "events", Effect: read, Target: Every, StaysOutside: true, Streams: true},
	{Name: "file-read", Effect: read, Entry: Root},
	{Name: "create", Effect: write, Entry: Profile, Target: Proposed},
	{Name: "start", Effect: write, StaysOutside: true, Repeatable: true},
	{Name: "stop", Effect: write, StaysOutside: true, Repeatable: true, Ends: true},
	{Name: "restart", Effect: write, StaysOutside: true},
	{Name: "pause", Effect: write, StaysOutside: true, Repeatable: true},
	{Name: "kill", Effect: write, StaysOutside: true},
	{Name: "file-write", Effect: write, Entry: Root},
	{Name: "remove", Effect: destructive, StaysOutside: true, Repeatable: true, Ends: true},
	{Name: "file-delete", Effect: destructive, Entry: Root},
	{Name: "exec", Entry: Command},
}

var unknown Verb

// Of returns a verb's row, which must not be changed. That of an unknown verb is all zeros.
func Of[V ~string](verb V) *Verb {
	for i := range table {
		if table[i].Name == string(verb) {
			return &table[i]
		}
	}
	return &unknown
}

// All returns the name of every verb, the mildest first.
func All[V ~string]() []V {
	all := make([]V, len(table))
	for i := range table {
		all[i] = V(table[i].Name)
	}
	return all
}
