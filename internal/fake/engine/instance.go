package fakeengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/capdock/capdock/capability"
	fakeshim "github.com/capdock/capdock/internal/fake/shim"
	"github.com/capdock/capdock/internal/names"
)

const (
	exitCannotRun = 126
	exitKilled    = 137

	// livePID stands for the process ID of whatever did start.
	livePID = 4242
)

// An instance is the engine's record of a container. The engine's lock guards it.
type instance struct {
	id, name string
	order    int
	image    Image
	config   container.Config
	host     container.HostConfig
	mounts   []container.MountPoint
	unnamed  []string              // its anonymous volumes
	networks map[string]netip.Addr // an address is invalid until the first start
	hazards  []capability.Hazard

	published network.PortMap     // at its last start
	aliases   map[string][]string // by network

	created, started, finished time.Time

	state     State
	exitCode  int
	exits     int
	oomKilled bool
	removed   bool
	health    Health
	usage     Usage
	measured  time.Duration
	logs      []LogLine
	files     *fakeshim.FS

	// life ends when the container stops, and takes its scripts with it.
	life  context.Context
	kill  context.CancelFunc
	execs []*execution
}

func (c *instance) running() bool { return c.state == Running || c.state == Paused }

func (c *instance) argv() []string { return slices.Concat(c.config.Entrypoint, c.config.Cmd) }

// lookUp resolves a reference as Docker does: a full ID, then a name, then an ID prefix.
func (e *Engine) lookUp(ref string) (*instance, reply) {
	c := cmp.Or(e.byID[ref], e.byName[strings.TrimPrefix(ref, "/")])
	if c != nil {
		return c, reply{}
	}
	for id, candidate := range e.byID {
		if ref != "" && strings.HasPrefix(id, ref) {
			if c != nil {
				return nil, refusal(http.StatusInternalServerError, "Multiple IDs found with provided prefix: %s", ref)
			}
			c = candidate
		}
	}
	if c == nil {
		return nil, refusal(http.StatusNotFound, "No such container: %s", ref)
	}
	return c, reply{}
}

var errNameTaken = errors.New("is already in use")

func (e *Engine) checkName(name string) error {
	if !names.Valid(name) {
		return fmt.Errorf("invalid container name %q: use %s", name, names.Rule)
	}
	if other := e.byName[name]; other != nil {
		return fmt.Errorf("the container name %q %w by container %q", "/"+name, errNameTaken, other.id)
	}
	return nil
}

// register completes a new container from its image and its settings.
func (e *Engine) register(c *instance, image Image) {
	labels := map[string]string{}
	maps.Copy(labels, image.Labels)
	maps.Copy(labels, c.config.Labels)
	c.image, c.config.Labels, c.config.Env = image, labels, overlay(image.Env, c.config.Env)
	c.config.User = cmp.Or(c.config.User, image.User)
	c.config.Hostname = cmp.Or(c.config.Hostname, c.id[:12])
	if len(c.argv()) == 0 {
		c.config.Cmd = image.Command
	}
	if c.created.IsZero() {
		c.created = e.config.Now()
	}
	c.host.NetworkMode = cmp.Or(c.host.NetworkMode, "default")
	if mode := string(c.host.NetworkMode); mode == "default" {
		c.join("bridge", netip.Addr{})
	} else if !strings.HasPrefix(mode, "container:") {
		c.join(mode, c.networks[mode])
	}
	e.mountAll(c)
	e.makeFolders(c)
	e.added++
	c.order = e.added
	e.byID[c.id], e.byName[c.name] = c, c
}

// overlay returns the variables of base that top does not set, and then top.
func overlay(base, top []string) []string {
	kept := slices.DeleteFunc(slices.Clone(base), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(top, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	return append(kept, top...)
}

func (e *Engine) boot(c *instance) {
	c.started = e.after(c.started)
	c.state, c.exitCode, c.oomKilled = Running, 0, false
	c.life, c.kill = context.WithCancel(context.Background())
	e.assignAddresses(c)
	e.publishPorts(c)
	e.runMain(c)
}

// after returns the time, and always one later than last. Clients tell a container's runs apart by their times, and a
// test's clock may stand still.
func (e *Engine) after(last time.Time) time.Time {
	if now := e.config.Now(); now.After(last) {
		return now
	}
	return last.Add(time.Nanosecond)
}

func (e *Engine) start(c *instance) {
	e.boot(c)
	e.publish(c, "start")
}

func (e *Engine) exit(c *instance, code int) {
	c.kill()
	for _, x := range c.execs {
		e.finish(x, exitKilled)
	}
	c.state, c.finished, c.exitCode = Exited, e.after(c.finished), code
	c.exits++
	c.emptyTmpfs()
	e.publish(c, "die", "exitCode", strconv.Itoa(code))
}

// terminate stops a container whose program exits cleanly on TERM.
func (e *Engine) terminate(c *instance) {
	e.publish(c, "kill", "signal", "15")
	e.exit(c, 0)
	e.publish(c, "stop")
}

func (e *Engine) sigkill(c *instance) {
	e.publish(c, "kill", "signal", "9")
	e.exit(c, exitKilled)
}

func (e *Engine) autoRemove(c *instance) {
	if c.host.AutoRemove && c.state == Exited {
		e.remove(c, true)
	}
}

func (e *Engine) remove(c *instance, volumes bool) {
	if c.running() {
		e.sigkill(c)
	}
	c.removed = true
	delete(e.byID, c.id)
	delete(e.byName, c.name)
	for _, x := range c.execs {
		delete(e.execs, x.id)
	}
	for _, name := range c.unnamed {
		if volumes && len(e.usersOf(name)) == 0 {
			delete(e.volumes, name)
		}
	}
	e.publish(c, "destroy")
}

func (e *Engine) rename(c *instance, name string) error {
	if err := e.checkName(name); err != nil {
		return err
	}
	old := c.name
	delete(e.byName, old)
	c.name, e.byName[name] = name, c
	e.publish(c, "rename", "oldName", "/"+old)
	return nil
}
