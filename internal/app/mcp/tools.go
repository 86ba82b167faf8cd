package mcpserver

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives"
)

const (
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
	effect  capability.Effect // the most serious of its offers

	container string // the only one that it can act on, if so
	waits     bool   // every call needs an approval
	usable    bool   // some call could succeed; otherwise it is not listed, and a call is told why

	fields, parameters []string // of its schema, and of the catalog under args
	emptyIsDefault     map[parameter]bool
}

// A toolSet holds a token's tools. It is shared between requests, and never changed.
type toolSet struct {
	listed []*mcp.Tool
	tools  map[string]*tool
	size   int
}

func newToolSet(offers map[string][]primitives.Offer, catalog *bound.Catalog, durable bool) *toolSet {
	set := &toolSet{tools: map[string]*tool{}, listed: []*mcp.Tool{}}
	commands, all := map[string]*tool{}, calls.All()
	for _, node := range slices.Sorted(maps.Keys(offers)) {
		for _, offer := range offers[node] {
			for _, call := range all {
				switch {
				case call.Verb == capability.Exec && offer.Verb == call.Verb:
					add(commands, offer.Name, call, node, offer)
				case call.Verb == offer.Verb:
					if whole, ok := combine(offer, call.Needs(), offers[node]); ok {
						add(set.tools, toolName(call), call, node, whole)
					}
				case call.Verb == "" && durable && offer.Verb.Effect() != capability.Read && (call.Name != calls.OpOutput || offer.Verb == capability.Exec):
					// Only a command or a change leaves an operation, and cancelling one is a change unless the operation only reads.
					effect := capability.Read
					if call.Name == calls.OpCancel && offer.Effect != capability.Read {
						effect = capability.Write
					}
					add(set.tools, toolName(call), call, node, primitives.Offer{Effect: effect, Blocked: offer.Blocked})
				}
			}
		}
	}
	for command, name := range commandNames(slices.Sorted(maps.Keys(commands))) {
		set.tools[name] = commands[command]
	}
	for _, name := range slices.Sorted(maps.Keys(set.tools)) {
		t := set.tools[name]
		input := t.input(durable, t.folder(catalog))
		listed, size := t.describe(name, input)
		if t.usable {
			set.listed = append(set.listed, listed)
		}
		set.size += size + toolOverhead
		t.fields, t.offers = slices.Sorted(maps.Keys(input.Properties)), nil
	}
	return set
}

// combine returns the offer of a call that needs several verbs on one root, if the token has them all.
func combine(offer primitives.Offer, needs []capability.Verb, among []primitives.Offer) (_ primitives.Offer, ok bool) {
	for _, verb := range needs {
		if verb == offer.Verb {
			continue
		}
		i := slices.IndexFunc(among, func(o primitives.Offer) bool { return o.Verb == verb && o.Name == offer.Name })
		if i < 0 {
			return offer, false
		}
		other := among[i]
		offer.Container, offer.Blocked = cmp.Or(offer.Container, other.Container), cmp.Or(offer.Blocked, other.Blocked)
		offer.NeedsApproval = offer.NeedsApproval || other.NeedsApproval
	}
	return offer, true
}

func add(tools map[string]*tool, key string, call calls.Call, node string, offer primitives.Offer) {
	t := tools[key]
	if t == nil {
		t = &tool{call: call, effect: offer.Effect, container: offer.Container, waits: true, emptyIsDefault: map[parameter]bool{}}
		tools[key] = t
	}
	if t.effect == capability.Read || offer.Effect == capability.Destructive {
		t.effect = offer.Effect
	}
	if t.container != offer.Container {
		t.container = ""
	}
	t.waits, t.usable = t.waits && offer.NeedsApproval, t.usable || offer.Blocked == ""
	t.nodes = appendNew(t.nodes, node)
	if offer.Name != "" {
		t.entries, t.offers = appendNew(t.entries, offer.Name), append(t.offers, offer)
		t.noteDefaults(node, offer)
	}
}

// folder returns the path of a file tool's root, if it has one root and that has no parameters.
func (t *tool) folder(catalog *bound.Catalog) string {
	if !t.call.Verb.OnFiles() || len(t.entries) > 1 || len(t.parameters) > 0 {
		return ""
	}
	root, err := catalog.Root(t.entries[0], nil)
	if err != nil {
		return ""
	}
	return root.Path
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
