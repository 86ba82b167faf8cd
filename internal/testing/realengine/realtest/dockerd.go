package realtest

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	// docker28Version is the release that internal/testing/dockerd builds.
	docker28Version = "v28.5.2+incompatible"

	// engineVariable names the [Dockerd] on which [Local] and [Private] run a test.
	engineVariable = "CAPDOCK_TEST_ENGINE"
)

// A Dockerd is a build of Docker Engine, and the settings that it runs with.
type Dockerd struct {
	Name       string
	find       func() (path string, err error)
	flags, env []string
}

// vfs, and containerd's native, work on every filesystem, and copying so small an image costs little.
var (
	// Installed is the machine's own dockerd, which in CI is Debian's 20.10.
	Installed = Dockerd{Name: "docker-installed", find: findInstalled, flags: []string{"--storage-driver=vfs"}}

	// Docker28 has the classic image store.
	Docker28 = docker28("docker-28", nil, "--storage-driver=vfs")

	// Docker28Containerd has the containerd image store, which is the default from Docker 29 on.
	Docker28Containerd = docker28("docker-28-containerd", nil, "--storage-driver=native", "--feature=containerd-snapshotter=true")

	// Docker28Floor refuses the API versions that Docker 29.0 to 29.2 refuse.
	Docker28Floor = docker28("docker-28-floor", []string{"DOCKER_MIN_API_VERSION=1.44"}, "--storage-driver=vfs")
)

func docker28(name string, env []string, flags ...string) Dockerd {
	return Dockerd{Name: name, find: findDocker28, env: env, flags: append(flags, "--userland-proxy=false", "--ip6tables=false")}
}

func findInstalled() (string, error) { return exec.LookPath("dockerd") }

// findDocker28 looks where "go tool" keeps what it has built. Asking "go tool" would start a build of
// several minutes.
var findDocker28 = sync.OnceValues(func() (string, error) {
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOCACHE: %w", err)
	}
	dir := strings.TrimSpace(string(cache))
	built, _ := filepath.Glob(filepath.Join(dir, "*", "*-d", "dockerd")) // a folder that cannot be read holds nothing
	for _, path := range built {
		if info, err := buildinfo.ReadFile(path); err == nil && info.Main.Version == docker28Version {
			return path, nil
		}
	}
	return "", errors.New("the build of Docker 28 is not in Go's cache; build it with: CGO_ENABLED=0 go -C internal/testing/dockerd tool -n dockerd")
})

// chosen returns the dockerd that the environment names, or else [Installed].
func chosen() (Dockerd, error) {
	name, all := os.Getenv(engineVariable), []Dockerd{Installed, Docker28, Docker28Containerd, Docker28Floor}
	if name == "" {
		return Installed, nil
	}
	if i := slices.IndexFunc(all, func(d Dockerd) bool { return d.Name == name }); i >= 0 {
		return all[i], nil
	}
	return Dockerd{}, fmt.Errorf("%s=%q names no engine; try %s", engineVariable, name, Docker28.Name)
}
