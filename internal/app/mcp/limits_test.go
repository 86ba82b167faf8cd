package mcpserver

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
)

func TestTheLimiterForgetsOnlyFamiliesThatOweNothing(t *testing.T) {
	var l limiter
	limits, now := &config.Serve{Rate: 1, Burst: 10}, time.Now()
	for i := range maxFamilies {
		f, err := l.family(capability.ID(strconv.Itoa(i)), limits, now)
		require.NoError(t, err)
		f.bucket.AllowN(now, 1)
	}
	_, err := l.family("late", limits, now)
	require.ErrorIs(t, err, errCrowded)

	l.families["1"].held[callPool]++
	l.families["2"].bucket.AllowN(now, 9)
	_, err = l.family("late", limits, now.Add(2*time.Second))
	require.NoError(t, err)
	assert.Len(t, l.families, 3)
}
