package primitives

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/primitives/catalog"
)

// An Offer is a kind of call that a token may make on some container.
type Offer struct {
	Verb capability.Verb `json:"verb"`

	// Name is the command of an exec, the profile of a create, or the root of a file verb.
	Name        string            `json:"name,omitzero"`
	Description string            `json:"description,omitzero"`
	Effect      capability.Effect `json:"effect"`

	// Schema is a JSON Schema for the named entry's arguments. Signed values are enums in it.
	Schema json.RawMessage `json:"schema,omitzero"`

	// These are what a command declares.
	Confirm    bool           `json:"confirm,omitzero"`
	Idempotent bool           `json:"idempotent,omitzero"`
	StdinData  bool           `json:"stdin_data,omitzero"`
	Output     catalog.Output `json:"output,omitzero"`
}

// Offers lists the verbs, commands, profiles and roots that the token may use on this node. It asks
// the daemon nothing and spends nothing. Each call is still checked when it is made.
func (c *Client) Offers(ctx context.Context) ([]Offer, error) {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := inner.Of(c.fleet.enforcer).Admit(ctx, held.token, c.node); err != nil {
		return nil, err
	}
	var offers []Offer
	for _, verb := range capability.Verbs() {
		for _, entry := range c.fleet.catalog.Entries(verb) {
			request := newRequest(c.node, verb, entry.Name)
			request.Effect, request.Args = cmp.Or(verb.Effect(), entry.Effect), entry.Params
			signed, err := inner.Of(c.fleet.enforcer).Offers(ctx, held.token, request)
			if denial, ok := errors.AsType[*enforce.Denial](err); ok && !denial.Retryable {
				continue
			} else if err != nil {
				return nil, err
			}
			offer := Offer{
				Verb: verb, Name: entry.Name, Description: entry.Description, Effect: request.Effect,
				Confirm: entry.Confirm, Idempotent: entry.Idempotent, StdinData: entry.StdinData, Output: catalog.Output(entry.Output),
			}
			if entry.Name != "" {
				offer.Schema = entry.Schema(signed)
			}
			offers = append(offers, offer)
		}
	}
	return offers, nil
}
