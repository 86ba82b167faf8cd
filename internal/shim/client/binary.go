package shim

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/capdock/capdock/internal/shim/wire"
)

const (
	mainPackage = "github.com/capdock/capdock/cmd/capdock-shim"

	// shortestBuildID tells the ID that go build derives from the content from one that a flag has set,
	// such as "redacted".
	shortestBuildID = 80
)

// BuildCommand returns the command that builds the shim for arch, in a module that uses capdock.
func BuildCommand(arch string) string {
	return "CGO_ENABLED=0 GOOS=linux GOARCH=" + arch + " go build -trimpath -ldflags=-s -o capdock-shim " + mainPackage
}

// A Binary is a static capdock-shim for Linux that speaks this library's protocol. Its checks catch
// mistakes, not forgeries. Most processes never upload it, so it is read whole only on demand.
type Binary struct {
	Build

	file    *os.File // stays open, so that an upgrade that replaces the file does not take this build away
	mu      sync.Mutex
	content []byte
}

// A Build tells one binary from another.
type Build struct {
	Arch string // "amd64" or "arm64"
	ID   [8]byte
	Size int64
}

// OpenBinary checks the shim at path.
func OpenBinary(path string) (*Binary, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	b := &Binary{file: file}
	info, err := file.Stat()
	if err == nil {
		b.Build, err = identify(file, info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return b, nil
}

// Close releases the file.
func (b *Binary) Close() { _ = b.file.Close() } // it was only read

// Content returns the bytes of the build that was opened. They must not be changed.
func (b *Binary) Content() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.content != nil {
		return b.content, nil
	}
	content := make([]byte, b.Size)
	n, err := b.file.ReadAt(content, 0)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if now, err := identify(bytes.NewReader(content[:n]), int64(n)); err != nil || now != b.Build {
		return nil, fmt.Errorf("%s has been overwritten since it was checked; reload or restart, to use the new one", b.file.Name())
	}
	b.content = content
	return content, nil
}

func misbuilt(problem, arch string) error {
	if arch == "" {
		return fmt.Errorf("the shim %s; build it (with GOARCH=arm64 for an ARM node) with: %s", problem, BuildCommand("amd64"))
	}
	return fmt.Errorf("the shim %s; build it with: %s", problem, BuildCommand(arch))
}

func identify(file io.ReaderAt, size int64) (Build, error) {
	program, err := elf.NewFile(file)
	if err != nil {
		return Build{}, misbuilt("is not a Linux program", "")
	}
	b := Build{Arch: map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[program.Machine], Size: size}
	if problem := inspect(file, size, program, b.Arch); problem != "" {
		return Build{}, misbuilt(problem, b.Arch)
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, distinctive(file, size, program)); err != nil {
		return Build{}, err
	}
	b.ID = [8]byte(hash.Sum(nil))
	return b, nil
}

func inspect(file io.ReaderAt, size int64, program *elf.File, arch string) (problem string) {
	info, err := buildinfo.Read(file)
	if err != nil || info.Path != mainPackage {
		return "is some other program than capdock-shim"
	}
	for _, setting := range info.Settings {
		if setting.Key == "GOOS" && setting.Value != "linux" {
			return "is built for " + setting.Value + ", not Linux"
		}
	}
	constants := io.NewSectionReader(file, 0, size)
	if section := program.Section(".rodata"); section != nil {
		constants = io.NewSectionReader(file, int64(section.Offset), int64(section.FileSize))
	}
	switch {
	case arch == "":
		return "is built for " + program.Machine.String()
	case slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return "is dynamically linked"
	case !contains(constants, []byte(wire.Greeting)):
		return "is from another version of capdock"
	}
	return ""
}

// contains reads in small overlapping pieces, since a buffer for the whole file takes longer to allocate than to search.
func contains(r io.ReaderAt, text []byte) bool {
	piece := make([]byte, 32<<10)
	for at := int64(0); ; at += int64(len(piece) - len(text)) {
		n, err := r.ReadAt(piece, at)
		if found := bytes.Contains(piece[:n], text); found || err != nil {
			return found
		}
	}
}

// distinctive returns what to hash. Go's build ID ends in a hash of the program, so it stands for a
// file that still ends with its last section, as Go's linker left it. Any other is hashed whole.
func distinctive(file io.ReaderAt, size int64, program *elf.File) io.Reader {
	var end uint64
	for _, section := range program.Sections {
		if section.Type != elf.SHT_NOBITS {
			end = max(end, section.Offset+section.FileSize)
		}
	}
	if note := program.Section(".note.go.buildid"); note != nil && note.Size >= shortestBuildID && end == uint64(size) {
		return note.Open()
	}
	return io.NewSectionReader(file, 0, size)
}
