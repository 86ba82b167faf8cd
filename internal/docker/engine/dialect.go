package engine

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
	"github.com/capdock/capdock/internal/shim/wire"
)

// A dialect is all that differs between the products that speak Docker's API. The rest of the package
// is written for Docker, and a dialect makes its product's requests and replies mean the same.
type dialect interface {
	// product returns its name, and what will not work on it.
	product() (name string, limitations []string)

	// translateRefusal and translateContainer change a reply into what Docker would have said.
	translateRefusal(*Refusal)
	translateContainer(*Container)

	// completeList and completeSettings add what a list and an inspect leave out.
	completeList(ctx context.Context, labels map[string]string, listed []Container) error
	completeSettings(context.Context, *Container, *hazard.Settings) error

	// eventNames returns the actions to subscribe to. The function from eventReader reads one stream.
	eventNames() []string
	eventReader(labels map[string]string) func(context.Context, events.Message) (Event, bool)

	// create makes a container and its missing volumes, or neither. checkCreated looks for a setting
	// that was changed without a word.
	create(context.Context, createRequest) (client.ContainerCreateResult, error)
	checkCreated(context.Context, *Container, *bound.Container) error

	// cutsFollowedLogs reports whether followed logs can lack their end when the container exits.
	cutsFollowedLogs() bool

	// endsPull reports whether a status says that a pull has succeeded.
	endsPull(status string) bool

	// extract unpacks an archive in a container, with the owners that the archive gives.
	extract(ctx context.Context, id, folder string, archive io.Reader) error

	// restartGrace returns the grace to ask for, given the caller's, which may be nil.
	restartGrace(*Container, *time.Duration) *time.Duration

	// cannotStart is asked before a process starts. It reports whether that is known to be impossible.
	cannotStart(context.Context, *Container, Process) bool

	// attachError explains why an exec could not be attached to.
	attachError(ctx context.Context, execID string, err error) error

	// exitError is nil if an exec really ran and exited as the daemon says.
	exitError(ctx context.Context, c *Container, exit execExit) error
}

// dialect goes by the daemon's last ping.
func (e *Engine) dialect() dialect {
	if e.onPodman() {
		return podman{e}
	}
	return dockerd{e}
}

func (e *Engine) onPodman() bool {
	agreed := e.agreed.Load()
	return agreed != nil && agreed.daemon.podmanAPI != ""
}

// dockerd is the dialect of Docker Engine.
type dockerd struct{ e *Engine }

func (dockerd) product() (string, []string)   { return "Docker", nil }
func (dockerd) translateRefusal(*Refusal)     {}
func (dockerd) translateContainer(*Container) {}
func (dockerd) eventNames() []string          { return lifecycle }

func (dockerd) completeList(context.Context, map[string]string, []Container) error   { return nil }
func (dockerd) completeSettings(context.Context, *Container, *hazard.Settings) error { return nil }
func (dockerd) checkCreated(context.Context, *Container, *bound.Container) error     { return nil }
func (dockerd) restartGrace(_ *Container, grace *time.Duration) *time.Duration       { return grace }
func (dockerd) cannotStart(context.Context, *Container, Process) bool                { return false }
func (dockerd) attachError(_ context.Context, _ string, err error) error             { return err }

// cutsFollowedLogs holds until Docker 23.
func (d dockerd) cutsFollowedLogs() bool {
	agreed := d.e.agreed.Load()
	return agreed != nil && versions.LessThan(agreed.daemon.api, "1.42")
}

func (dockerd) endsPull(status string) bool { return strings.HasPrefix(status, "Status: ") }

func (dockerd) eventReader(map[string]string) func(context.Context, events.Message) (Event, bool) {
	return func(_ context.Context, message events.Message) (Event, bool) { return readEvent(message) }
}

func (d dockerd) create(ctx context.Context, r createRequest) (made client.ContainerCreateResult, err error) {
	_, err = d.e.call(ctx, 0, func(ctx context.Context) (err error) {
		made, err = d.e.docker().ContainerCreate(ctx, client.ContainerCreateOptions{Name: r.name, Config: r.config, HostConfig: r.host, NetworkingConfig: r.network})
		return markUndecodable(err)
	})
	return made, err
}

func (d dockerd) extract(ctx context.Context, id, folder string, archive io.Reader) error {
	_, err := ask(ctx, d.e, (*client.Client).CopyToContainer, id, client.CopyToContainerOptions{DestinationPath: folder, Content: archive})
	return err
}

func (d dockerd) exitError(ctx context.Context, c *Container, exit execExit) error {
	switch {
	case exit.code != 0 && exit.pid == 0:
		return ErrNotStarted
	case exit.code == brokenAttachCode && !d.e.exitedWith(ctx, c.ID, exit.id, brokenAttachCode):
		return errMayBeRunning
	case exit.code == wire.KilledCode && d.e.killedForMemory(ctx, c.ID, exit.id):
		return ErrOOMKilled
	}
	return nil
}
