package primitives_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/seeded"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

const (
	pulledImage   = "registry.example/db:1"
	registryLogin = "me:" + marker

	pullingProfiles = `
profiles:
  never: {image: "registry.example/db:1"}
  public: {image: "registry.example/db:1", pull: missing}
  missing: {image: "registry.example/db:1", pull: missing, registry_auth: login, networks: [backend], volumes: [{name: data, target: /data}]}
  always: {image: "registry.example/db:1", pull: always, registry_auth: login}
  unresolved: {image: "registry.example/db:1", pull: missing, registry_auth: lost}
`
)

// A puller is a kit whose node lacks the image of its profiles.
type puller struct {
	*primitivestest.Kit
	engine *primitivestest.Engine
}

func newPuller(t *testing.T, catalog string) puller {
	kit := primitivestest.New(t, primitivestest.Config{CatalogYAML: catalog, Secrets: map[string]string{"login": registryLogin}})
	kit.Node(node).RemoveImage(pulledImage)
	return puller{kit, kit.Node(node)}
}

func (p puller) token(spec capability.Spec, values map[string][]string) capability.Token {
	spec.Grants = []capability.Grant{{
		Nodes: []string{node}, Containers: []string{"db-*"}, Verbs: []capability.Verb{capability.Create}, Profiles: []string{"*"}, Values: values,
	}}
	return p.Mint(spec)
}

func (p puller) client(spec capability.Spec) *primitives.Client {
	return p.Client(p.token(spec, nil), node)
}

func (p puller) pulls() []primitivestest.Request {
	return slices.DeleteFunc(p.engine.Requests(), func(r primitivestest.Request) bool { return r.Op != primitivestest.OpPull })
}

func TestAnImageIsPulledOnlyAsItsProfileSays(t *testing.T) {
	p := newPuller(t, pullingProfiles)
	ctx, client := t.Context(), p.client(capability.Spec{})
	_, err := client.Create(ctx, "db-0", "never", nil)
	require.ErrorIs(t, err, primitives.ErrNoImage)
	_, err = client.Create(ctx, "db-0", "missing", nil, primitives.DryRun())
	require.NoError(t, err)
	_, err = client.Create(ctx, "web", "missing", nil)
	requireDenied(t, err, enforce.CodeContainer)
	_, err = client.Create(ctx, "db-0", "unresolved", nil)
	require.ErrorContains(t, err, `registry_auth (reference "lost")`)
	require.Empty(t, p.pulls())

	var reports []primitives.PullProgress
	watch := primitives.OnPull(func(now primitives.PullProgress) { reports = append(reports, now) })
	for i, profile := range []string{"missing", "missing", "unresolved"} {
		res, err := client.Create(ctx, fmt.Sprint("db-", i), profile, nil, watch)
		require.NoError(t, err)
		assert.NotContains(t, spelled(res), "s3cret")
	}
	require.Len(t, p.pulls(), 1)
	assert.Equal(t, []string{pulledImage, registryLogin}, []string{p.pulls()[0].Ref, p.pulls()[0].Login})
	assert.Equal(t, []primitives.PullProgress{
		{Image: pulledImage}, {Image: pulledImage, Bytes: 1 << 19, Total: 1 << 20}, {Image: pulledImage, Bytes: 1 << 20, Total: 1 << 20},
		{Image: pulledImage, Bytes: 1 << 20, Total: 1 << 20, Done: true},
	}, reports)
	made, _ := p.engine.Container("db-0")
	assert.NotContains(t, spelled(made), "s3cret")

	_, err = client.Create(ctx, "db-0", "always", nil)
	require.ErrorIs(t, err, primitives.ErrNameTaken)
	require.Len(t, p.pulls(), 1)
	_, err = client.Create(ctx, "db-9", "always", nil)
	require.NoError(t, err)
	assert.Len(t, p.pulls(), 2)
}

