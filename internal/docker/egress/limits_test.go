package egress_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/docker/egress"
)

func TestRefusalsStopBeingRecordedAndSaySo(t *testing.T) {
	n := newNetwork(t, "host.test:443")
	for range 550 {
		require.Contains(t, n.exchange(t.Context(), "nonsense\n"), " 400 ")
		require.Contains(t, n.exchange(t.Context(), connect("other.test:443")), " 403 ")
	}
	require.Len(t, n.audited, 1001)
	assert.Equal(t, egress.Undeclared, n.audited[999].Verdict)
	assert.Equal(t, egress.Muted, n.audited[1000].Verdict)
	assert.Empty(t, n.dialled)

	assert.Contains(t, n.exchange(t.Context(), connect("host.test:443")), " 200 ")
	assert.Len(t, n.audited, 1002, "a dial is still recorded")
}

func TestDialsPastABurstWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, "host.test:443")
		for start := time.Now(); time.Since(start) < time.Second && len(n.audited) < 3000; {
			require.Contains(t, n.exchange(t.Context(), connect("host.test:443")), " 200 ")
		}
		assert.InDelta(t, 2020, len(n.audited), 1)
		assert.Len(t, n.dialled, len(n.audited))
	})
}
