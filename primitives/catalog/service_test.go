package catalog_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives/catalog"
)

var someDigest = "sha256:" + strings.Repeat("ab", 32)

func TestAServicesKeysAreFilledAndShownToAnApprover(t *testing.T) {
	b, err := parse(t, read(t, "testdata/service.yaml")).Profile("db", args{"n": 7})
	require.NoError(t, err)
	assert.Equal(t, "9969e3f51c73e3b5a27e3fd219a0fdaf706224e8f735554ff3c07f7f0dd0d487", b.Entry.Digest)
	c, at := b.Proposed, netip.MustParseAddr
	assert.Equal(t, &bound.Pull{Always: true, Registry: "registry.example", Repository: "registry.example/db", Tag: "7", LoginRef: "logins/7"}, c.Pull)
	assert.Equal(t, bound.Life{Restart: "on-failure", Retries: 3, StopSignal: "SIGQUIT", StopGrace: time.Minute, LogDriver: "none"}, c.Life)
	assert.Equal(t, []bound.Port{
		{Address: at("127.0.0.1"), Container: 3306, Protocol: "tcp"}, {Address: at("127.0.0.1"), Host: 13007, Container: 3306, Protocol: "tcp"},
		{Address: at("0.0.0.0"), Container: 53, Protocol: "udp"}, {Address: at("::1"), Host: 80, Container: 8087, Protocol: "tcp"},
	}, c.Ports)
	assert.Equal(t, []bound.Ulimit{{Name: "memlock", Soft: -1, Hard: -1}, {Name: "nofile", Soft: 1007, Hard: 4096}}, c.Ulimits)
	assert.EqualValues(t, 7<<20, c.ShmSize)
	assert.Equal(t, []string{
		"image registry.example/db:7", "as user 1000:1000", "give the entrypoint --skip-name-resolve --id=7 'a b'",
		"pull from registry.example, only if missing: false", "log in there with the secret logins/7", "restart on-failure", "keep no logs",
		"publish 3306/tcp on a free port of 127.0.0.1", "publish 3306/tcp on 127.0.0.1:13007", "publish 53/udp on a free port of 0.0.0.0",
		"publish 8087/tcp on [::1]:80", "resolve cache to 10.0.0.7", "resolve v6 to fd00::1", "resolve host to host-gateway",
		"network backend", "answer to db on backend", "answer to db-7 on backend",
	}, b.Entry.Preview)
}

