package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/names"
)

func TestANodeIsNamedForItsHost(t *testing.T) {
	for address, want := range map[string]string{
		defaultHost:                         `^ann-s-laptop\.lan$`,
		"unix:///run/user/1000/docker.sock": `^ann-s-laptop\.lan-[0-9a-f]{6}$`,
		"tcp://127.0.0.1:2375":              `^ann-s-laptop\.lan-[0-9a-f]{6}$`,
		"ssh://deploy@Build.example.com":    `^build\.example\.com$`,
		"tcp://build.example.com:2376":      `^build\.example\.com$`,
		"tcp://build.example.com:4000":      `^build\.example\.com-4000$`,
		"tcp://[2001:db8::1]:2376":          `^2001-db8-1$`,
	} {
		name := nodeName(address, "Ann's laptop.lan")
		assert.Regexp(t, want, name, address)
		assert.True(t, names.Valid(name), name)
	}
	for _, machine := range []string{"", "localhost", "localhost.localdomain", "测试"} {
		name := nodeName(defaultHost, machine)
		assert.True(t, names.Valid(name), name)
		assert.NotEqual(t, name, nodeName(defaultHost, machine), "two machines with no name of their own")
	}
}
