package fakeengine

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/capability"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/names"
)

// defaultImage is the image of a [Container] that names none.
const defaultImage = "app:latest"

// A State is Docker's word for where a container is in its life.
type State string

// The states that the engine models.
const (
	Created State = "created"
	Running State = "running"
	Paused  State = "paused"
	Exited  State = "exited"
)

// A Health is the verdict of a container's health check. It is empty where there is no check.
type Health string

// The verdicts of a health check.
const (
	Starting  Health = "starting"
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
)

// A Container describes a container: one to add, or one as it is now. Only Name is required.
type Container struct {
	Name    string
	ID      string // 64 hexadecimal digits, random by default; a shorter one is padded with zeros
	Image   string // added to the engine if it is missing
	Labels  map[string]string
	Created time.Time     // the engine's now, less Age, by default
	Age     time.Duration // counts only in a container to add
	State   State         // Running by default

	ExitCode  int
	OOMKilled bool
	Health    Health

	// Command runs at each start if a script is declared for it, and prints to the log. Otherwise
	// the container just runs until it is stopped.
	Command   []string
	Env       []string
	User, Dir string
	TTY       bool

	// AutoRemove removes the container as soon as it stops.
	AutoRemove bool

	// Ports maps each port of a running container, such as "80/tcp", to where it is published, or to the zero value.
	Ports map[string]netip.AddrPort

	// Addresses maps networks, which are made if they are missing, to the container's addresses.
	// Without any, a running container gets one on "bridge".
	Addresses map[string]netip.Addr

	// Hazards become the settings that make them. They are not derived for a container that came
	// through the API.
	Hazards []capability.Hazard

	Logs  []LogLine
	Usage Usage

	// Files holds the content of regular files, by absolute path. In a container to add, a path that
	// ends in a slash makes a folder.
	Files map[string]string
}

// Add adds a container, with no request or event, and returns its ID.
func (e *Engine) Add(spec Container) (string, error) {
	spec.State = cmp.Or(spec.State, Running)
	if !slices.Contains([]State{Created, Running, Paused, Exited}, spec.State) {
		return "", fmt.Errorf("container %q: state %q is none of created, running, paused and exited", spec.Name, spec.State)
	}
	if len(spec.ID) > 64 || !names.IsHex(spec.ID) {
		return "", fmt.Errorf("container %q: ID %q is not up to 64 lower-case hexadecimal digits", spec.Name, spec.ID)
	}
	host, err := hazardous(spec.Hazards)
	if err != nil {
		return "", fmt.Errorf("container %q: %w", spec.Name, err)
	}
	c := &instance{
		id: newID(), name: spec.Name, created: spec.Created, state: Created, host: host,
		exitCode: spec.ExitCode, oomKilled: spec.OOMKilled, health: spec.Health, usage: spec.Usage,
		hazards: slices.Clone(spec.Hazards), files: fakeshim.NewFS(),
		config: container.Config{
			Image: cmp.Or(spec.Image, defaultImage), Labels: spec.Labels, Env: spec.Env, Cmd: slices.Clone(spec.Command),
			User: spec.User, WorkingDir: spec.Dir, Tty: spec.TTY,
		},
	}
	c.host.AutoRemove = spec.AutoRemove
	if err := cmp.Or(seed(c.files, spec.Files), c.expose(spec.Ports)); err != nil {
		return "", fmt.Errorf("container %q: %w", spec.Name, err)
	}
	if spec.Age != 0 && !spec.Created.IsZero() {
		return "", fmt.Errorf("container %q: give Age or Created, not both", spec.Name)
	} else if spec.Created.IsZero() {
		c.created = e.config.Now().Add(-spec.Age)
	}
	if spec.ID != "" {
		c.id = (spec.ID + fmt.Sprintf("%064d", 0))[:64]
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Addresses)) {
		c.join(name, spec.Addresses[name])
		c.host.NetworkMode = cmp.Or(c.host.NetworkMode, container.NetworkMode(name))
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byID[c.id] != nil {
		return "", fmt.Errorf("container %q: ID %s is taken", c.name, c.id)
	}
	if err := e.checkName(c.name); err != nil {
		return "", err
	}
	image, ok := e.findImage(c.config.Image)
	if !ok {
		image = e.addImage(Image{Name: c.config.Image})
	}
	for name := range spec.Addresses {
		e.ensureNetwork(name)
	}
	e.register(c, image)
	for _, line := range spec.Logs {
		e.log(c, line)
	}
	if spec.State == Running || spec.State == Paused {
		e.boot(c)
	}
	if c.state = spec.State; c.state != Created {
		c.started = c.created
	}
	return c.id, nil
}

