package cli

import (
	"os"

	"github.com/capdock/capdock/capability"
)

// source returns where a long-lived command gets the tokens that follow b: the file that b came from, if
// that can be read again.
func (a *app) source(b bearer) capability.Source {
	if file, err := os.Stat(a.tokenFile); err == nil && a.tokenFile != stdinName && file.Mode().IsRegular() {
		return capability.FileSource(a.tokenFile)
	}
	return b.token.Source()
}
