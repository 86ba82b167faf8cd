// Package realtest gives tests a real Docker engine: the local one, or a private daemon.
//
// Where there is none a test is skipped with the reason. With CI=true it fails instead. Under -short
// it is always skipped.
package realtest

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// patience bounds a clean-up, or a daemon's start or stop, on a busy machine.
const patience = time.Minute

// An Engine is a [realengine.Engine] whose helpers fail the test and clean up after it.
type Engine struct {
	*realengine.Engine
	image func() (string, error)
}

// Wrap adds the helpers to an engine that the caller has started.
func Wrap(e *realengine.Engine) *Engine {
	return &Engine{e, sync.OnceValues(func() (string, error) { return e.ProbeImage(context.Background()) })}
}

// Local returns the machine's engine, which other tests share. The last of them to end removes the test
// images and shim volumes that they added. If CAPDOCK_TEST_ENGINE names a [Dockerd], Local returns
// a private daemon of that build.
func Local(t testing.TB) *Engine {
	t.Helper()
	SkipIfShort(t)
	if os.Getenv(engineVariable) != "" {
		return Private(t).Engine
	}
	e, err := realengine.Find(t.Context())
	if err != nil {
		Unavailable(t, err)
	}
	share(t, e)
	return Wrap(e)
}

// SkipIfShort skips a test that needs a real engine under -short, also with CI=true.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that need a real engine")
	}
}

// Unavailable skips a test for want of something on the machine. With CI=true it fails it instead.
func Unavailable(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI=true, so this test may not be skipped: %v", why)
	}
	t.Skip(why)
}

// Image returns the tag of [realengine.Engine.ProbeImage].
func (e *Engine) Image(t testing.TB) string {
	t.Helper()
	tag, err := e.image()
	require.NoError(t, err)
	return tag
}

// ShellImage returns the tag of [realengine.Engine.ShellImage].
func (e *Engine) ShellImage(t testing.TB) string {
	t.Helper()
	tag, err := e.Engine.ShellImage(t.Context())
	if errors.Is(err, realengine.ErrNoBusybox) {
		Unavailable(t, err)
	}
	require.NoError(t, err)
	return tag
}

// Create is [realengine.Engine.Create] under a unique name that begins with prefix and a hyphen.
func (e *Engine) Create(t testing.TB, prefix, config string) realengine.Container {
	t.Helper()
	return e.CreateNamed(t, realengine.UniqueName(prefix), config)
}

// CreateNamed is [Engine.Create] under an exact name.
func (e *Engine) CreateNamed(t testing.TB, name, config string) realengine.Container {
	t.Helper()
	c, err := e.Engine.Create(context.WithoutCancel(t.Context()), name, config)
	require.NoError(t, err)
	e.RemoveLater(t, c.ID)
	return c
}

// Run is [Engine.Create] and a start.
func (e *Engine) Run(t testing.TB, prefix, config string) realengine.Container {
	t.Helper()
	return e.RunNamed(t, realengine.UniqueName(prefix), config)
}

// RunNamed is [Engine.Run] under an exact name.
func (e *Engine) RunNamed(t testing.TB, name, config string) realengine.Container {
	t.Helper()
	c := e.CreateNamed(t, name, config)
	e.Must(t, "POST", "/containers/"+c.ID+"/start", "", nil)
	return c
}

// RemoveLater removes a container when the test ends.
func (e *Engine) RemoveLater(t testing.TB, id string) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
		defer cancel()
		// A private daemon that the test left stopped removes its own containers.
		if e.Ping(ctx) == nil {
			require.NoError(t, e.Remove(ctx, id))
		}
	})
}

// Must is [realengine.Engine.Call]. It works in a clean-up function too.
func (e *Engine) Must(t testing.TB, method, path, body string, out any) {
	t.Helper()
	require.NoError(t, e.Call(context.WithoutCancel(t.Context()), method, path, body, out))
}

// State is [realengine.Engine.State].
func (e *Engine) State(t testing.TB, id string) string {
	t.Helper()
	state, err := e.Engine.State(t.Context(), id)
	require.NoError(t, err)
	return state
}

// Events is [realengine.Engine.Events].
func (e *Engine) Events(t testing.TB, id string) []realengine.Event {
	t.Helper()
	events, err := e.Engine.Events(t.Context(), id)
	require.NoError(t, err)
	return events
}
