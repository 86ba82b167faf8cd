package bound

import "errors"

// A Line is a primitives.CommandLine.
type Line struct {
	Argv      []string
	User, Dir string
	Env       []string
}

// A Match is the arguments with which an entry renders what a Docker client gave.
type Match struct {
	Args    map[string]any
	Secrets map[string]string // those from the caller, by name
}

// Errors of a match. Any other says how the entry differs, in words that follow its name.
var (
	ErrUnrelated = errors.New("has another program or image")
	ErrAmbiguous = errors.New("fits in more than one way; put text between its slots that their values cannot hold")
)
