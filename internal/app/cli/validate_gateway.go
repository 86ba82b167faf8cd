package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/grants"
)

// A gatewaySummary says how an entry of the gateway section was understood.
type gatewaySummary struct {
	Socket    string             `json:"socket"`
	Mode      string             `json:"mode"`
	Group     *int               `json:"group,omitzero"`
	Node      string             `json:"node"`
	Allow     []capability.Grant `json:"allow,omitzero"`
	Caveats   []string           `json:"caveats,omitzero"`
	TokenFile string             `json:"token_file,omitzero"`
	ShowEnv   []string           `json:"show_env,omitzero"`
	Warnings  []string           `json:"warnings,omitzero"`
}

func summarizeGateways(ctx context.Context, c *config.Config) (all map[string]gatewaySummary) {
	if len(c.Gateways) > 0 {
		all = map[string]gatewaySummary{}
	}
	for name, g := range c.Gateways {
		s := gatewaySummary{
			Socket: g.Socket.Path, Mode: fmt.Sprintf("%04o", g.Socket.Mode), Node: g.Node, Allow: g.Allow, Caveats: g.Caveats,
			TokenFile: g.TokenFile, ShowEnv: g.ShowEnv, Warnings: reviewGateway(ctx, c, g),
		}
		if g.Socket.Group != config.NoGroup {
			s.Group = &g.Socket.Group
		}
		all[name] = s
	}
	return all
}

// reviewGateway finds what in an entry cannot work, or is wider than it may look.
func reviewGateway(ctx context.Context, c *config.Config, g config.Gateway) []string {
	r := &review{link: capability.Link{Grants: g.Allow}}
	if g.Socket.Mode&0o002 != 0 {
		r.warn("any user who can reach the socket's folder has its powers")
	}
	r.wildcards()
	for _, grant := range g.Allow {
		r.againstCatalog(c, grant)
	}
	if g.TokenFile == "" {
		return r.warnings
	}
	token, err := capability.FileSource(g.TokenFile)(ctx)
	if err == nil {
		r.token, err = token.Contents()
	}
	if err != nil {
		r.warn("%v; its calls are refused until the file holds a token", err)
		return r.warnings
	}
	if r.link = r.token.Links[len(r.token.Links)-1]; r.link.Holder != "" {
		r.warn("the token is bound to a holder's key, and the gateway needs a bearer token")
	}
	r.expiry()
	r.againstConfig(c)
	return r.warnings
}

func (t table) gateways(all map[string]gatewaySummary) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		g := all[name]
		access := "mode " + g.Mode
		if g.Group != nil {
			access += fmt.Sprintf(", group %d", *g.Group)
		}
		t.field("gateway", fmt.Sprintf("%s at %s (%s), for %s", name, g.Socket, access, g.Node))
		for _, grant := range g.Allow {
			t.field("  allows", grantLine(grant))
		}
		for _, caveat := range g.Caveats {
			t.field("  if", caveat)
		}
		t.field("  token file", g.TokenFile)
		t.field("  shows", strings.Join(g.ShowEnv, ", "))
		for _, warning := range g.Warnings {
			t.field("  warning", warning)
		}
	}
}

func grantLine(g capability.Grant) string {
	parts := []string{strings.Join(texts(g.Verbs), ", ") + " on " + strings.Join(g.Containers, ", ")}
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		parts = append(parts, "label "+key+"="+g.Labels[key])
	}
	for _, verb := range []capability.Verb{capability.Exec, capability.Create, capability.FileRead} {
		if kind, list := grants.Entries(&g, verb); *list != nil {
			parts = append(parts, kind+"s "+strings.Join(*list, ", "))
		}
	}
	for _, param := range slices.Sorted(maps.Keys(g.Values)) {
		parts = append(parts, param+" in "+strings.Join(g.Values[param], ", "))
	}
	if g.Hazards != nil {
		parts = append(parts, "hazards "+strings.Join(texts(g.Hazards), ", "))
	}
	return strings.Join(parts, "; ")
}