// Container returns the container with exactly this name or ID, as it is now.
func (e *Engine) Container(nameOrID string) (Container, bool) {
	var found Container
	err := e.with(nameOrID, func(c *instance) error {
		found = c.snapshot()
		return nil
	})
	return found, err == nil
}

// Containers returns every container as it is now, in order of name.
func (e *Engine) Containers() []Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]Container, 0, len(e.byName))
	for _, name := range slices.Sorted(maps.Keys(e.byName)) {
		all = append(all, e.byName[name].snapshot())
	}
	return all
}

func (c *instance) snapshot() Container {
	addresses := map[string]netip.Addr{}
	for name, endpoint := range c.endpoints() {
		if endpoint.IPAddress.IsValid() {
			addresses[name] = endpoint.IPAddress
		}
	}
	return Container{
		Name: c.name, ID: c.id, Image: c.config.Image, Labels: maps.Clone(c.config.Labels), Created: c.created,
		State: c.state, ExitCode: c.exitCode, OOMKilled: c.oomKilled, Health: c.health,
		Command: c.argv(), Env: slices.Clone(c.config.Env), User: c.config.User, Dir: c.config.WorkingDir, TTY: c.config.Tty,
		Addresses: addresses, Hazards: slices.Clone(c.hazards), AutoRemove: c.host.AutoRemove, Ports: c.portsNow(),
		Logs: slices.Clone(c.logs), Usage: c.usage, Files: contents(c.files),
	}
}

// with never tries an ID prefix: a test's own slip should be an error.
func (e *Engine) with(nameOrID string, act func(*instance) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := cmp.Or(e.byID[nameOrID], e.byName[nameOrID])
	if c == nil {
		return fmt.Errorf("the engine has no container %q", nameOrID)
	}
	return act(c)
}

func (e *Engine) withRunning(nameOrID string, act func(*instance)) error {
	return e.with(nameOrID, func(c *instance) error {
		if !c.running() {
			return fmt.Errorf("container %q is not running", nameOrID)
		}
		act(c)
		e.autoRemove(c)
		return nil
	})
}

// Rename renames a container behind the client's back. Like the methods below it, it sends Docker's
// events and records no request.
func (e *Engine) Rename(nameOrID, newName string) error {
	return e.with(nameOrID, func(c *instance) error { return e.rename(c, newName) })
}

// Remove removes a container, running or not.
func (e *Engine) Remove(nameOrID string) error {
	return e.with(nameOrID, func(c *instance) error {
		e.remove(c, false)
		return nil
	})
}

// Exit ends a running container as if its program had exited with code.
func (e *Engine) Exit(nameOrID string, code int) error {
	return e.withRunning(nameOrID, func(c *instance) { e.exit(c, code) })
}

// OOM ends a running container as the kernel does when it is out of memory.
func (e *Engine) OOM(nameOrID string) error {
	return e.withRunning(nameOrID, func(c *instance) {
		c.oomKilled = true
		e.publish(c, "oom")
		e.exit(c, exitKilled)
	})
}

// SetHealth sets the verdict of a container's health check, which lasts through a restart. A
// container that is created with a check is healthy until this says otherwise.
func (e *Engine) SetHealth(nameOrID string, health Health) error {
	return e.with(nameOrID, func(c *instance) error {
		c.health = health
		e.publish(c, "health_status: "+string(health))
		return nil
	})
}

// Log adds lines to a container's log.
func (e *Engine) Log(nameOrID string, lines ...LogLine) error {
	return e.with(nameOrID, func(c *instance) error {
		for _, line := range lines {
			e.log(c, line)
		}
		return nil
	})
}
