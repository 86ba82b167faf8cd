//go:build !unix

package realtest

import (
	"testing"

	"github.com/capdock/capdock/internal/testing/realengine"
)

// share needs flock to know that no other test uses the engine, so here it removes nothing.
func share(testing.TB, *realengine.Engine) {}