func TestAServiceThatCannotWorkIsRefusedAtLoad(t *testing.T) {
	ports := func(list string) string { return "networks: [a], ports: [" + list + "]" }
	for keys, want := range map[string]string{
		ports(`"80:80", "80:80/udp", "10.0.0.1:80:80", "[::]:80:80", 80, 80, "{int}:{int}"`): "",
		`ports: ["80"]`: "needs a network that is not internal",
		`ports: ["80"], networks: [{name: a, internal: true}]`:         "needs a network that is not internal",
		`ports: ["80"], networks: [{name: a, internal: true}, b]`:      "",
		`ports: ["80"], host_network: true, hazards: [host-network]`:   "cannot be combined with host_network",
		ports(`"10.0.0.{int}:80:80"`):                                  "address must be written out",
		ports(`"localhost:80:80"`):                                     "address must be written out",
		ports(`"::1:80:80"`):                                           "address must be written out",
		ports(`":80:80"`):                                              "address must be written out",
		ports(`"{name}:80"`):                                           "an int with a max",
		ports(`"{choice}:80"`):                                         `can become "a"`,
		ports(`"0:80"`):                                                "from 1 to 65535",
		ports(`"65536"`):                                               "from 1 to 65535",
		ports(`"80-90"`):                                               "one number",
		ports(`"127.0.0.1:80"`):                                        "one number",
		ports(`""`):                                                    "one number",
		ports(`"80/icmp"`):                                             "tcp or udp",
		ports(`"80:80", "0.0.0.0:80:81"`):                              "published twice",
		`networks: [{name: a, aliases: ["a b"]}]`:                      "host name",
		`networks: [{name: bridge, aliases: [db]}]`:                    "default bridge",
		`extra_hosts: [db]`:                                            "a name and an address",
		`extra_hosts: ["db:example.com"]`:                              "IP address",
		`extra_hosts: ["a\nb:10.0.0.1"]`:                               "host name",
		`args: [serve, "{name}"]`:                                      "",
		`args: [-c, "max_connections={int}"]`:                          "",
		`args: ["--save 60 1"]`:                                        "",
		`args: ["serve --now"]`:                                        "a program alone",
		`args: [a], argv: [b]`:                                         "cannot be combined with argv",
		`args: ["{choice}"]`:                                           "must be a constant",
		`args: ["--port={int}"]`:                                       "must be a constant",
		`args: [sh, -c, "echo {name}"]`:                                "interpreter's code",
		`args: [-c, "echo {name}"]`:                                    "is code if the entrypoint is an interpreter",
		`args: [sh, "/{name}"]`:                                        "picks the code",
		`args: [serve, "{flag}"]`:                                      "would become an option",
		`args: [serve, "--key={KEY}"], secrets: {KEY: key}`:            "secret in argv",
		`restart: no, auto_remove: true`:                               "",
		`restart: always, auto_remove: true`:                           "cannot be combined with restart",
		`restart: sometimes`:                                           "must be no, always",
		`restart: "always:3"`:                                          "must be no, always",
		`restart: "on-failure:0"`:                                      "must be no, always",
		`stop_signal: SIGNOPE`:                                         "no signal",
		`stop_grace: 1500ms`:                                           "whole seconds",
		`stop_grace: 24h`:                                              "",
		`stop_grace: 24h1s`:                                            "whole seconds",
		`log: syslog`:                                                  "dial from the host",
		`shm_size: 0`:                                                  "above zero",
		`shm_size: "{endless}m"`:                                       "with a max",
		`shm_size: 1g, host_ipc: true, hazards: [host-namespace]`:      "cannot be combined with host_ipc",
		`ulimits: {nofiles: 1}`:                                        `did you mean "nofile"`,
		`ulimits: {nofile: "1:2"}`:                                     "{soft: 1024, hard: 4096}",
		`ulimits: {nofile: -1}`:                                        "cannot lift",
		`ulimits: {nofile: {hard: 2}}`:                                 "is required",
		`ulimits: {core: {soft: -1, hard: 2}}`:                         "soft is above hard",
		`ulimits: {core: {soft: 0, hard: -1}}`:                         "",
		`pull: never`:                                                  "",
		`pull: sometimes`:                                              "never, missing or always",
		`registry_auth: login`:                                         "add pull: missing",
		`pull: missing, registry_auth: "me:hunter2"`:                   "a secret's reference",
		`pull: missing, registry_auth: LOGIN, secrets: {LOGIN: login}`: "which the container can read",
	} {
		loads(t, profile(keys), want)
	}
}

func TestOnlyAConstantHostIsSentACredential(t *testing.T) {
	const picks = "could pick the registry"
	for image, want := range map[string]string{
		"app": "", "app:{name}": "", "team/{name}": "", "registry.example:5000/{name}/{choice}:{int}": "", "app@sha256:{name}": "",
		"{text}": picks, "{name}/app": picks, "registry.{choice}/app": picks, "registry.example:500{int}/app": picks, "a{name}.example/app": picks,
		"App": "lower case", "app@sha256:abc": "64 hex digits", someDigest: "is an ID",
	} {
		loads(t, "profiles:\n  p: "+withParams(fmt.Sprintf("image: %q, pull: missing, registry_auth: login", image)), want)
	}
	const chosen = `profiles: {p: {image: "app:{v}", pull: missing, %s params: {v: {type: choice, choices: ["1", 5000/other]}}}}`
	loads(t, fmt.Sprintf(chosen, "registry_auth: login,"), picks)
	loads(t, fmt.Sprintf(chosen, ""), "")
}

func TestAPullNamesItsImageInFull(t *testing.T) {
	c := parse(t, `profiles: {p: {image: "{text}", pull: missing, params: {text: {type: text}}}}`)
	for image, want := range map[string]string{
		"redis": "docker.io/library/redis:latest", "team/app:1": "docker.io/team/app:1", "localhost:5000/app": "localhost:5000/app:latest",
		"redis:7@" + someDigest: "docker.io/library/redis@" + someDigest,
	} {
		b, err := c.Profile("p", args{"text": image})
		require.NoError(t, err)
		assert.Equal(t, want, b.Proposed.Pull.Reference())
		assert.True(t, b.Entry.Egress)
		assert.False(t, b.Entry.Secrets)
	}
	for _, image := range []string{"Redis", someDigest, "redis@sha256:1"} {
		_, err := c.Profile("p", args{"text": image})
		refused(t, err, "text")
	}
}

