package shim

import (
	"cmp"
	"fmt"
	"slices"
)

// Binaries are builds of the shim, each for another architecture.
type Binaries []*Binary

// OpenBinaries checks the shims at paths.
func OpenBinaries(paths []string) (opened Binaries, err error) {
	for _, path := range paths {
		binary, err := OpenBinary(path)
		if err != nil {
			opened.Close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		same := opened.index(binary.Arch)
		if opened = append(opened, binary); same >= 0 {
			opened.Close()
			return nil, fmt.Errorf("%s and %s are both built for %s; give one shim for each architecture", paths[same], path, binary.Arch)
		}
	}
	return opened, nil
}

// Close releases the files.
func (all Binaries) Close() {
	for _, binary := range all {
		binary.Close()
	}
}

func (all Binaries) index(arch string) int {
	return slices.IndexFunc(all, func(b *Binary) bool { return b.Arch == arch })
}

// For returns the build for a node's architecture, in Go's words or in Docker's. A node that names
// none gets the first, of which there must be one.
func (all Binaries) For(node string) (*Binary, error) {
	arch := cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[node], node, all[0].Arch)
	if i := all.index(arch); i >= 0 {
		return all[i], nil
	}
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("the shim runs on amd64 and arm64, not on %q", arch)
	}
	return nil, fmt.Errorf("the shim is built for %s, and the node is %s; build another in a folder of its own, "+
		"and list both under shim in capdock.yaml or in Config.Shims: %s", all[0].Arch, arch, BuildCommand(arch))
}
