package shim_test

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
)

// These run the shim over plain pipes, so they measure it without Docker.

func BenchmarkTrue(b *testing.B) {
	s, _ := onHost(b)
	for b.Loop() {
		_, err := s.Run(b.Context(), shim.Command{Argv: []string{"true"}})
		require.NoError(b, err)
	}
}

func BenchmarkBulkOutput(b *testing.B) {
	s, _ := onHost(b)
	b.SetBytes(256 << 20)
	for b.Loop() {
		_, err := s.Run(b.Context(), shim.Command{Argv: strings.Fields("dd if=/dev/zero bs=1M count=256"), Stdout: io.Discard})
		require.NoError(b, err)
	}
}

func BenchmarkGrep(b *testing.B) {
	w := hostWorld(b)
	source := strings.Repeat("func handle(w http.ResponseWriter, r *http.Request) { serve(w, r) }\n", 60)
	for i := range 10_000 {
		w.write(fmt.Sprintf("d%d/f%d.go", i/100, i), fmt.Sprintf("%sneedle %d\n", source, i), 0o644)
	}
	for name, pattern := range map[string]string{"literal": "needle 9999", "regexp": "(needle|pin) 9{4}", "no-literal": "[0-9]{3}[8-9]"} {
		b.Run(name+"/shim", func(b *testing.B) {
			for b.Loop() {
				found, err := w.Grep(w.ctx, w.root, ".", shim.Search{Pattern: pattern}, shim.Filter{Limit: shim.MaxLimit})
				require.NoError(b, err)
				assert.NotEmpty(b, found.Items)
			}
		})
		b.Run(name+"/busybox", func(b *testing.B) {
			if _, err := exec.LookPath("busybox"); err != nil {
				b.Skip("no busybox to compare with")
			}
			for b.Loop() {
				require.NoError(b, exec.Command("busybox", "grep", "-rnE", pattern, w.root.Path).Run())
			}
		})
	}
}
