package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/capdock/capdock/internal/bound"
)

const (
	// originLabel holds an origin.
	originLabel = "capdock.origin"

	// dockerStopSeconds is Docker's default. Through Docker's API, Podman's is to kill at once.
	dockerStopSeconds = 10

	// localLogSize is what Docker's local driver keeps. Podman has no such driver.
	localLogSize = "100m"
)

// An origin says that a profile made a container on Podman, and holds what an inspect there leaves out.
type origin struct {
	// ImageID tells our label from one that came with the image, which cannot hold its own digest.
	ImageID string `json:"image"`
	Attempt string `json:"attempt"`
	HostIPC bool   `json:"host_ipc"`
}

func readOrigin(c *Container) *origin {
	var o origin
	if json.Unmarshal([]byte(c.Labels[originLabel]), &o) != nil || o.ImageID == "" || o.ImageID != c.ImageID {
		return nil
	}
	return &o
}

func (p podman) create(ctx context.Context, r createRequest) (made client.ContainerCreateResult, err error) {
	config, host := *r.config, *r.host
	r.config, r.host = &config, &host
	if err := checkPodmanPaths(&host); err != nil {
		return made, err
	}
	if r.attempt == "" {
		config.User = "0:0" // Podman reports a helper's files as its user's, whoever owns them
	} else if err := p.markOrigin(ctx, r); err != nil {
		return made, Settled(err)
	}
	config.StopTimeout, config.Healthcheck = cmp.Or(config.StopTimeout, new(dockerStopSeconds)), podmanHealthcheck(config.Healthcheck)
	if host.Tmpfs = podmanTmpfs(host.Tmpfs); host.LogConfig.Type == "local" {
		host.LogConfig = container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": localLogSize}}
	}
	volumes, err := p.makeVolumes(ctx, r)
	if err = Settled(err); err == nil {
		made, err = dockerd(p).create(ctx, r)
	}
	if err == nil || errors.Is(err, ErrUncertain) {
		return made, err
	}
	for _, name := range volumes {
		_, failure := p.e.removeVolumeIf(context.WithoutCancel(ctx), name, attemptLabel, r.attempt)
		if failure != nil && !hasStatus(failure, http.StatusConflict) {
			err = fmt.Errorf("%w; a new volume %s may be left: %s", err, name, failure.Error())
		}
	}
	return made, err
}

// checkPodmanPaths refuses what Podman would read as options: it joins a mount into text, and splits that again.
func checkPodmanPaths(host *container.HostConfig) error {
	paths := slices.Collect(maps.Keys(host.Tmpfs))
	for _, m := range host.Mounts {
		paths = append(paths, m.Source, m.Target)
	}
	for _, at := range paths {
		if strings.ContainsAny(at, ",:=\"\n") {
			return fmt.Errorf("%w: Podman cannot mount a path with a comma, colon, equals sign or quote, such as %.200q", errNotAsDeclared, at)
		}
	}
	return nil
}

func (p podman) markOrigin(ctx context.Context, r createRequest) error {
	var image struct{ ID string }
	if err := p.e.get(ctx, imagePath(r.config.Image, "json"), &image); err != nil {
		return err
	}
	text, err := json.Marshal(origin{ImageID: image.ID, Attempt: r.attempt, HostIPC: r.host.IpcMode.IsHost()})
	r.config.Labels = known(maps.Clone(r.config.Labels))
	r.config.Labels[originLabel] = string(text)
	return err
}

// podmanHealthcheck keeps arguments whole. Podman 4 joins them and splits them at spaces, unless it
// is given one JSON array.
func podmanHealthcheck(check *container.HealthConfig) *container.HealthConfig {
	fragile := func(arg string) bool { return arg == "" || strings.ContainsFunc(arg, unicode.IsSpace) }
	if check == nil || !slices.ContainsFunc(check.Test, fragile) {
		return check
	}
	whole := *check
	argv, _ := json.Marshal(check.Test[1:]) // strings always encode
	whole.Test = []string{string(argv)}
	return &whole
}

// podmanTmpfs gives each tmpfs to the container's user with U, since Podman refuses uid= and gid=. Left
// to itself, it would also fill the tmpfs with the files that it covers.
func podmanTmpfs(mounts map[string]string) map[string]string {
	translated := map[string]string{}
	for target, options := range mounts {
		kept := slices.DeleteFunc(strings.Split(options, ","), func(option string) bool {
			return strings.HasPrefix(option, "uid=") || strings.HasPrefix(option, "gid=")
		})
		translated[target] = strings.Join(append(kept, "U", "notmpcopyup"), ",")
	}
	return translated
}

// makeVolumes makes the volumes first, since Podman drops a mount's labels and NoCopy, and rewrites the
// request's mounts to match. It returns their names. One that exists is not changed.
func (p podman) makeVolumes(ctx context.Context, r createRequest) (names []string, err error) {
	mounts := r.host.Mounts
	r.host.Mounts = nil
	for _, m := range mounts {
		if m.Type != mount.TypeVolume {
			r.host.Mounts = append(r.host.Mounts, m)
			continue
		}
		if m.Source == "" && r.host.AutoRemove {
			// Podman removes with a container only the volumes that it named itself.
			r.config.Volumes = map[string]struct{}{m.Target: {}}
			continue
		}
		labels, access, owner := known(maps.Clone(m.VolumeOptions.Labels)), "rw", r.user
		if m.Source == "" {
			id := make([]byte, 32)
			_, _ = rand.Read(id) // it never fails
			m.Source, labels[attemptLabel] = hex.EncodeToString(id), r.attempt
		}
		if m.ReadOnly {
			access, owner = "ro", account{}
		}
		if m.VolumeOptions.NoCopy {
			access += ",nocopy"
		}
		r.host.Binds = append(slices.Clip(r.host.Binds), m.Source+":"+m.Target+":"+access)
		names = append(names, m.Source)
		// Without an owner, Podman picks one when a container first starts.
		options := map[string]string{"o": "uid=" + strconv.Itoa(owner.uid) + ",gid=" + strconv.Itoa(owner.gid)}
		request := struct {
			Name               string
			Labels, DriverOpts map[string]string
		}{m.Source, labels, options}
		err := p.e.direct(ctx, http.MethodPost, "/volumes/create", request, new(struct{}))
		if err != nil && !strings.Contains(err.Error(), "already exists") { // another caller was first
			return names, fmt.Errorf("volume %s: %w", m.Source, err)
		}
	}
	return names, nil
}

func (p podman) checkCreated(ctx context.Context, c *Container, spec *bound.Container) error {
	if check := containerConfig(spec).Healthcheck; check != nil && !slices.Equal(c.healthTest, check.Test) {
		return fmt.Errorf("%w: Podman changed the health check's arguments; use ones without spaces, or a script", errNotAsDeclared)
	}
	if spec.Runtime == "" {
		return nil
	}
	own, err := p.describe(ctx, c)
	if err == nil && path.Base(own.OCIRuntime) != spec.Runtime {
		return fmt.Errorf("%w: Podman would run it with %q and not %q; make that its default runtime", errNotAsDeclared, own.OCIRuntime, spec.Runtime)
	}
	return err
}

// endsPull takes what Podman says of each layer too, since it has no other words for the end.
func (podman) endsPull(status string) bool {
	return status == "Download complete" || status == "Pull complete"
}