func TestANodeNeedNotHaveAnImageThatIsPulled(t *testing.T) {
	entries := parse(t, `profiles: {a: {image: app}, b: {image: app, pull: missing}}`).Entries(capability.Create)
	assert.Equal(t, []string{"app"}, entries[0].Needs.Images)
	assert.Empty(t, entries[1].Needs.Images)
}

func TestAServicesSharedSlotsNeedASignature(t *testing.T) {
	for keys, want := range map[string]bool{
		`image: app, networks: [a], ports: ["800{n}:80"]`:               true,
		`image: app, networks: [a], ports: ["8000:8{n}"]`:               false,
		`image: app, networks: [{name: a, aliases: ["db-{n}"]}]`:        true,
		`image: app, extra_hosts: ["db-{n}:10.0.0.1"]`:                  true,
		`image: app, extra_hosts: ["db:10.0.0.{n}"]`:                    true,
		`image: app, pull: missing, registry_auth: "logins/{n}"`:        true,
		`image: "10.0.0.{n}/app", pull: missing`:                        true,
		`image: "10.0.0.1/app:{n}", pull: missing`:                      false,
		`image: app, args: [a, "{n}"], shm_size: "{n}m"`:                false,
		`image: app, ulimits: {nofile: {soft: "{n}", hard: "{n}0000"}}`: false,
	} {
		b, err := parse(t, "profiles: {p: {"+keys+", params: {n: {type: int, min: 1, max: 9}}}}").Profile("p", args{"n": 2})
		require.NoError(t, err)
		assert.Equal(t, want, b.Args[0].Shared, keys)
	}
}

func TestArgumentsCannotBreakAService(t *testing.T) {
	for keys, param := range map[string]string{
		`networks: [a], ports: ["{int}:80", "5:81"]`:  "int",
		`ulimits: {core: {soft: "{int}", hard: 4}}`:   "int",
		`networks: [{name: "{name}", aliases: [db]}]`: "name",
	} {
		c, values := parse(t, profile(keys)), map[string][2]any{"int": {4, 5}, "name": {"backend", "bridge"}}[param]
		_, err := c.Profile("p", args{param: values[0]})
		require.NoError(t, err, keys)
		_, err = c.Profile("p", args{param: values[1]})
		refused(t, err, param)
	}
}

func TestACredentialIsAUserAndAPassword(t *testing.T) {
	b, err := parse(t, `profiles: {p: {image: app, pull: missing, registry_auth: login}}`).Profile("p", nil)
	require.NoError(t, err)
	assert.True(t, b.Entry.Secrets)
	fetch := func(value string) (bound.Login, error) {
		return b.Login(t.Context(), func(context.Context, string) ([]byte, error) { return []byte(value), nil })
	}
	login, err := fetch("me:hunter2:more")
	require.NoError(t, err)
	user, password := login()
	assert.Equal(t, []string{"me", "hunter2:more"}, []string{user, password})
	for _, value := range []string{"hunter2", ":hunter2", "hunter2:", "me\nhunter2:"} {
		_, err := fetch(value)
		require.ErrorContains(t, err, "USER:PASSWORD")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// However a port is spelled, it is on loopback unless its text names the address.
func FuzzPort(f *testing.F) {
	for _, seed := range []string{"80", "8080:80/udp", "0.0.0.0::80", "[::1]:1:2", "[::ffff:1.2.3.4]:1:2", "1:2:3:4", "[", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := catalog.New(catalog.Spec{Profiles: map[string]catalog.Profile{
			"p": {Image: "app", Networks: []catalog.Network{{Name: "a"}}, Ports: []string{text}},
		}})
		if err != nil {
			return
		}
		b, err := bound.Of(c).Profile("p", nil)
		require.NoError(t, err)
		port := b.Proposed.Ports[0]
		assert.NotZero(t, port.Container)
		assert.Contains(t, []string{"tcp", "udp"}, port.Protocol)
		assert.True(t, port.Address.IsLoopback() || port.Address.IsValid() && strings.Count(text, ":") >= 2, port.Address)
	})
}
