package primitives

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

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

	// Container is the name or ID of the one container that the token allows this on, if there is only one.
	Container string `json:"container,omitzero"`

	// NeedsApproval says that every such call needs an approval. Without it, some still may.
	NeedsApproval bool `json:"needs_approval,omitzero"`

	// NeedsShim says that every such call fails without the shim.
	NeedsShim bool `json:"needs_shim,omitzero"`

	// Blocked says why every such call is denied all the same, as when nobody could give its approval.
	Blocked string `json:"blocked,omitzero"`

	// Secrets names each [Secret] that a command or profile needs.
	Secrets []string `json:"secrets,omitempty"`

	// These are what a command declares. In Argv a slot is written {name}.
	Argv       []string       `json:"argv,omitzero"`
	Egress     []string       `json:"egress,omitzero"`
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
			request.Entry = enforce.Entry{Confirm: entry.Confirm, Secrets: entry.Secrets, Egress: len(entry.Egress) > 0 || entry.Pulls}
			signed, err := inner.Of(c.fleet.enforcer).Offers(ctx, held.token, request)
			if denial, ok := errors.AsType[*enforce.Denial](err); ok && !denial.Retryable {
				continue
			} else if err != nil {
				return nil, err
			}
			terms, err := inner.Of(c.fleet.enforcer).Terms(ctx, held.token, request, signed)
			if err != nil {
				return nil, err
			}
			offer := Offer{
				Verb: verb, Name: entry.Name, Description: entry.Description, Effect: request.Effect, Secrets: slices.Clone(entry.CallerSecrets),
				Container: terms.Container, NeedsApproval: terms.NeedsApproval, Blocked: terms.Blocked,
				NeedsShim: entry.NeedsShim || verb.OnFiles(), Argv: slices.Clone(entry.Argv), Egress: slices.Clone(entry.Egress),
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
