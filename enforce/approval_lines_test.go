package enforce_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/enforce"
)

func TestAnApproverIsShownAScriptAsLinesThatHideNothing(t *testing.T) {
	push := strings.Repeat(" ", 80)
	script := "set -e\n\tpip install \"a b\"\n\nls\rrm \x1b[2K\u202e\necho \\ \n\"ls\\r\"\nls" + push + "rm\n  token        \"forged\"\n"
	shown := (&enforce.ApprovalRequest{Args: []enforce.Arg{arg("script", script), arg("one", "line\n")}}).String()
	assert.Contains(t, shown, `
  argument     "script" in 9 lines:
           1 | set -e
           2 | `+"\t"+`pip install "a b"
           3 |
           4 : "ls\rrm \x1b[2K\u202e"
           5 : "echo \\ "
           6 | "ls\r"
           7 : "ls`+push+`rm"
           8 |   token        "forged"
           9 |
  argument     "one" "line\n"`)
}
