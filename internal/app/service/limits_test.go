package service

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
)

func TestTheLimiterForgetsOnlyGroupsThatAreIdleAndHaveTheirWholeBurst(t *testing.T) {
	var l limiter
	limits, now := &config.Serve{Rate: 1, Burst: 10}, time.Now()
	for i := range maxGroups {
		g, err := l.group(capability.ID(strconv.Itoa(i)), limits, now)
		require.NoError(t, err)
		g.bucket.AllowN(now, 1)
	}
	_, err := l.group("late", limits, now)
	require.ErrorIs(t, err, errCrowded)

	l.groups["1"].held[callPool]++
	l.groups["2"].bucket.AllowN(now, 9)
	_, err = l.group("late", limits, now.Add(2*time.Second))
	require.NoError(t, err)
	assert.Len(t, l.groups, 3)
}
