package shim_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	shim "github.com/capdock/capdock/internal/shim/client"
	"github.com/capdock/capdock/internal/shim/wire"
)

func openBinary(t *testing.T, content []byte) (binary *shim.Binary, path string, err error) {
	path = filepath.Join(t.TempDir(), "capdock-shim")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	if binary, err = shim.OpenBinary(path); err == nil {
		t.Cleanup(binary.Close)
	}
	return binary, path, err
}

func TestAWrongBinaryIsToldHowToBuildTheRightOne(t *testing.T) {
	good, err := os.ReadFile(shimBinary(t))
	require.NoError(t, err)
	opened, _, err := openBinary(t, good)
	require.NoError(t, err)
	arch := opened.Arch
	assert.Equal(t, runtime.GOARCH, arch)
	only := shim.Binaries{opened}
	suited, err := only.For(arch)
	assert.NoError(t, err)
	assert.Same(t, opened, suited)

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
		_, _, err := openBinary(t, content)
		assert.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, "GOARCH="+arch)
	}
	_, err = only.For(map[string]string{"amd64": "aarch64", "arm64": "x86_64"}[arch])
	assert.ErrorContains(t, err, shim.BuildCommand(map[string]string{"amd64": "arm64", "arm64": "amd64"}[arch]))
	_, err = only.For("s390x")
	assert.ErrorContains(t, err, "amd64 and arm64")
}

func TestTheManualGivesTheBuildCommand(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/shim.md")
	require.NoError(t, err)
	assert.Contains(t, string(manual), shim.BuildCommand("amd64"))
}

func TestABinaryGivesOnlyTheBuildThatWasChecked(t *testing.T) {
	good, err := os.ReadFile(shimBinary(t))
	require.NoError(t, err)
	program, err := elf.NewFile(bytes.NewReader(good))
	require.NoError(t, err)
	note := program.Section(".note.go.buildid")
	rebuilt := bytes.Clone(good)
	rebuilt[note.Offset+note.Size/2]++

	replaced, path, err := openBinary(t, good)
	require.NoError(t, err)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, rebuilt, 0o600))
	content, err := replaced.Content()
	require.NoError(t, err)
	assert.True(t, bytes.Equal(good, content))

	for name, other := range map[string][]byte{"rebuilt": rebuilt, "cut short": good[:len(good)/2]} {
		overwritten, path, err := openBinary(t, good)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, other, 0o600))
		_, err = overwritten.Content()
		assert.ErrorContains(t, err, "overwritten", name)
	}
	for _, other := range [][]byte{rebuilt, append(bytes.Clone(good), 0)} {
		opened, _, err := openBinary(t, other)
		require.NoError(t, err)
		assert.NotEqual(t, replaced.ID, opened.ID)
	}
}
