package mcpserver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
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

	emptyIsDefault map[parameter]bool
}

// A toolSet holds a token's tools. It is shared between requests, and never changed.
type toolSet struct {
	listed []*mcp.Tool
	tools  map[string]*tool
	size   int
}

func newToolSet(offers map[string][]primitives.Offer, durable bool) *toolSet {
	set := &toolSet{tools: map[string]*tool{}, listed: []*mcp.Tool{}}
	commands, all := map[string]*tool{}, calls.All()
	for _, node := range slices.Sorted(maps.Keys(offers)) {
		for _, offer := range offers[node] {
			for _, call := range all {
				switch {
				case call.Verb == capability.Exec && offer.Verb == call.Verb:
					add(commands, offer.Name, call, node, offer)
				case call.Verb == offer.Verb:
					add(set.tools, toolName(call), call, node, offer)
				case call.Verb == "" && durable && offer.Verb.Effect() != capability.Read:
					// Only a command or a change leaves an operation, and cancelling one is a change unless the operation only reads.
					effect := capability.Read
					if call.Name == calls.OpCancel && offer.Effect != capability.Read {
						effect = capability.Write
					}
					add(set.tools, toolName(call), call, node, primitives.Offer{Effect: effect})
				}
			}
		}
	}
	for command, name := range commandNames(slices.Sorted(maps.Keys(commands))) {
		set.tools[name] = commands[command]
	}
	if set.tools["file_read"] == nil {
		delete(set.tools, "file_edit") // which needs that verb too
	}
	for _, name := range slices.Sorted(maps.Keys(set.tools)) {
		listed, size := set.tools[name].describe(name, durable)
		set.listed, set.size = append(set.listed, listed), set.size+size+toolOverhead
		set.tools[name].offers = nil
	}
	return set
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
