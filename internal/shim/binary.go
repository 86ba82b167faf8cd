package shim

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"slices"

	"github.com/capdock/capdock/internal/shim/wire"
)

const mainPackage = "github.com/capdock/capdock/cmd/capdock-shim"

// BuildCommand returns the command that builds the shim for arch, in a module that uses capdock.
func BuildCommand(arch string) string {
	return "CGO_ENABLED=0 GOOS=linux GOARCH=" + arch + " go build -trimpath -ldflags=-s -o capdock-shim " + mainPackage
}

// CheckBinary checks that binary is a static capdock-shim for Linux that speaks this library's
// protocol, and returns its architecture: "amd64" or "arm64". If want is not empty it must be that
// one; Docker's "x86_64" and "aarch64" are understood. It catches mistakes, not forgeries.
func CheckBinary(binary []byte, want string) (arch string, err error) {
	switch want {
	case "", "amd64", "arm64":
	case "x86_64":
		want = "amd64"
	case "aarch64":
		want = "arm64"
	default:
		return "", fmt.Errorf("the shim runs on amd64 and arm64, not on %q", want)
	}
	arch, problem := inspect(binary)
	if problem == "" && want != "" && arch != want {
		problem = fmt.Sprintf("is built for %s, and the node is %s", arch, want)
	}
	if problem == "" {
		return arch, nil
	}
	for _, target := range []string{want, arch} {
		if target != "" {
			return "", fmt.Errorf("the shim %s; build it with: %s", problem, BuildCommand(target))
		}
	}
	return "", fmt.Errorf("the shim %s; build it (with GOARCH=arm64 for an ARM node) with: %s", problem, BuildCommand("amd64"))
}

func inspect(binary []byte) (arch, problem string) {
	var file io.ReaderAt = bytes.NewReader(binary)
	program, err := elf.NewFile(file)
	if err != nil {
		return "", "is not a Linux program"
	}
	arch = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[program.Machine]
	info, err := buildinfo.Read(file)
	if err != nil || info.Path != mainPackage {
		return arch, "is some other program than capdock-shim"
	}
	for _, setting := range info.Settings {
		if setting.Key == "GOOS" && setting.Value != "linux" {
			return arch, "is built for " + setting.Value + ", not Linux"
		}
	}
	switch {
	case arch == "":
		return arch, "is built for " + program.Machine.String()
	case slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return arch, "is dynamically linked"
	case !bytes.Contains(binary, []byte(wire.Greeting)):
		return arch, "is from another version of capdock"
	}
	return arch, ""
}
