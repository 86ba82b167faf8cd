package primitivestest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/capdock/capdock/capability"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A spy is a test whose failures are kept and not counted.
type spy struct {
	testing.TB
	said strings.Builder
}

func (s *spy) Errorf(format string, args ...any) { fmt.Fprintf(&s.said, format+"\n", args...) }
func (s *spy) Fatal(args ...any)                 { s.Fatalf("%s", fmt.Sprint(args...)) }

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

// failures returns what check would have failed its test with.
func failures(t *testing.T, check func(t testing.TB)) string {
	s := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { check(s) })
	running.Wait()
	return s.said.String()
}

func errorOf[T any](_ T, err error) error { return err }

// grant allows verbs on the containers of node-a that match a pattern, with every catalog entry.
func grant(containers string, verbs ...capability.Verb) capability.Grant {
	g := capability.Grant{Nodes: []string{"node-a"}, Containers: []string{containers}, Verbs: verbs}
	for _, verb := range verbs {
		switch all := []string{"*"}; {
		case verb == capability.Exec:
			g.Commands = all
		case verb == capability.Create:
			g.Profiles = all
		case verb.OnFiles():
			g.Roots = all
		}
	}
	return g
}

// An exampleT stands in for the test that an example lacks. A failure spoils the example's output.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
