package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPodmansExitCodeIsTakenOnlyIfTheProgramGaveIt(t *testing.T) {
	for exit, want := range map[execExit]error{
		{code: -1}:                  ErrUncertain,
		{code: 126, foreseen: true}: ErrNotStarted,
		{code: 127, foreseen: true}: ErrNotStarted,
		{code: 0}:                   nil,
		{code: 127}:                 nil,
		{code: 1, foreseen: true}:   nil,
	} {
		assert.ErrorIs(t, podman{}.exitError(t.Context(), nil, exit), want, "%+v", exit)
	}
}
