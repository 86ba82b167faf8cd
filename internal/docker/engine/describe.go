package engine

import "context"

// A Description says what a node is.
type Description struct {
	Product    string // "Docker" or "Podman"
	Version    string
	APIVersion string // the one in use
	Arch       string // as Go names it

	// Limitations are plain sentences on what will not work there.
	Limitations []string
}

// Describe asks the daemon what it is.
func (e *Engine) Describe(ctx context.Context) (Description, error) {
	var version struct{ Version, Os, Arch string }
	if err := e.get(ctx, "/version", &version); err != nil {
		return Description{}, Settled(err)
	}
	d := Description{Version: version.Version, APIVersion: e.docker().ClientVersion(), Arch: version.Arch}
	d.Product, d.Limitations = e.dialect().product()
	if e.simulated.Load() {
		return d, nil
	}
	if version.Os != "linux" {
		d.Limitations = append(d.Limitations, "It does not run Linux containers, so profiles, the shim and files do not work.")
	}
	var info struct{ MemoryLimit, PidsLimit *bool }
	if err := e.get(ctx, "/info", &info); err != nil {
		return Description{}, Settled(err)
	}
	if info.MemoryLimit != nil && !*info.MemoryLimit || info.PidsLimit != nil && !*info.PidsLimit {
		d.Limitations = append(d.Limitations, "It cannot limit memory or processes, so creates fail. Turn on the memory and pids cgroup controllers.")
	}
	return d, nil
}
