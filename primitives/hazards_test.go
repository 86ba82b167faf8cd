package primitives_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine/realtest"
	"github.com/capdock/capdock/primitives"
)

// Only the socket of the test's own daemon is mounted, and nothing in a container uses it.
func TestExecIsDeniedUntilTheGrantNamesTheHazard(t *testing.T) {
	slow(t)
	d := onDocker(t, realtest.Private(t).Engine)
	ctx := t.Context()
	host := func(format string, args ...any) string {
		return `{"HostConfig":{` + fmt.Sprintf(format, args...) + `}}`
	}
	holder := d.run(host(`"IpcMode":"shareable","Binds":["%s:/engine:ro"]`, d.engine.Socket))
	folder := filepath.Dir(d.engine.Socket)
	d.engine.Must(t, "POST", "/volumes/create", fmt.Sprintf(`{"Name":"plain-looking","DriverOpts":{"type":"none","o":"bind","device":%q}}`, folder), nil)

	trusting := d.grant()
	trusting.Hazards = []capability.Hazard{capability.EngineSocket}
	mistaken := d.grant()
	mistaken.Hazards = []capability.Hazard{capability.HostMount}
	for disguise, name := range map[string]string{
		"none":                  holder.Name,
		"volumes-from":          d.run(host(`"VolumesFrom":[%q]`, holder.Name)).Name,
		"a shared PID space":    d.run(host(`"PidMode":"container:%s"`, holder.Name)).Name,
		"a shared IPC space":    d.run(host(`"IpcMode":"container:%s"`, holder.Name)).Name,
		"a shared network":      d.run(host(`"NetworkMode":"container:%s"`, holder.Name)).Name,
		"a volume that is bind": d.run(host(`"Binds":["plain-looking:/data:ro,nocopy"]`)).Name,
		"a parent folder":       d.run(host(`"Binds":["%s:/data:ro"]`, folder)).Name,
	} {
		findings, err := d.client().Hazards(ctx, name)
		require.NoError(t, err, disguise)
		require.Len(t, findings, 1, disguise)
		assert.Equal(t, capability.EngineSocket, findings[0].Hazard, disguise)
		assert.NotContains(t, []string{findings[0].What, findings[0].Why, findings[0].Alternative}, "", disguise)

		d.wire.Reset()
		for _, g := range []capability.Grant{d.grant(), mistaken} {
			_, err = d.clientOf(d.mint(g)).Exec(ctx, name, "ok", nil)
			requireDenied(t, err, enforce.CodeHazard)
		}
		assert.Empty(t, d.wire.Changes(), disguise)
		_, err = d.clientOf(d.mint(trusting)).Exec(ctx, name, "ok", nil)
		require.NoError(t, err, disguise)
	}

	innocent := d.run(host(`"Binds":["%s:/project","cache:/cache"]`, t.TempDir()))
	_, err := d.client().Exec(ctx, innocent.Name, "ok", nil)
	require.NoError(t, err)

	_, err = d.client().Stop(ctx, holder.Name)
	require.NoError(t, err, "a hazard does not keep a container from being stopped")
}

func TestHazardsAreReadFromDockersOwnSettings(t *testing.T) {
	t.Parallel()
	d := onDocker(t, realtest.Private(t).Engine)
	gone := d.create("")
	orphan := d.create(`{"HostConfig":{"PidMode":"container:` + gone.ID + `"}}`)
	_, err := d.client().Remove(t.Context(), gone.Name)
	require.NoError(t, err)

	// None of these is ever started.
	with := func(settings string) string { return d.create(`{"HostConfig":{` + settings + `}}`).Name }
	for name, want := range map[string]capability.Hazard{
		orphan.Name:                                     "host-namespace",
		with(`"Privileged":true`):                       "privileged",
		with(`"NetworkMode":"host"`):                    "host-network",
		with(`"PidMode":"host"`):                        "host-namespace",
		with(`"CapAdd":["SYS_ADMIN"]`):                  "capabilities",
		with(`"SecurityOpt":["seccomp=unconfined"]`):    "unconfined",
		with(`"MaskedPaths":[]`):                        "unconfined",
		with(`"MaskedPaths":["/nothing"]`):              "unconfined",
		with(`"ReadonlyPaths":["/proc/bus"]`):           "unconfined",
		with(`"Binds":["/tmp/.X11-unix:/x"]`):           "host-mount",
		with(`"Binds":["/mnt/c:/x"]`):                   "host-mount",
		with(`"Binds":["/run/desktop/mnt/host/c:/x"]`):  "host-mount",
		with(`"Binds":["/Volumes:/x"]`):                 "host-mount",
		with(`"DeviceRequests":[{"Driver":"gpu"}]`):     "devices",
		with(`"Binds":["` + t.TempDir() + `/.ssh:/k"]`): "host-mount",
		with(`"Devices":[{"PathOnHost":"/dev/made-up","PathInContainer":"/dev/d","CgroupPermissions":"r"}]`): "devices",
	} {
		findings, err := d.client().Hazards(t.Context(), name)
		require.NoError(t, err)
		assert.Contains(t, each(findings, func(f primitives.Finding) capability.Hazard { return f.Hazard }), want)
	}
	findings, err := d.client().Hazards(t.Context(), with(""))
	require.NoError(t, err)
	assert.Empty(t, findings)
}