func TestAFailedPullMakesNothingAndCanBeRepeated(t *testing.T) {
	for name, fault := range map[string]func(*primitivestest.Engine){
		"refused": func(e *primitivestest.Engine) {
			e.Fail(primitivestest.OpPull, http.StatusNotFound, "no such container: "+registryLogin)
		},
		"gateway":    func(e *primitivestest.Engine) { e.Fail(primitivestest.OpPull, http.StatusBadGateway, registryLogin) },
		"lost reply": func(e *primitivestest.Engine) { e.LoseReply(primitivestest.OpPull) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPuller(t, pullingProfiles)
			client, id := p.client(capability.Spec{Subject: "deployer"}), primitives.OperationID("deploy")
			fault(p.engine)
			res, err := client.Create(t.Context(), "db-1", "missing", nil, id)
			require.ErrorIs(t, err, primitives.ErrPullFailed)
			require.NotErrorIs(t, err, primitives.ErrNotFound)
			assert.Equal(t, []any{primitives.Failed, true}, []any{res.Outcome, res.RetrySafe})
			assert.Equal(t, p.pulls(), p.engine.Changes())
			record, failure := client.Operation(t.Context(), "deploy")
			require.NoError(t, failure)
			assert.NotContains(t, spelled(res, err, record, p.Audit()), "s3cret")

			res, err = client.Create(t.Context(), "db-1", "missing", nil, id)
			require.NoError(t, err)
			assert.Equal(t, primitives.Done, res.Outcome)
		})
	}
}

func TestForApprovalsAPullIsEgressAndItsCredentialASecret(t *testing.T) {
	for profile, needed := range map[string][2]bool{"never": {false, false}, "public": {true, false}, "always": {true, true}} {
		for i, rule := range []capability.ApprovalRule{{Egress: true}, {Secrets: true}} {
			p := newPuller(t, pullingProfiles)
			p.engine.AddImage(primitivestest.Image{Name: pulledImage})
			client := p.client(capability.Spec{Approve: &rule})
			offers, err := client.Offers(t.Context())
			require.NoError(t, err)
			assert.Equal(t, needed[i], offers[slices.IndexFunc(offers, func(o primitives.Offer) bool { return o.Name == profile })].NeedsApproval)
			_, err = client.Create(t.Context(), "db-1", profile, nil)
			if needed[i] {
				requireDenied(t, err, enforce.CodeApproval)
				require.Empty(t, p.engine.Changes())
				_, err = client.Create(t.Context(), "db-1", profile, nil, p.Approve(err))
			}
			require.NoError(t, err, profile)
		}
	}
}

func TestReachFindsOnlyTheSignedPortsAndPullsNothing(t *testing.T) {
	p := newPuller(t, `profiles:
  db: {image: "registry.example/db:1", pull: always, networks: [a], ports: ["{port}:3306"], params: {port: {type: int, min: 13000, max: 13999}}}`)
	reach := p.Reach(t, p.token(capability.Spec{}, map[string][]string{"port": {"13306"}}))
	require.NotEmpty(t, reach.Calls)
	for _, call := range reach.Calls {
		assert.Equal(t, primitives.Args{"port": "13306"}, call.Args)
	}
	assert.Empty(t, p.engine.Changes())
}

func TestPortsAreRefusedOnANetworkThatExistsAsInternal(t *testing.T) {
	p := newPuller(t, `profiles:
  closed: {image: app, networks: [{name: a, internal: true}]}
  joins: {image: app, networks: [a], ports: ["80"]}
  both: {image: app, networks: [a, b], ports: ["80"]}`)
	client := p.client(capability.Spec{})
	_, err := client.Create(t.Context(), "db-1", "closed", nil)
	require.NoError(t, err)
	_, err = client.Create(t.Context(), "db-2", "joins", nil)
	require.ErrorContains(t, err, "exist as internal ones")
	assert.Len(t, p.engine.Containers(), 1)
	_, err = client.Create(t.Context(), "db-2", "both", nil)
	assert.NoError(t, err)
}

