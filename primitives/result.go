package primitives

import (
	"errors"
	"net/netip"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/docker/engine"
	"github.com/capdock/capdock/internal/names"
)

// Errors to test for with [errors.Is], beside [enforce.ErrDenied].
var (
	ErrNotFound       = enforce.ErrNoContainer // the daemon answered, and has no such container
	ErrUnreachable    = engine.ErrUnreachable  // the daemon did not get the request
	ErrNameTaken      = engine.ErrNameTaken
	ErrNotStarted     = engine.ErrNotStarted     // no such program, directory or user
	ErrNoImage        = engine.ErrNoImage        // the node does not have the profile's image
	ErrLogsUnreadable = engine.ErrLogsUnreadable // as under the log driver "none"
	ErrNotRunning     = errors.New("the container is not running")
	ErrNeedsShim      = errors.New("this needs the shim")
	ErrClosed         = errors.New("the fleet is closed")
)

// An Outcome says what became of a call.
type Outcome = enforce.Outcome

// The outcomes. Only the first two come without an error.
const (
	Done      = enforce.Done
	Unchanged = enforce.Unchanged // it was so already: stopped, running, gone
	Failed    = enforce.Failed    // it did not happen, or the command's exit code says that it failed
	TimedOut  = enforce.TimedOut  // it was ended, and nothing of it still runs
	Cancelled = enforce.Cancelled // likewise
	Unknown   = enforce.Unknown   // it may have happened, or may still be running
)

// A Result says what became of a call. It is filled in whether or not there is an error.
type Result struct {
	// Outcome is empty only after a [DryRun] that passes, and while an operation runs.
	Outcome Outcome `json:"outcome,omitzero"`

	// RetrySafe says that making the same call again can do no harm.
	RetrySafe bool `json:"retry_safe"`

	// Container is the container afterwards, as far as that is known. It is empty in a denial.
	Container Container `json:"container,omitzero"`

	// Operation is the call's [OperationID]. Replayed says that this is its record, and nothing ran.
	Operation string `json:"operation,omitzero"`
	Replayed  bool   `json:"replayed,omitzero"`
}

func (r *Result) result() *Result { return r }

// A Container describes a container. It leaves out the environment and the command line, which
// often hold secrets.
type Container struct {
	ID      string            `json:"id,omitzero"`
	Name    string            `json:"name,omitzero"`
	Image   string            `json:"image,omitzero"`
	ImageID string            `json:"image_id,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	State   State             `json:"state,omitzero"`
	Health  Health            `json:"health,omitzero"`
	Created time.Time         `json:"created,omitzero"`

	// These four are not in a listing.
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	ExitCode  int       `json:"exit_code,omitzero"`
	OOMKilled bool      `json:"oom_killed,omitzero"`

	Addresses map[string]netip.Addr `json:"addresses,omitempty"` // by network
}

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
	return Container{
		ID: c.ID, Name: c.Name, Image: names.ShortImage(c.Image), ImageID: c.ImageID, Labels: c.Labels,
		State: State(c.State), Health: Health(c.Health), Created: c.Created, Started: c.Started, Finished: c.Finished,
		ExitCode: c.ExitCode, OOMKilled: c.OOMKilled, Addresses: c.Addresses,
	}
}

// in returns c in a state that was inferred and not inspected. It drops what may be out of date, such as
// the health and the addresses.
func (c Container) in(state State) Container {
	return Container{ID: c.ID, Name: c.Name, Image: c.Image, ImageID: c.ImageID, Labels: c.Labels, Created: c.Created, State: state}
}
