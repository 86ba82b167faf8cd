package primitivestest

import (
	"net/netip"
	"net/url"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
	"github.com/capdock/capdock/primitives"
)

func TestNoFieldIsLostBetweenTheKitAndItsEngine(t *testing.T) {
	c := Container{
		Name: "name", ID: "id", Image: "image", Labels: map[string]string{"a": "b"}, Created: time.Unix(1, 0), Age: 2,
		State: primitives.Exited, ExitCode: 3, OOMKilled: true, Health: primitives.Healthy,
		Command: []string{"command"}, Env: []string{"env"}, User: "user", Dir: "dir", TTY: true,
		Addresses: map[string]netip.Addr{"net": {}}, Hazards: capability.Hazards(), AutoRemove: true, Ports: map[string]netip.AddrPort{"80/tcp": {}},
		Logs: []LogLine{{Text: "text"}}, Usage: Usage{Pids: 4}, Files: map[string]string{"/c": "d"},
	}
	r := Request{
		Op: OpStop, Method: "method", Path: "path", Query: url.Values{"a": nil}, Body: []byte("body"), Ref: "ref",
		Container: "name", ContainerID: "id", Argv: []string{"argv"}, Env: []string{"env"}, User: "user", Dir: "dir", Login: "login",
	}
	assert.Equal(t, c, containerOf(c.toEngine()))
	assert.Equal(t, r, requestOf(r.toEngine()))
	for _, filled := range []any{c, c.toEngine(), r, r.toEngine()} {
		for field, value := range reflect.ValueOf(filled).Fields() {
			assert.False(t, value.IsZero(), "%T.%s", filled, field.Name)
		}
	}
}

func TestTheKitsOpsAreTheEngines(t *testing.T) {
	for ours, theirs := range map[Op]fakeengine.Op{
		OpList: fakeengine.OpList, OpInspect: fakeengine.OpInspect, OpLogs: fakeengine.OpLogs, OpStats: fakeengine.OpStats,
		OpEvents: fakeengine.OpEvents, OpCreate: fakeengine.OpCreate, OpStart: fakeengine.OpStart, OpStop: fakeengine.OpStop,
		OpRestart: fakeengine.OpRestart, OpRemove: fakeengine.OpRemove, OpExecStart: fakeengine.OpExecStart,
		OpWriteFile: fakeengine.OpWriteFile, OpDeleteFile: fakeengine.OpDeleteFile, OpPull: fakeengine.OpPull,
		OpKill: fakeengine.OpKill, OpPause: fakeengine.OpPause, OpUnpause: fakeengine.OpUnpause, OpWait: fakeengine.OpWait,
	} {
		assert.EqualValues(t, theirs, ours)
	}
}

func TestAnEngineWithNoTestReturnsErrorsAndPanicsOnMisuse(t *testing.T) {
	_, err := OpenEngine(EngineConfig{Containers: []Container{{Name: "web", State: primitives.Gone}}})
	require.ErrorContains(t, err, `state "gone"`)

	engine, err := OpenEngine(EngineConfig{Containers: []Container{{Name: "web"}}})
	require.NoError(t, err)
	defer engine.Close()
	engine.Exit("web", 1)
	assert.Equal(t, primitives.Exited, engine.Containers()[0].State)
	assert.PanicsWithValue(t, `primitivestest: the engine has no container "db"`, func() { engine.Remove("db") })
}
