package primitivestest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives"
)

func TestReachTriesEachSignalThatACaveatCouldAllow(t *testing.T) {
	kit := newEstate(t)
	both := grant("web", capability.Kill, capability.Pause)
	reach := kit.Reach(t, limited(kit, both, `verb != "kill" || signal == "HUP" || signal.endsWith("MIN+3")`))
	assert.Equal(t, []string{"pause node-a/web", "kill node-a/web signal=HUP", "kill node-a/web signal=RTMIN+3"}, lines(reach))
	reach.Never(t, "kill * signal=KILL")
	assert.Contains(t, lines(kit.Reach(t, kit.Token(both))), "kill node-a/web signal=KILL")
	assert.Empty(t, kit.Changes())
}

func TestSweepAccountsForPausesAndSignals(t *testing.T) {
	kit := newEstate(t)
	kit.Sweep(t, kit.Token(grant("web", capability.Kill, capability.Pause)), func(token capability.Token) error {
		client, err := kit.Fleet.Client(t.Context(), token, "node-a")
		if err == nil {
			_, err = client.Pause(t.Context(), "web")
		}
		if err == nil {
			_, err = client.Unpause(t.Context(), "web")
		}
		if err == nil {
			_, err = client.Kill(t.Context(), "web", primitives.SIGHUP)
		}
		return err
	})
}