// What a create sends is rebuilt here from nothing but the catalog's text, numbers in range and signed values.
func TestOnlyDeclaredAndSignedValuesOfAServiceReachTheWire(t *testing.T) {
	p := newPuller(t, `profiles:
  db:
    image: "registry.example/db:{tag}"
    pull: always
    registry_auth: login
    args: [serve, "--size={n}", "{title}"]
    restart: unless-stopped
    ports: ["{port}:3306", "10.0.0.1::{n}/udp"]
    networks: [{name: front, aliases: ["{alias}"]}, {name: back, aliases: ["{alias}.back"]}]
    extra_hosts: ["{alias}:{addr}"]
    shm_size: "{n}m"
    ulimits: {nofile: {soft: "{n}", hard: 4096}}
    stop_signal: INT
    stop_grace: 30s
    log: local
    params:
      tag: {type: name}
      alias: {type: name}
      title: {type: text}
      addr: {type: ip}
      n: {type: int, min: 1, max: 999}
      port: {type: int, min: 13000, max: 13999}`)
	signed := map[string][]string{"tag": {"1", "2"}, "alias": {"db", "sql"}, "title": {title}, "addr": {"10.0.0.5", "fd00::5"}, "port": {"13306", "13307"}}
	names := []string{"tag", "alias", "title", "addr", "port", "n"}
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"", "-", "0", "\n", ":", "0.0.0.0:", "/udp", "-13400", "other.example/", "@sha256:", "&tag=", "13000", "10.0.0.6", "host-gateway", "{port}", "web",
	}))
	client, made, refused := p.Client(p.token(capability.Spec{}, signed), node), 0, 0
	seeded.Check(t, func(t *rapid.T) {
		for range 3 {
			args := primitives.Args{"n": rapid.IntRange(1, 999).Draw(t, "n")}
			for _, name := range names[:len(signed)] {
				args[name] = rapid.SampledFrom(signed[name]).Draw(t, name)
			}
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 2).Draw(t, "spoiled") {
				noise := text.Draw(t, "noise")
				args[name] = rapid.SampledFrom([]any{
					noise, fmt.Sprint(args[name]) + noise, noise + fmt.Sprint(args[name]), []string{noise}, rapid.IntRange(-1, 14000).Draw(t, "int"), nil,
				}).Draw(t, "value")
			}
			before := len(p.engine.Changes())
			_, err := client.Create(context.Background(), "db-1", "db", args)
			sent := map[primitivestest.Op]primitivestest.Request{}
			for _, r := range p.engine.Changes()[before:] {
				sent[r.Op] = r
			}
			if err != nil {
				require.ErrorIs(t, err, enforce.ErrDenied)
				require.Empty(t, sent)
				refused++
				continue
			}
			made++
			p.engine.Remove("db-1")
			v := map[string]string{}
			for name, value := range args {
				if v[name] = fmt.Sprint(value); name != "n" {
					require.Contains(t, signed[name], v[name])
				}
			}
			n, err := strconv.Atoi(v["n"])
			require.NoError(t, err)
			require.True(t, 1 <= n && n <= 999, n)
			requireServiceSent(t, sent, v, n)
		}
	})
	assert.Greater(t, min(made, refused), 20, "%d were made, and %d refused", made, refused)
}

func requireServiceSent(t *rapid.T, sent map[primitivestest.Op]primitivestest.Request, v map[string]string, n int) {
	pull := sent[primitivestest.OpPull]
	require.Equal(t, []string{"fromImage=registry.example%2Fdb&tag=" + v["tag"], registryLogin}, []string{pull.Query.Encode(), pull.Login})
	type endpoint struct{ Aliases []string }
	var create struct {
		Image, StopSignal    string
		Entrypoint, Cmd, Env []string
		StopTimeout          int
		NetworkingConfig     struct{ EndpointsConfig map[string]endpoint }
		HostConfig           struct {
			PortBindings, ExtraHosts, ShmSize, Ulimits, RestartPolicy, LogConfig, AutoRemove, PublishAllPorts json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(sent[primitivestest.OpCreate].Body, &create))
	require.NotContains(t, string(sent[primitivestest.OpCreate].Body), "s3cret")
	require.Equal(t, []any{"registry.example/db:" + v["tag"], "SIGINT", 30}, []any{create.Image, create.StopSignal, create.StopTimeout})
	require.Equal(t, []string{"serve", fmt.Sprint("--size=", n), title}, create.Cmd)
	require.Empty(t, slices.Concat(create.Entrypoint, create.Env))
	require.Equal(t, map[string]endpoint{"front": {[]string{v["alias"]}}}, create.NetworkingConfig.EndpointsConfig)
	host, err := json.Marshal(create.HostConfig)
	require.NoError(t, err)
	require.JSONEq(t, fmt.Sprintf(`{
		"PortBindings": {"3306/tcp": [{"HostIp": "127.0.0.1", "HostPort": %q}], "%d/udp": [{"HostIp": "10.0.0.1", "HostPort": ""}]},
		"ExtraHosts": [%q], "ShmSize": %d, "Ulimits": [{"Name": "nofile", "Soft": %[2]d, "Hard": 4096}],
		"RestartPolicy": {"Name": "unless-stopped", "MaximumRetryCount": 0}, "LogConfig": {"Type": "local", "Config": null},
		"AutoRemove": false, "PublishAllPorts": false}`, v["port"], n, v["alias"]+":"+v["addr"], n<<20), string(host))

	var connect struct{ EndpointConfig endpoint }
	require.NoError(t, json.Unmarshal(sent["network-connect"].Body, &connect))
	require.Equal(t, []string{v["alias"] + ".back"}, connect.EndpointConfig.Aliases)
}
