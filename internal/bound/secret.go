package bound

// A Given is the value that a caller passes for a secret that is declared from: caller.
type Given struct {
	Name  string
	Value []byte
}

// A SecretsCheck refuses a secret that the entry does not take from its caller, and a value that it cannot
// take. If all is set, it also refuses a missing one. Its error is an [*ArgError].
type SecretsCheck func(given []Given, all bool) error
