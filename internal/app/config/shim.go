package config

import (
	"os"
	"path/filepath"
)

const (
	// ShimName is the file that is looked for beside the executable.
	ShimName = "capdock-shim"
	noShim   = "none"
)

func (k *checker) shims(d *document) (paths []string) {
	switch written := d.Shim.(type) {
	case string:
		if written != noShim {
			paths = []string{k.shim(top("shim"), written)}
		}
	case []string:
		if len(written) == 0 {
			k.Addf(top("shim"), "list the path of %s for each architecture, or write %s", ShimName, noShim)
		}
		for i, path := range written {
			paths = append(paths, k.shim(top("shim").Index(i), path))
		}
	default:
		paths = ShimBeside()
	}
	return paths
}

func (k *checker) shim(at place, written string) string {
	path := k.path(at, written)
	if _, err := os.Stat(path); path != "" && err != nil && !k.forStore {
		k.Addf(at, "%v; give the path of %s, or %s", err, ShimName, noShim)
	}
	return path
}

// ShimBeside returns the path of the shim beside the executable as a list, which is empty if there is none.
func ShimBeside() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	path := filepath.Join(filepath.Dir(self), ShimName)
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	return []string{path}
}
