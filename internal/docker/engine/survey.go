package engine

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/survey"
)

// nodeInfo is the part of /info that tells what a profile can have.
type nodeInfo struct {
	NCPU                      int64
	CPUCfsQuota               bool
	DefaultRuntime            string
	Runtimes                  map[string]struct{}
	SecurityOptions, Warnings []string
}

// Survey is [Engine.Describe], with what will not work of a fleet's profiles and its shim, which may
// be nil. It asks nothing about containers.
func (e *Engine) Survey(ctx context.Context, profiles []bound.Entry, s *Shim) (survey.Report, error) {
	d, err := e.Describe(ctx)
	if err != nil {
		return survey.Report{}, err
	}
	r := survey.Report{Engine: d.Product, Version: d.Version, APIVersion: d.APIVersion, Arch: d.Arch}
	_, ofProduct := e.dialect().product()
	for _, limitation := range d.Limitations {
		if slices.Contains(ofProduct, limitation) {
			r.Notes = append(r.Notes, limitation)
		} else {
			r.Problems = append(r.Problems, limitation)
		}
	}
	if e.simulated.Load() {
		return r, nil
	}
	if s == nil {
		r.Problems = append(r.Problems, "There is no shim, so commands cannot be killed, and file calls and egress fail.")
	} else if _, err := s.binaries.For(r.Arch); err != nil {
		r.Problems = append(r.Problems, "Commands, file calls and creates fail: "+err.Error())
	}

	var info nodeInfo
	if err := e.get(ctx, "/info", &info); err != nil {
		return survey.Report{}, err
	}
	if d.Product == "Podman" { // it lists runtimes that its Docker API cannot choose
		info.Runtimes = map[string]struct{}{info.DefaultRuntime: {}}
	}
	r.Rootless, r.Runtimes = slices.Contains(info.SecurityOptions, "name=rootless"), slices.Sorted(maps.Keys(info.Runtimes))
	if !info.CPUCfsQuota && d.Product == "Docker" { // only Docker is known to refuse the limit then
		r.Problems = append(r.Problems, "It cannot limit CPU time, so creates fail. Turn on the cpu cgroup controller.")
	}
	images := map[string]string{}
	for _, p := range profiles {
		for _, problem := range slices.Concat(info.unmet(p.Needs), e.missingImages(ctx, p.Needs.Images, images)) {
			r.Problems = append(r.Problems, fmt.Sprintf("Profile %s: %s.", p.Name, problem))
		}
	}
	return r, nil
}

func (info *nodeInfo) unmet(needs bound.Needs) (problems []string) {
	for _, runtime := range needs.Runtimes {
		// Docker runs a containerd shim by its name, without listing it.
		if _, listed := info.Runtimes[runtime]; !listed && !strings.HasPrefix(runtime, "io.containerd.") {
			problems = append(problems, fmt.Sprintf("the node has no runtime %q", runtime))
		}
	}
	const nano = 1e9
	for _, cpus := range needs.NanoCPUs {
		if cpus > info.NCPU*nano {
			problems = append(problems, fmt.Sprintf("it asks for %g CPUs, and the node has %d", float64(cpus)/nano, info.NCPU))
		}
	}
	noThrottle := func(warning string) bool {
		return strings.Contains(warning, "blkio throttle") || strings.Contains(warning, "io.max")
	}
	if needs.DiskIO && slices.ContainsFunc(info.Warnings, noThrottle) {
		problems = append(problems, "the node discards disk_io limits; turn on its cgroup controller for I/O")
	}
	return problems
}

// missingImages asks about each image once. known holds the answers: a problem, or "".
func (e *Engine) missingImages(ctx context.Context, images []string, known map[string]string) (problems []string) {
	for _, image := range images {
		if _, asked := known[image]; !asked {
			switch err := e.get(ctx, (&url.URL{Path: "/images/" + image + "/json"}).EscapedPath(), &struct{}{}); {
			case hasStatus(err, http.StatusNotFound):
				known[image] = fmt.Sprintf("the node has no image %q; pull or load it there", image)
			case err != nil:
				known[image] = fmt.Sprintf("the image %q could not be checked: %v", image, err)
			default:
				known[image] = ""
			}
		}
		if known[image] != "" {
			problems = append(problems, known[image])
		}
	}
	return problems
}
