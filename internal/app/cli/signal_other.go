//go:build !unix

package cli

import "os"

var passedSignals = []os.Signal{os.Interrupt}
