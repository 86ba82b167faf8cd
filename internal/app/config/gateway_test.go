package config_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
)

const (
	keyless   = "nodes: {a: unix:///run/engine.sock}\n"
	someGrant = "allow: [{containers: [web], verbs: [stop]}]"
	someEntry = "gateway: {app: {socket: /run/app.sock, " + someGrant + "}}\n"
)

func TestTheFrozenGatewaySectionMeansTheSame(t *testing.T) {
	dir, err := filepath.Abs("testdata")
	require.NoError(t, err)
	c, err := config.Load("testdata/gateway.yaml")
	require.NoError(t, err)
	assert.Equal(t, map[string]config.Gateway{
		"router": {
			Socket: config.Socket{Path: "/run/capdock/router/docker.sock", Mode: 0o660, Group: 101}, Node: "local",
			Allow: []capability.Grant{{
				Nodes: []string{"local"}, Containers: []string{"*"}, Labels: map[string]string{"routed": "true"},
				Verbs: []capability.Verb{capability.List, capability.Inspect, capability.Events},
			}},
			Caveats: []string{`container.name != "vault"`}, ShowEnv: []string{"VIRTUAL_HOST"},
		},
		"worker": {
			Socket: config.Socket{Path: "/run/capdock/worker/docker.sock", Mode: 0o600, Group: config.NoGroup}, Node: "build",
			TokenFile: filepath.Join(dir, "worker.token"),
		},
	}, c.Gateways)

	text, err := os.ReadFile("testdata/gateway.yaml")
	require.NoError(t, err)
	saved := newFolder(t).mustLoad("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n\r\n"))
	assert.Equal(t, c.Gateways["router"], saved.Gateways["router"])
}

func TestOnlyAllowEntriesNeedNoKeysAndThenNoListener(t *testing.T) {
	f := newFolder(t)
	assert.False(t, f.mustLoad(keyless+someEntry).Listens)
	assert.True(t, f.mustLoad(keyless+someEntry+"serve: {listen: '127.0.0.1:1'}").Listens)
	assert.True(t, f.mustLoad(minimal+someEntry).Listens)
	for _, text := range []string{keyless, keyless + "gateway:\n", keyless + "gateway: {app: {socket: /run/app.sock, token_file: t}}"} {
		_, err := f.load(text)
		assert.ErrorContains(t, err, "list the public key of at least one issuer", text)
	}
}

func TestEachMistakeInAnEntryHasItsLineAndARemedy(t *testing.T) {
	f := newFolder(t)
	const socket, good = "socket: /run/app.sock, ", "socket: /run/app.sock, " + someGrant + ", "
	for entry, message := range map[string]string{
		someGrant: "socket: needs a path",
		"socket: 'unix:///run/app.sock', " + someGrant:            "must be the plain path of a file",
		"socket: /run/engine.sock, " + someGrant:                  `is also that of the node "a"`,
		"socket: /" + strings.Repeat("x", 120) + ", " + someGrant: "put it in a folder such as",
		socket:                              "needs either allow or token_file",
		good + "token_file: t":              "and not both",
		socket + "allow: []":                "never means everything",
		socket + "allow: [{verbs: [list]}]": "allow[0].containers: is missing",
		socket + "allow: [{containers: [web], verbs: [lsit]}]":                              `did you mean "list"?`,
		socket + "allow: [{containers: [web], verbs: [exec]}]":                              "the verb exec needs names or patterns here",
		socket + "allow: [{containers: [w], verbs: [list], labels: {}}]":                    "labels: is empty",
		socket + "allow: [{nodes: [b], containers: [w], verbs: [list]}]":                    `leaves out "a"`,
		socket + "allow: [" + strings.Repeat("{containers: [w], verbs: [list]},", 65) + "]": "a link holds at most 64",
		socket + "token_file: t, caveats: ['true']":                                         "capdock attenuate",
		good + "caveats: [nonsense]":                                                        "caveats[0]",
		good + "node: b":                                                                    "is not among the nodes",
		good + "mode: 999":                                                                  "must be an octal file mode",
		good + "mode: 0060":                                                                 "must let the owner read and write",
		good + "mode: 0600, group: 5":                                                       "does not let the group connect",
		good + "group: no-such-group":                                                       "give one that it has, or a number",
		good + "show_env: ['*']":                                                            "the exact name of one variable",
	} {
		_, err := f.load(keyless + "keys: [issuer.pub]\ngateway:\n  app: {" + entry + "}\n")
		assert.ErrorContains(t, err, `capdock.yaml:4: gateway "app"`, entry)
		assert.ErrorContains(t, err, message, entry)
	}
	_, err := f.load("nodes: {a: unix:///a, b: unix:///b}\n" + someEntry)
	assert.ErrorContains(t, err, "node: is missing; a socket stands for one engine")
	_, err = f.load(keyless + "gateway: {one: {" + good + "}, two: {" + good + "}}")
	assert.ErrorContains(t, err, `is also that of the gateway "one"`)
}

func TestAnEntrysOperationsAreApartFromThoseOfAnIssuersNamesake(t *testing.T) {
	f := newFolder(t)
	c := f.mustLoad(minimal + someEntry + "store: {sqlite: capdock.db}\n")
	system, err := c.Open(t.Context())
	require.NoError(t, err)
	defer system.Close()
	commit, err := system.Issuer.Prepare(c)
	require.NoError(t, err)
	commit()
	replayed := func(source capability.Source) bool {
		token, err := source(t.Context())
		require.NoError(t, err)
		web := enforce.Container{Name: "web", ID: strings.Repeat("a", 64)}
		request := enforce.Request{Node: "a", Verb: capability.Stop, Container: enforce.Container{Name: "web"}, Operation: "job-1"}
		permit, err := system.Enforcer.Begin(t.Context(), token, request, func(context.Context) (enforce.Container, error) { return web, nil })
		require.NoError(t, err)
		require.NoError(t, permit.Finish(enforce.Report{Outcome: enforce.Done}))
		return permit.Recorded() != nil
	}
	namesake, err := capability.Mint(f.issuer, capability.Spec{Subject: "app", TTL: time.Hour, Grants: c.Gateways["app"].Allow})
	require.NoError(t, err)
	assert.False(t, replayed(system.Issuer.Source("app", 0)))
	assert.True(t, replayed(system.Issuer.Source("app", 0)))
	assert.False(t, replayed(namesake.Source()))
}
