package shim_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/shim"
	"github.com/capdock/capdock/internal/shim/wire"
)

func TestCheckBinarySaysHowToBuildTheRightOne(t *testing.T) {
	good, err := os.ReadFile(shimBinary(t))
	require.NoError(t, err)
	arch, err := shim.CheckBinary(good, "")
	require.NoError(t, err)
	assert.Equal(t, runtime.GOARCH, arch)

	dynamic := bytes.Clone(good)
	const programHeadersAt = 32
	binary.LittleEndian.PutUint32(dynamic[binary.LittleEndian.Uint64(good[programHeadersAt:]):], uint32(elf.PT_INTERP))
	swap := func(old, replacement string) []byte { return bytes.ReplaceAll(good, []byte(old), []byte(replacement)) }
	for says, content := range map[string][]byte{
		"not a Linux program": []byte("#!/bin/sh\n"),
		"dynamically linked":  dynamic,
		"some other program":  swap("cmd/capdock-shim", "cmd/capdock-shin"),
		"not Linux":           swap("GOOS=linux", "GOOS=plan9"),
		"another version":     swap(wire.Greeting, wire.GreetingPrefix+"0\n"),
	} {
		_, err := shim.CheckBinary(content, arch)
		assert.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, shim.BuildCommand(arch))
	}
	_, err = shim.CheckBinary(good, map[string]string{"amd64": "aarch64", "arm64": "x86_64"}[arch])
	assert.ErrorContains(t, err, shim.BuildCommand(map[string]string{"amd64": "arm64", "arm64": "amd64"}[arch]))
	_, err = shim.CheckBinary(good, "s390x")
	assert.ErrorContains(t, err, "amd64 and arm64")
}
