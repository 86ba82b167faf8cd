package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASlotThatPicksSomethingSharedNeedsASignature(t *testing.T) {
	for keys, want := range map[string]bool{
		`networks: ["net-{n}"]`:                                 true,
		`networks: [{name: a, subnet: "10.0.{n}.0/24"}]`:        true,
		`volumes: [{name: "v-{n}", target: /a}]`:                true,
		`volumes: [{name: "v-{n}", target: /a, owned: true}]`:   true,
		`binds: [{source: "/srv/tenants/{n}", target: /a}]`:     true,
		`secrets: {KEY: "tenants/{n}"}`:                         true,
		`hostname: "db-{n}", networks: [a]`:                     true,
		`hostname: "db-{n}"`:                                    false,
		`volumes: [{name: v, target: "/a/{n}"}], cpus: "{n}.5"`: false,
	} {
		for _, kind := range []string{"type: int, max: 9", "type: choice, choices: [1, 2]"} {
			c := parse(t, "profiles: {p: {image: app, "+keys+", params: {n: {default: 1, "+kind+"}}}}")
			for value, shared := range map[int]bool{1: false, 2: want} {
				b, err := c.Profile("p", args{"n": value})
				require.NoError(t, err)
				assert.Equal(t, shared, b.Args[0].Shared, "%s with %s", keys, kind)
				assert.True(t, b.Args[0].Declared, "digests cover it")
			}
		}
	}

	c := parse(t, `commands:
  check: {argv: [check], effect: read, secrets: {KEY: "tenants/{n}"}, params: {n: {type: int}}}
  c: {argv: [c, "{n}"], effect: write, verify: check, params: {n: {type: int}}}`)
	assert.True(t, bind(t, c, "c", args{"n": 2}).Args[0].Shared, "it picks the secret of its verify")
}

func TestASharedVolumeCannotTakeTheNameOfAnOwnedOne(t *testing.T) {
	c := parse(t, `profiles:
  any: {image: app, volumes: [{name: "{v}", target: /a}], params: {v: {type: name}}}
  same: {image: app, volumes: [{name: "{v}-data", target: /a}], params: {v: {type: name}}}
  cache: {image: app, volumes: [{name: "cache-{v}", target: /a}], params: {v: {type: name}}}
  team: {image: app, volumes: [{name: "{v}-team-data", target: /a}], params: {v: {type: name}}}
  owner:
    image: app
    volumes: [{name: "{v}-data", target: /a, owned: true}, {name: "{v}-data", target: /b}, {name: "slot-{n}", target: /c, owned: true}]
    params: {v: {type: name}, n: {type: int, max: 9, default: 0}}`)
	for profile, values := range map[string][]string{"any": {"bob-data", "a-data-data", "slot-7"}, "same": {"bob"}, "cache": {"data"}} {
		for _, value := range values {
			_, err := c.Profile(profile, args{"v": value})
			refused(t, err, "v")
		}
	}
	for profile, values := range map[string][]string{"any": {"data", "bob-data2", "slot-10"}, "cache": {"go"}, "team": {"blue"}, "owner": {"bob"}} {
		for _, value := range values {
			_, err := c.Profile(profile, args{"v": value})
			require.NoError(t, err, "%s with %s", profile, value)
		}
	}
}
