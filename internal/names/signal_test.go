package names_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/names"
)

func TestASignalHasOneName(t *testing.T) {
	for text, want := range map[string]string{
		"HUP": "HUP", "SIGHUP": "HUP", "sighup": "HUP", "1": "HUP", "9": "KILL", "15": "TERM", "31": "SYS", "37": "RTMIN+3", "64": "RTMAX",
		"": "", "SIG": "", "0": "", "32": "", "65": "", "-9": "", "09": "", "SIG9": "", "H UP": "", "SIGSIGHUP": "", "HUP&x=1": "",
	} {
		assert.Equal(t, want, names.Signal(text), "%q", text)
	}
}

func FuzzSignal(f *testing.F) {
	for _, name := range names.Signals() {
		f.Add("sig" + name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name := names.Signal(text); name != "" {
			assert.Contains(t, names.Signals(), name)
			assert.Equal(t, name, names.Signal(strconv.Itoa(names.SignalNumber(text))))
		}
	})
}
