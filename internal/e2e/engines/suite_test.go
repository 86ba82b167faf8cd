// Package engines_test holds the one contract that capdock keeps on every engine.
//
// A case is a method of contract, in any file, and runs on each row of engines. It acts only through a
// [primitives.Client], and uses the engine's own API to set the scene and to see what really happened.
// No case is skipped for an engine's version. To run one case on one engine:
//
//	go test ./internal/e2e/engines -run 'TestContract/^docker-28$/Lifecycle'
package engines_test

import (
	"reflect"
	"testing"

	"github.com/capdock/capdock/internal/testing/realengine/realtest"
)

// An engine starts a private daemon in a network namespace of its own, which lasts as long as the test.
type engine struct {
	name  string
	start func(t *testing.T) *realtest.Engine
}

var engines = []engine{
	docker(realtest.Installed),
	docker(realtest.Docker28),
	docker(realtest.Docker28Containerd),
	docker(realtest.Docker28Floor),
	{"podman", func(t *testing.T) *realtest.Engine { return realtest.StartPodman(t).Engine }},
}

func docker(build realtest.Dockerd) engine {
	return engine{build.Name, func(t *testing.T) *realtest.Engine { return build.Start(t).Engine }}
}

// contract has the cases as its exported methods. Those of one engine share its daemon and run in parallel.
type contract struct{}

func TestContract(t *testing.T) {
	for _, e := range engines {
		t.Run(e.name, func(t *testing.T) {
			daemon := e.start(t)
			daemon.Image(t)
			for method, run := range reflect.ValueOf(contract{}).Methods() {
				t.Run(method.Name, func(t *testing.T) {
					t.Parallel()
					run.Interface().(func(*testing.T, *world))(t, newWorld(t, daemon))
				})
			}
		})
	}
}
