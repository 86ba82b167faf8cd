package engines_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
)

// Only the harmless containers are started, so none reaches the host. Until its first start, Podman
// cannot show that a container is harmless.
func (contract) EachHazardIsFound(t *testing.T, w *world) {
	client := w.client(setup{})
	for i, tc := range []struct {
		host string
		want capability.Hazard
	}{
		{`{}`, ""},
		{fmt.Sprintf(`{"Binds":["%s:/project"]}`, t.TempDir()), ""},
		{`{"Privileged":true}`, capability.Privileged},
		{fmt.Sprintf(`{"Binds":["%s:/s:ro"]}`, w.daemon.Socket), capability.EngineSocket},
		{`{"NetworkMode":"host"}`, capability.HostNetwork},
		{`{"PidMode":"host"}`, capability.HostNamespace},
		{`{"IpcMode":"host"}`, capability.HostNamespace},
		{`{"Binds":["/etc:/host-etc:ro"]}`, capability.HostMount},
		{`{"CapAdd":["SYS_ADMIN"]}`, capability.Capabilities},
		{`{"DeviceCgroupRules":["b 8:* rwm"]}`, capability.Devices},
		{`{"SecurityOpt":["seccomp=unconfined"]}`, capability.Unconfined},
	} {
		c := w.daemon.CreateNamed(t, w.name(fmt.Sprint(i)), `{"HostConfig":`+tc.host+`}`)
		if tc.want == "" {
			w.daemon.Must(t, "POST", "/containers/"+c.ID+"/start", "", nil)
		}
		findings, err := client.Hazards(t.Context(), c.Name)
		require.NoError(t, err, tc.host)
		var found []capability.Hazard
		for _, f := range findings {
			found = append(found, f.Hazard)
		}
		if tc.want == "" {
			assert.Empty(t, found, tc.host)
		} else {
			assert.Contains(t, found, tc.want, tc.host)
		}
	}
}

func (contract) AHazardNeedsItsGrant(t *testing.T, w *world) {
	const marks = `
commands:
  mark: {argv: [/probe, write, /tmp/mark, x], effect: write}
  read: {argv: [/probe, read, /tmp/mark], effect: read, ok_exit: [0, 1]}
`
	c := w.run("a", `{"HostConfig":{"CapAdd":["SYS_PTRACE"]}}`)
	trusted := w.client(setup{catalog: marks, hazards: []capability.Hazard{capability.Capabilities}})
	_, err := w.client(setup{catalog: marks}).Exec(t.Context(), c.Name, "mark", nil)
	require.ErrorIs(t, err, enforce.ErrDenied)
	assert.Empty(t, w.output(trusted, c.Name, "read"))
	w.output(trusted, c.Name, "mark")
	assert.Equal(t, "x", w.output(trusted, c.Name, "read"))
}
