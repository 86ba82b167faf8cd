// Package alone runs a test in a process of its own.
package alone

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
)

// chosen holds the name of the test that this process was started for.
const chosen = "CAPDOCK_TEST_ALONE"

// Try starts the test binary again for t only, and runs test there. The code that leads up to the
// call runs in both processes. It returns the ended process, or nil inside it. The error holds what
// a process that failed printed.
func Try(t *testing.T, test func(*testing.T)) (*os.ProcessState, error) {
	t.Helper()
	if os.Getenv(chosen) == t.Name() {
		test(t)
		return nil, nil
	}
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run="+strings.Join(levels, "/"))
	child.Env = append(os.Environ(), chosen+"="+t.Name())
	out, err := child.CombinedOutput()
	if err == nil && !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		err = errors.New("the test did not run")
	}
	if err != nil {
		return child.ProcessState, fmt.Errorf("in its own process (%w):\n%s", err, out)
	}
	return child.ProcessState, nil
}

// InBubble is [synctest.Test] for tests that open a shim session. Yamux shares one pool of timers
// among all sessions, and uses it for some seconds after one has closed; the runtime aborts if a
// timer crosses the edge of a bubble.
func InBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if _, err := Try(t, func(t *testing.T) { synctest.Test(t, test) }); err != nil {
		t.Fatal(err)
	}
}
