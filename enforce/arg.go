package enforce

// An Arg is one argument of a command or profile, already checked against its declared type.
type Arg struct {
	Name string  `json:"name"`
	Type ArgType `json:"type,omitzero"`

	// Values holds the argument as it will be passed: one element, or any number for a ListArg.
	Values []string `json:"values"`

	// Declared says that the operator wrote the value down, as a choice or a default, or that it is
	// a number or address that the caller's code formatted. Any other value must be signed: listed
	// in the grant's Values, or covered by an approval.
	Declared bool `json:"declared,omitzero"`
}

// An ArgType is the type that an argument has in caveats.
type ArgType string

// The types of arguments.
const (
	StringArg ArgType = ""
	IntArg    ArgType = "int"
	BoolArg   ArgType = "bool"
	ListArg   ArgType = "list"
)
