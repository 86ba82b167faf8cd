package mcpserver

import (
	"slices"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/primitives"
)

// addSecrets describes the secrets that a tool takes from its caller, if it takes any. They can differ from
// one profile to the next, so only those of every offer are required.
func (t *tool) addSecrets(to *schema, f calls.Field) {
	secrets := object()
	secrets.Description = f.Help + "; make up 12 or more letters and digits"
	for _, offer := range t.offers {
		for _, name := range offer.Secrets {
			if secrets.Properties[name] == nil {
				optional := slices.ContainsFunc(t.offers, func(o primitives.Offer) bool { return !slices.Contains(o.Secrets, name) })
				secrets.set(name, schema{Type: "string"}.encode(), !optional)
			}
		}
	}
	if len(secrets.Properties) > 0 {
		to.set(f.Name, secrets.encode(), len(secrets.Required) > 0)
	}
}
