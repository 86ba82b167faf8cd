package primitivestest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func fixture(containers int) primitivestest.Config {
	var yaml strings.Builder
	yaml.WriteString("profiles: {sandbox: {image: app}}\nroots: {work: {path: /work}}\ncommands:\n")
	for i := range 10 {
		fmt.Fprintf(&yaml, "  job.%d: {argv: [job, \"{site}\"], effect: write, params: {site: {type: name}}}\n", i)
	}
	var all []primitivestest.Container
	for i := range containers {
		all = append(all, primitivestest.Container{Name: fmt.Sprintf("bench-%d", i), Labels: map[string]string{"managed": "true"}})
	}
	return primitivestest.Config{CatalogYAML: yaml.String(), Nodes: primitivestest.Nodes{"node-a": all, "node-b": all}}
}

// BenchmarkSetUp makes and closes a kit with 2 nodes of 10 containers and a catalog of 10 commands,
// and gets a token and a client from it.
func BenchmarkSetUp(b *testing.B) {
	config := fixture(10)
	for b.Loop() {
		t := new(exampleT)
		kit := primitivestest.New(t, config)
		kit.Client(kit.Token(grant("*", capability.Stop)), "node-a")
		t.end()
	}
}

// BenchmarkReach is the worst case: the token allows everything, so every call costs an inspect.
func BenchmarkReach(b *testing.B) {
	kit := primitivestest.New(b, fixture(100))
	all := grant("*", capability.Verbs()...)
	all.Nodes, all.Values = []string{"*"}, map[string][]string{"site": {"crm"}}
	token := kit.Token(all)
	var calls int
	for b.Loop() {
		calls = len(kit.Reach(b, token).Calls)
	}
	require.GreaterOrEqual(b, calls, 2*100*(len(capability.Verbs())-1+10))
	b.ReportMetric(float64(calls), "calls")
}
