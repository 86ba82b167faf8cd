//go:build linux && !race

package limits_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestProfiles(t *testing.T) {
	profile := func(keys string) string { return command("]") + "\nprofiles: {p: {image: app, " + keys + "}}" }
	check(t, []limit{
		{name: "ports", at: 4096, refusal: "more than 4096 ports", try: loaded(func(n int) string {
			return profile("networks: [a], ports: [" + strings.Join(each(n, `"1%04d:80"`), ",") + "]")
		})},
		{name: "stop_grace in seconds", at: 24 * 3600, refusal: "1s to 24h", try: loaded(func(n int) string {
			return profile(fmt.Sprintf("stop_grace: %ds", n))
		})},
	})
}
