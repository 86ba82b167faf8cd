package interleave_test

import (
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/bench/interleave"
)

// sleeper takes exactly d on synctest's clock.
func sleeper(name string, d time.Duration) interleave.Contender {
	return interleave.Repeat(name, func() error { time.Sleep(d); return nil })
}

func TestScoresLeaveOutPreparationAndOutliers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slices := 0
		noisy := interleave.Contender{Name: "noisy", Prepare: func(int) (interleave.Op, error) {
			time.Sleep(time.Second)
			took := 100 * time.Microsecond
			if slices++; slices%4 == 0 {
				took *= 50
			}
			return func(int) error { time.Sleep(took); return nil }, nil
		}}
		result, err := interleave.Comparison{
			Contenders: []interleave.Contender{noisy, sleeper("slow", time.Second)},
			Unit:       new(sleeper("V", time.Millisecond)),
		}.Run(0)
		require.NoError(t, err)
		require.Len(t, result.Scores, 2)
		assert.Equal(t, []float64{1e5, 1e9, 1e6}, []float64{result.Scores[0].Nanos, result.Scores[1].Nanos, result.Unit.Nanos})
	})
}

func TestCallersRunEachPreparedOperationOnce(t *testing.T) {
	var prepared, wrong atomic.Int64
	counting := interleave.Contender{Prepare: func(n int) (interleave.Op, error) {
		prepared.Add(int64(n))
		done := make([]atomic.Bool, n)
		return func(i int) error {
			if prepared.Add(-1); done[i].Swap(true) {
				wrong.Add(1)
			}
			return nil
		}, nil
	}}
	_, err := interleave.Comparison{Contenders: []interleave.Contender{counting}, Callers: 3}.Run(0)
	require.NoError(t, err)
	assert.Zero(t, prepared.Load())
	assert.Zero(t, wrong.Load())
}

func TestAFailingContenderGetsNoScore(t *testing.T) {
	broken := interleave.Repeat("broken", func() error { return errors.New("denied") })
	_, err := interleave.Comparison{Name: "job", Contenders: []interleave.Contender{broken}}.Run(0)
	assert.EqualError(t, err, "job: broken: denied")
}

var sink []byte

func TestReportSaysWhichTargetsAreMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours := interleave.Repeat("ours", func() error {
			sink, sink = make([]byte, 64), make([]byte, 64)
			time.Sleep(10 * time.Microsecond)
			return nil
		})
		near, far := sleeper("near", 15*time.Microsecond), sleeper("far", 30*time.Microsecond)
		ours.MaxAllocs, near.Target, far.Target = 1, 2, 2
		contenders := []interleave.Contender{ours, near, far}

		var out strings.Builder
		report := interleave.Report{Out: &out, Only: regexp.MustCompile("job")}
		require.NoError(t, report.Compare(
			interleave.Comparison{Name: "job", Contenders: contenders},
			interleave.Comparison{Name: "other", Contenders: contenders}))
		assert.Equal(t, 1, report.Met)
		assert.Equal(t, []string{"job: at most 1 allocs", "job: 2x near"}, report.Missed)
		assert.Regexp(t, `near .* 1\.50x +target 2x near: NOT MET\n +far .* 3\.00x +target 2x far: met`, out.String())
	})
}
