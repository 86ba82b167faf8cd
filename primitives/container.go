package primitives

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/names"
)

// Errors about a container's state and health.
var (
	ErrPaused        = errors.New("it is paused")
	ErrNoHealthCheck = errors.New("it has no health check")
	ErrUnhealthy     = errors.New("its health check fails")
)

// A Container describes a container. It leaves out the environment and the command line, which
// often hold secrets, and every path on the host.
type Container struct {
	ID      string            `json:"id,omitzero"`
	Name    string            `json:"name,omitzero"`
	Image   string            `json:"image,omitzero"`
	ImageID string            `json:"image_id,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	State   State             `json:"state,omitzero"`
	Health  Health            `json:"health,omitzero"`
	Created time.Time         `json:"created,omitzero"`

	// NetworkMode is none, host, container if it shares another's network, or else bridge or the name of its first network.
	NetworkMode string                `json:"network_mode,omitzero"`
	Addresses   map[string]netip.Addr `json:"addresses,omitempty"` // by network
	Networks    map[string]Network    `json:"networks,omitempty"`  // by name
	Ports       []Port                `json:"ports,omitempty"`     // in order; they may be missing unless it runs

	// Status is only in a listing: the engine's own words, such as "Up 3 hours".
	Status string `json:"-"`

	// The rest is not in a listing.
	Env          map[string]string `json:"env,omitempty"` // see [ShowEnv]
	Started      time.Time         `json:"started,omitzero"`
	Finished     time.Time         `json:"finished,omitzero"`
	ExitCode     int               `json:"exit_code,omitzero"`
	OOMKilled    bool              `json:"oom_killed,omitzero"`
	FailedChecks int               `json:"failed_checks,omitzero"` // of its health, in a row

	RestartPolicy RestartPolicy `json:"restart_policy,omitzero"`
	MaxRestarts   int           `json:"max_restarts,omitzero"`  // under RestartOnFailure; 0 is no limit
	RestartCount  int           `json:"restart_count,omitzero"` // how often the policy has restarted it
	AutoRemove    bool          `json:"auto_remove,omitzero"`

	TTY         bool    `json:"tty,omitzero"`
	LogDriver   string  `json:"log_driver,omitzero"`
	MemoryLimit int64   `json:"memory_limit,omitzero"` // in bytes; 0 is no limit
	CPULimit    float64 `json:"cpu_limit,omitzero"`    // in CPUs; likewise
}

// A Network is a container's place on one network. The engine may know its ID and gateway only while the container runs.
type Network struct {
	ID      string     `json:"id,omitzero"`
	Gateway netip.Addr `json:"gateway,omitzero"`
	Aliases []string   `json:"aliases,omitempty"` // not in a listing
}

// A Port is one that a container exposes. If it is published on several addresses, each has an entry.
type Port struct {
	Number   uint16         `json:"number"`
	Protocol string         `json:"protocol"`      // tcp, udp or sctp
	Host     netip.AddrPort `json:"host,omitzero"` // valid if it is published
}

// A RestartPolicy says when the engine starts a container again by itself.
type RestartPolicy string

// The policies.
const (
	RestartNo            RestartPolicy = "no"
	RestartOnFailure     RestartPolicy = "on-failure"
	RestartUnlessStopped RestartPolicy = "unless-stopped"
	RestartAlways        RestartPolicy = "always"
)

// A State is where a container is in its life. It is empty if that is not known.
type State string

// Docker's states, and Gone for a container that does not exist.
const (
	Created    State = "created"
	Running    State = "running"
	Paused     State = "paused"
	Restarting State = "restarting"
	Removing   State = "removing"
	Exited     State = "exited"
	Dead       State = "dead"
	Gone       State = "gone"
)

// Health is the verdict of a container's health check. It is empty if there is no check.
type Health string

// The verdicts.
const (
	Starting  Health = "starting"
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
)

func describe(c *engine.Container) Container {
	d := Container{
		ID: c.ID, Name: c.Name, Image: names.ShortImage(c.Image), ImageID: c.ImageID, Labels: c.Labels,
		State: State(c.State), Health: Health(c.Health), Created: c.Created, Status: c.Status, NetworkMode: c.NetworkMode, Addresses: c.Addresses,
		Started: c.Started, Finished: c.Finished, ExitCode: c.ExitCode, OOMKilled: c.OOMKilled, FailedChecks: c.FailedChecks,
		RestartPolicy: RestartPolicy(c.RestartPolicy), MaxRestarts: c.MaxRestarts, RestartCount: c.RestartCount, AutoRemove: c.RemovesItself(),
		TTY: c.TTY, LogDriver: c.LogDriver, MemoryLimit: c.MemoryLimit, CPULimit: c.CPULimit,
	}
	if len(c.Networks) > 0 {
		d.Networks = make(map[string]Network, len(c.Networks))
	}
	for name, network := range c.Networks {
		d.Networks[name] = Network(network)
	}
	for _, port := range c.Ports {
		d.Ports = append(d.Ports, Port(port))
	}
	return d
}

// in returns c in a state that was inferred and not inspected. It drops what may be out of date, such as
// the health and the addresses.
func (c Container) in(state State) Container {
	return Container{ID: c.ID, Name: c.Name, Image: c.Image, ImageID: c.ImageID, Labels: c.Labels, Created: c.Created, State: state}
}

// notRunning returns the error for a call that needs a running container, and found it in another state.
func notRunning(state State) error {
	if state == Paused {
		return fmt.Errorf("%w: %w; unpause it first", ErrNotRunning, ErrPaused)
	}
	return fmt.Errorf("%w: it is %s", ErrNotRunning, state)
}
