package mcpserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/cache"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	// menuCacheSize holds the tools of about a thousand tokens, in bytes.
	menuCacheSize = 32 << 20
	// toolOverhead is about what a tool takes besides its schema and description, in bytes.
	toolOverhead = 1 << 10

	// maxToolName is the longest name that common clients and models take.
	maxToolName = 64

	// commandPrefix begins the tool of each declared command, and no other tool.
	commandPrefix = "exec_"
)

// A tool is a call as one token may make it.
type tool struct {
	call    calls.Call
	offers  []primitives.Offer // from all of its nodes
	nodes   []string
	entries []string          // its one command, or its profiles or roots
	effect  capability.Effect // the gravest

	emptyIsDefault map[parameter]bool
}

// A menu holds a token's tools. It is shared between requests, and never changed.
type menu struct {
	listed []*mcp.Tool
	tools  map[string]*tool
	size   int
}

func newMenuCache() cache.Cache[*menu] {
	return cache.New(menuCacheSize, func(_ string, m *menu) int { return toolOverhead + m.size })
}

// menu returns the caller's tools. Only the token and the catalog decide them, so they can be kept.
func (s *Server) menu(ctx context.Context, c *caller) (*menu, error) {
	g := s.join()
	defer g.users.Done()
	key := c.menuKey()
	if m, ok := g.menus.Get(key); ok {
		return m, nil
	}
	// This is where a new token's caveats are compiled, which can take most of a second.
	done, err := s.limits.turn(ctx, c.root(), &g.Config.Serve)
	if err != nil {
		return nil, err
	}
	defer done()
	if m, ok := g.menus.Get(key); ok {
		return m, nil
	}
	offers := map[string][]primitives.Offer{}
	for _, node := range g.nodes {
		if offers[node], err = g.offers(ctx, c.token, node); err != nil {
			return nil, err
		}
	}
	// A presentation that expired half way was offered less than the next one will be.
	if _, err := inner.Of(g.Enforcer).Identify(ctx, c.token); err != nil {
		return nil, err
	}
	m := newMenu(offers, s.system.DB != nil)
	g.menus.Put(key, m)
	s.metrics.menus.Inc()
	return m, nil
}

// offers returns nothing for a node that the token does not cover.
func (g *generation) offers(ctx context.Context, token capability.Token, node string) ([]primitives.Offer, error) {
	if !g.covers(ctx, token, node) {
		return nil, nil // Fleet.Client would put a denial on record that the caller never earned
	}
	client, err := g.Fleet.Client(ctx, token, node)
	if denial, ok := errors.AsType[*enforce.Denial](err); ok && denial.Code == enforce.CodeNode {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	offers, err := client.Offers(ctx)
	// A result is capped, and a raw stream such as a backup is worthless unless it is whole.
	return slices.DeleteFunc(offers, func(o primitives.Offer) bool { return o.Output == catalog.Raw }), err
}

func newMenu(offers map[string][]primitives.Offer, durable bool) *menu {
	m := &menu{tools: map[string]*tool{}, listed: []*mcp.Tool{}}
	commands, all := map[string]*tool{}, calls.All()
	for _, node := range slices.Sorted(maps.Keys(offers)) {
		for _, offer := range offers[node] {
			for _, call := range all {
				switch {
				case call.Verb == capability.Exec && offer.Verb == call.Verb:
					add(commands, offer.Name, call, node, offer)
				case call.Verb == offer.Verb:
					add(m.tools, toolName(call), call, node, offer)
				case call.Verb == "" && durable && offer.Verb.Effect() != capability.Read:
					// Only a command or a change leaves an operation, and to cancel one is as grave as it is.
					effect := capability.Read
					if call.Name == calls.OpCancel && offer.Effect != capability.Read {
						effect = capability.Write
					}
					add(m.tools, toolName(call), call, node, primitives.Offer{Effect: effect})
				}
			}
		}
	}
	for command, name := range commandNames(slices.Sorted(maps.Keys(commands))) {
		m.tools[name] = commands[command]
	}
	if m.tools["file_read"] == nil {
		delete(m.tools, "file_edit") // which needs that verb too
	}
	for _, name := range slices.Sorted(maps.Keys(m.tools)) {
		listed, size := m.tools[name].describe(name, durable)
		m.listed, m.size = append(m.listed, listed), m.size+size+toolOverhead
		m.tools[name].offers = nil
	}
	return m
}

func add(tools map[string]*tool, key string, call calls.Call, node string, offer primitives.Offer) {
	t := tools[key]
	if t == nil {
		t = &tool{call: call, effect: offer.Effect, emptyIsDefault: map[parameter]bool{}}
		tools[key] = t
	}
	if t.effect == capability.Read || offer.Effect == capability.Destructive {
		t.effect = offer.Effect
	}
	t.nodes = appendNew(t.nodes, node)
	if offer.Name != "" {
		t.entries, t.offers = appendNew(t.entries, offer.Name), append(t.offers, offer)
		t.noteDefaults(node, offer)
	}
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func toolName(call calls.Call) string { return strings.ReplaceAll(call.Name, "-", "_") }

// commandNames returns the tool of each command. Where the plain name is too long, or two commands
// would share it, it ends in a hash instead. Only the token's own commands count, so a name tells
// nothing of the rest of the catalog.
func commandNames(commands []string) map[string]string {
	plain := func(command string) string { return commandPrefix + strings.ReplaceAll(command, ".", "_") }
	taken := map[string]int{}
	for _, command := range commands {
		taken[plain(command)]++
	}
	names := map[string]string{}
	for _, command := range commands {
		name := plain(command)
		if len(name) > maxToolName || taken[name] > 1 {
			stem := name[:min(len(name), maxToolName-len("_01234567"))]
			for sum := sha256.Sum256([]byte(command)); taken[name] > 0; sum = sha256.Sum256(sum[:]) {
				name = fmt.Sprintf("%s_%x", stem, sum[:4])
			}
			taken[name]++
		}
		names[command] = name
	}
	return names
}
