package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/app/calls"
)

func TestNoServerCanFindACallThatNamesAHostFolder(t *testing.T) {
	assert.Len(t, calls.Local(), 2)
	for _, call := range calls.Local() {
		_, found := calls.Named(call.Name)
		assert.False(t, found, call.Name)
	}
}
