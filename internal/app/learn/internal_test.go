package learn

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/engine"
)

// These limits would take minutes to reach through a socket. Their numbers are copied from the docs.

func TestASlowCommandGetsATimeout(t *testing.T) {
	ranFor := func(longest time.Duration) *call {
		return &call{Request: bound.Request{Cmd: []string{"work"}}, longest: longest}
	}
	assert.Nil(t, child(commandNode(ranFor(150*time.Second)), "timeout"))
	if timeout := child(commandNode(ranFor(150*time.Second+1)), "timeout"); assert.NotNil(t, timeout) {
		assert.Equal(t, "1h0m0s", timeout.Value)
	}
}

func TestAnIDIsRememberedOrTheReportSaysSo(t *testing.T) {
	const most = 32768
	// Each makes n IDs, then uses them all, and returns how many were forgotten.
	for kind, forgotten := range map[string]func(s *seen, n int) int{
		"execs": func(s *seen, n int) (lost int) {
			c := s.call(&call{Verb: capability.Exec})
			for i := range n {
				s.planned(strconv.Itoa(i), c)
			}
			for i := range n {
				if s.started(strconv.Itoa(i), false) != c {
					lost++
				}
			}
			return lost
		},
		"containers": func(s *seen, n int) int {
			for i := range n {
				s.create(strconv.Itoa(i), "", use{verb: capability.Create})
			}
			for i := range n {
				s.use(&engine.Container{ID: strconv.Itoa(i), Name: fmt.Sprint("c", i)}, use{verb: capability.Start}, false)
			}
			return len(s.targets) - 1
		},
	} {
		t.Run(kind, func(t *testing.T) {
			at, past := newSeen(Options{}), newSeen(Options{})
			assert.Zero(t, forgotten(at, most))
			assert.Empty(t, at.findings())
			assert.Equal(t, 1, forgotten(past, most+1))
			assert.Contains(t, fmt.Sprint(past.findings()), "more than 32768 "+kind)
		})
	}
}
