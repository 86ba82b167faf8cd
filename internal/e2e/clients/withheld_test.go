package clients_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A fieldSet holds the paths of fields, such as State.Pid. Each covers all that lies below it.
type fieldSet []*regexp.Regexp

func (s fieldSet) covers(path string) bool {
	return slices.ContainsFunc(s, func(p *regexp.Regexp) bool { return p.MatchString(path) })
}

func fieldsIn(cell, under string) (s fieldSet) {
	for _, quoted := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
		s = append(s, regexp.MustCompile(`^`+under+regexp.QuoteMeta(quoted[1])+`($|[.\[])`))
	}
	return s
}

// withheldFrom reads a reply's rows of the manual's table, so that there is only one list.
func withheldFrom(t *testing.T, reply, under string) (withheld, except fieldSet) {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/gateway-reference.md")
	require.NoError(t, err)
	rows := regexp.MustCompile(`(?m)^\| `+reply+` \|([^|]*)\|([^|]*)\|`).FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, rows, "the manual has no row for %s", reply)
	for _, row := range rows {
		withheld, except = append(withheld, fieldsIn(row[1], under)...), append(except, fieldsIn(row[2], under)...)
	}
	return withheld, except
}

// flatten returns a document's values by path. It leaves out the empty ones, which engines spell in several ways.
func flatten(t *testing.T, document string) map[string]string {
	t.Helper()
	values := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				if strings.HasSuffix(path, "Ports") { // a port's key says something, whatever it holds
					values[path+"."+key] = "present"
				}
				walk(strings.TrimPrefix(path+"."+key, "."), member)
			}
		case []any:
			// The engine lists ports and mounts in no fixed order.
			slices.SortFunc(value, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			if text := fmt.Sprint(value); !slices.Contains([]string{"<nil>", "", "0", "false"}, text) {
				values[path] = text
			}
		}
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&root), document)
	walk("", root)
	return values
}

// sameButWithheld holds that the gateway's reply is the engine's, less exactly the fields that the manual lists.
func sameButWithheld(t *testing.T, reply, fromEngine, fromGateway string) {
	t.Helper()
	withheld, except := withheldFrom(t, reply, "")
	ofNetworks, _ := withheldFrom(t, "each of a container's networks", `NetworkSettings\.Networks\.[^.]+\.`)
	want, got := flatten(t, fromEngine), flatten(t, fromGateway)
	maps.DeleteFunc(want, func(path, _ string) bool {
		return ofNetworks.covers(path) || withheld.covers(path) && !except.covers(path)
	})
	for path, inUse := range maps.Clone(want) {
		if port, ok := strings.CutPrefix(path, "NetworkSettings.Ports."); ok && strings.HasSuffix(port, ".HostPort") {
			want["HostConfig.PortBindings."+port] = inUse
		}
	}
	require.NotEmpty(t, want)
	both := maps.Clone(want)
	maps.Copy(both, got)
	var differences []string
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if want[path] != got[path] {
			differences = append(differences, fmt.Sprintf("%s: want %q, got %q", path, want[path], got[path]))
		}
	}
	if len(differences) > 0 {
		assert.Fail(t, "the replies to "+reply+" differ", strings.Join(differences, "\n"))
	}
}
