package primitives

import (
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/docker/redact"
	"github.com/capdock/capdock/internal/shim/wire"
)

// Leftovers are the processes that still ran when their command exited, as "server &" leaves one.
// The shim kills them, unless the command declares keep_children or detach.
type Leftovers struct {
	Count int `json:"count"`

	// Programs has up to 32 of their names, each once, and as Linux keeps it: at most 15 bytes.
	// Arguments are left out, since they may be secret.
	Programs []string `json:"programs"`
}

func (l *Leftovers) add(more Leftovers) {
	l.Count += more.Count
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Programs, more.Programs))))
	l.Programs = names[:min(len(names), wire.MaxPrograms)]
}

// leftovers makes what the shim reports fit for a result. A process chooses its own name.
func leftovers(killed wire.Leftovers, secrets [][]byte) (l Leftovers) {
	for i, name := range killed.Programs {
		killed.Programs[i] = strings.ToValidUTF8(redact.String(name, secrets), "?")
	}
	l.add(Leftovers(killed))
	return l
}
