//go:build linux && !race

package limits_test

import (
	"context"
	"testing"
	"time"

	"github.com/capdock/capdock/primitives/primitivestest"
)

// waited has op_wait, with these further arguments, wait for a command that takes n seconds.
func waited(arguments string) attempt {
	return inBubble(func(t *testing.T, n int) error {
		s := newSite(t)
		s.node.Handle(nil, func(ctx context.Context, _ primitivestest.Process) int {
			select {
			case <-time.After(time.Duration(n) * time.Second):
			case <-ctx.Done():
			}
			return 0
		})
		must(s.call("exec_c", `"container":"box","background":true,"operation":"it"`))
		return cutIf(must(s.call("op_wait", `"operation":"it"`+arguments)).Cut != "")
	})
}

func TestWaitsOverMCP(t *testing.T) {
	check(t, []limit{
		{name: "op_wait by default, in seconds", at: 44, past: 46, refusal: cut, try: waited("")},
		{name: "op_wait at most, in seconds", at: 599, past: 601, refusal: cut, cpu: 10 * time.Second, try: waited(`,"wait":"24h"`)},
	})
}
