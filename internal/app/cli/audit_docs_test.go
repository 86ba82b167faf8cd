package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSamplesOfTheAuditPageWork(t *testing.T) {
	t.Parallel()
	page := readFile(t, "../../../docs/audit.md")
	script := `capdock() { command capdock "$@" --config sample/capdock.yaml; }
		command capdock init sample
		echo 'roots: {work: {path: /work}}' >> sample/capdock.yaml
		export CAPDOCK_TOKEN=$(capdock mint --key sample/issuer.key --container web-1 --verb stop,file-write --root work --subject agent --ttl 10m)
		echo 'x = 1' > settings.py
		capdock file write web-1 work settings.py --from settings.py
		capdock stop web-1
	`
	for _, match := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		script += match[1]
	}
	u := newUser(t, playEngine(t).host)
	u.program = "sh"
	output := u.run("-ec", script)
	assert.Equal(t, 2, strings.Count(output, "settings.py (6 bytes)"), "by its subject, and by its content:\n%s", output)
	headings := regexp.MustCompile(`(?m)^TIME .*`)
	require.Equal(t, strings.Fields(headings.FindString(page)), strings.Fields(headings.FindString(output)))
}
