package calls

import (
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/primitives"
)

var secrets = Field{Name: "secrets", Type: Secrets, Help: "passwords that the catalog declares from: caller, which are never shown or recorded"}

// addSecrets passes on the secrets in the input.
func (in *invocation) addSecrets() {
	for _, name := range in.secretNames() {
		in.options = append(in.options, primitives.Secret(name, []byte(in.secrets()[name])))
	}
}

func (in *invocation) secrets() map[string]string {
	return get[map[string]string](in.values, secrets.Name)
}

func (in *invocation) secretNames() []string { return slices.Sorted(maps.Keys(in.secrets())) }

// notApplied says in words which secrets a repeated call did not apply, or is empty.
func notApplied(result any) string {
	change, _ := outcomeOf(result)
	names := change.SecretsNotApplied
	if launched, ok := result.(Launched); ok {
		names = launched.SecretsNotApplied
	}
	if len(names) == 0 {
		return ""
	}
	return "the new value of " + strings.Join(names, ", ") + " was not applied, since the operation had begun already; " +
		"to apply it, use another operation ID"
}
