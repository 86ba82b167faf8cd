package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	// installRounds allows for another process that uploads the shim at the same moment.
	installRounds = 2

	// maxShimStderr holds the shim's reason for not starting, or the first lines of a crash.
	maxShimStderr = 400
)

// CanHaveShim reports whether the container has the shim or can be given it. s may be nil.
func (e *Engine) CanHaveShim(c *Container, s *Shim) bool {
	return e.builtInShim.Load() || s != nil && c.host != nil && (c.shimVolume() != "" || !c.host.ReadonlyRootfs)
}

// shimVolume names the volume from which the container has a shim of any build, if it does.
func (c *Container) shimVolume() string {
	for _, m := range c.mounts {
		if m.Destination == wire.ShimDir && strings.HasPrefix(m.Name, shimVolumePrefix) {
			return m.Name
		}
	}
	return ""
}

// OpenShim starts the shim as user, after putting it in place if it is missing or cut short. The
// container must pass [Engine.CanHaveShim]. An error means that nothing of the caller's has run.
func (e *Engine) OpenShim(ctx context.Context, c *Container, s *Shim, user string) (*shim.Session, error) {
	session, err := e.openShim(ctx, c, s, user)
	if err != nil {
		return nil, fmt.Errorf("starting the shim: %w", Settled(err))
	}
	return session, nil
}

func (e *Engine) openShim(ctx context.Context, c *Container, s *Shim, user string) (*shim.Session, error) {
	if e.builtInShim.Load() {
		return e.startShim(ctx, c, wire.MountedShim, user)
	}
	build, err := e.containersBuild(ctx, c, s)
	if err != nil {
		return nil, err
	}
	gVisor, err := e.underGVisor(ctx, c)
	if err != nil {
		return nil, err
	}
	file := shimFile{build: build, path: "/." + build.name(), readable: gVisor}
	if c.shimVolume() != "" {
		file.path = wire.ShimDir + "/" + build.name()
	}

	switch {
	case gVisor:
		// gVisor remembers that a file was missing, so the file must be there before the first start.
		file.path += "-readable"
		if _, err := e.install(ctx, c, file); err != nil {
			return nil, err
		}
	case c.shimVolume() == build.name():
		file.path = wire.MountedShim
	case c.shimVolume() != "":
		// A container keeps the volume that it was made with. If the build in it speaks another
		// protocol, ours goes beside it.
		session, err := e.startShim(ctx, c, wire.MountedShim, user)
		if _, other := errors.AsType[shim.OtherProtocol](err); !other {
			return session, err
		}
	case e.firstSightOfNew(c):
		// Checking for the file costs a fifth of a failed start, so it comes first where the file is likely missing.
		_, _ = e.install(ctx, c, file) // if that fails, startOrInstall says why
	}
	return e.startOrInstall(ctx, c, file, user)
}

func (e *Engine) startOrInstall(ctx context.Context, c *Container, file shimFile, user string) (*shim.Session, error) {
	session, err := e.startShim(ctx, c, file.path, user)

	// A start also fails while another process is writing the file, so there is always one more
	// start after the file is found whole.
	for round, wrote := 0, true; wrote && round < installRounds && mayLackShim(ctx, err); round++ {
		if wrote, err = e.install(ctx, c, file); err != nil {
			return nil, err
		}
		session, err = e.startShim(ctx, c, file.path, user)
	}
	return session, err
}

// firstSightOfNew reports whether the container was made after this Engine, and is seen for the first
// time. It then probably lacks the shim. A wrong answer, as when the daemon's clock is off, costs only time.
func (e *Engine) firstSightOfNew(c *Container) bool {
	if c.Created.Before(e.began) {
		return false
	}
	_, seen := e.seenNew().Get(c.ID)
	e.seenNew().Put(c.ID, struct{}{})
	return !seen
}

// mayLackShim reports whether the daemon took the exec, and no shim came of it. A file that is cut
// short does start, and then crashes.
func mayLackShim(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, ErrNotStarted) || errors.Is(err, shim.ErrNotDone))
}

func (e *Engine) startShim(ctx context.Context, c *Container, program, user string) (*shim.Session, error) {
	var stderr firstBytes
	stream, err := e.attach(ctx, c, Process{Argv: []string{program}, User: user}, true, &stderr)
	if err != nil {
		return nil, err
	}
	session, err := shim.Open(ctx, stream)
	if err == nil {
		return session, nil
	}
	said := stderr.String()
	if _, ended := e.exitCode(ctx, c, stream.id, false); errors.Is(ended, ErrNotStarted) {
		stdout, _ := errors.AsType[shim.OtherOutput](err) // where Docker gives its reason
		said = string(stdout) + said
		err = fmt.Errorf("%w: %q", ended, said)
	} else if said != "" {
		err = fmt.Errorf("%w; its stderr: %q", err, said)
	}
	if advice := startAdvice(program, said, !errors.Is(err, ErrNotStarted)); advice != "" && mayLackShim(ctx, err) {
		err = fmt.Errorf("%w; %s", err, advice)
	}
	return nil, err
}

// startAdvice says what to do, given what the daemon or the shim said of a failed start.
func startAdvice(program, said string, started bool) string {
	mentions := func(words string) bool { return strings.Contains(strings.ToLower(said), words) }
	switch {
	case mentions(gVisorCannotLoad) && mentions("permission denied"):
		return "gVisor needs a readable copy of the shim, and gets one if the runtime's name or its program's has runsc or gvisor in it"
	case mentions(gVisorCannotLoad) && !strings.HasPrefix(program, wire.ShimDir+"/"):
		return "gVisor may not see a file that is added to a running container; restart the container, or create it from a profile"
	case !started:
		return "check that the user exists, and that the container is below its pids limit"
	case said == "" || mentions("thread"): // Go crashes when it cannot start one
		return "check that the container is below its pids limit"
	}
	return ""
}

// firstBytes keeps the first maxShimStderr bytes that are written to it.
type firstBytes struct {
	mu   sync.Mutex
	kept []byte
}

func (f *firstBytes) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept = append(f.kept, p[:min(len(p), maxShimStderr-len(f.kept))]...)
	return len(p), nil
}

func (f *firstBytes) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.TrimSpace(string(f.kept))
}
