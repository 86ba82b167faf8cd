package capability

import (
	"slices"

	"github.com/capdock/capdock/internal/verbs"
)

// A Verb names one kind of call. Each primitive fixes its own.
type Verb string

// The verbs that a grant can name.
const (
	List       Verb = "list"
	Inspect    Verb = "inspect"
	Logs       Verb = "logs"
	Stats      Verb = "stats"
	Events     Verb = "events"
	FileRead   Verb = "file-read"
	Create     Verb = "create"
	Start      Verb = "start"
	Stop       Verb = "stop"
	Restart    Verb = "restart"
	Pause      Verb = "pause"
	Kill       Verb = "kill"
	FileWrite  Verb = "file-write"
	Remove     Verb = "remove"
	FileDelete Verb = "file-delete"
	Exec       Verb = "exec"
)

// Verbs returns every verb, the mildest first.
func Verbs() []Verb { return verbs.All[Verb]() }

// Valid reports whether v is one of [Verbs].
func (v Verb) Valid() bool { return verbs.Of(v).Name != "" }

// Effect returns the effect of v. It is empty for [Exec], where each command declares its own.
func (v Verb) Effect() Effect { return Effect(verbs.Of(v).Effect) }

// OnFiles reports whether v acts on files under a declared root.
func (v Verb) OnFiles() bool { return verbs.Of(v).Entry == verbs.Root }

// An Effect says how much a call can change.
type Effect string

// The effects, the mildest first.
const (
	Read        Effect = "read"
	Write       Effect = "write"
	Destructive Effect = "destructive"
)

// Valid reports whether e is one of the three effects.
func (e Effect) Valid() bool { return e == Read || e == Write || e == Destructive }

// A Hazard is a way for a container to reach its host. Exec, create and the file verbs refuse such
// a container unless the grant names each of its hazards.
type Hazard string

// The hazards that a grant can name.
const (
	Privileged    Hazard = "privileged"
	EngineSocket  Hazard = "engine-socket"
	HostNetwork   Hazard = "host-network"
	HostNamespace Hazard = "host-namespace"
	HostMount     Hazard = "host-mount"
	Capabilities  Hazard = "capabilities"
	Devices       Hazard = "devices"
	Unconfined    Hazard = "unconfined"
)

// Hazards returns every hazard.
func Hazards() []Hazard {
	return []Hazard{Privileged, EngineSocket, HostNetwork, HostNamespace, HostMount, Capabilities, Devices, Unconfined}
}

// Valid reports whether h is one of [Hazards].
func (h Hazard) Valid() bool { return slices.Contains(Hazards(), h) }
