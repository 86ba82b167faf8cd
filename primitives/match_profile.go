package primitives

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/names"
)

const (
	// randomNameLen gives 60 bits, and leaves room in a host name.
	randomNameLen = 12

	// maxNameTries bounds the checks that one create with no name can cause.
	maxNameTries = 16
)

// A ContainerRequest is a container as Docker's clients ask for it. What is zero is left to the catalog, and so is each
// item that a list or a map leaves out.
type ContainerRequest struct {
	Image                        string
	Entrypoint, Cmd, Env         []string
	User, Dir, Hostname, Runtime string
	Labels                       map[string]string

	Memory, MemorySwap, NanoCPUs, Pids, ShmSize int64
	Ulimits                                     []UlimitRequest
	DiskIO                                      []RateRequest

	Mounts     []MountRequest
	Networks   map[string][]string // the aliases on each; a name may be none or host
	Ports      []PortRequest
	ExtraHosts []string // NAME:ADDRESS

	AutoRemove, Init               bool
	Restart, StopSignal, LogDriver string
	Retries                        int
	StopGrace                      time.Duration

	HealthArgv                                       []string
	HealthInterval, HealthTimeout, HealthStartPeriod time.Duration
	HealthRetries                                    int

	Privileged, ReadOnlyRoot              bool
	PIDMode, IPCMode                      string // host or private
	CapAdd, CapDrop, SecurityOpt, Devices []string
}

// The parts of a [ContainerRequest].
type (
	// A MountRequest has the Kind volume, bind or tmpfs, and Options such as ro.
	MountRequest = struct {
		Kind, Source, Target string
		Options              []string
	}

	// A PortRequest publishes a port of the container on the host.
	PortRequest = struct {
		Address         netip.Addr
		Host, Container uint16
		Protocol        string
	}

	// A UlimitRequest limits each process.
	UlimitRequest = struct {
		Name       string
		Soft, Hard int64
	}

	// A RateRequest limits the use of one disk.
	RateRequest = struct {
		Device                                 string
		ReadBPS, WriteBPS, ReadIOPS, WriteIOPS int64
	}
)

// MatchProfile is [Client.MatchCommand] for a create. It finds the one profile that the token may use and that renders
// all that request gives. Nothing of request is used: pass the selection to [Client.Create].
//
// If name is empty, it makes one up that the token allows. Either way the name is in the selection's Container.
func (c *Client) MatchProfile(ctx context.Context, name string, request ContainerRequest, opts ...Option) (Selection, error) {
	const remedy = "declare one with that image and those settings under profiles:, and name it in the token's grant"
	given := bound.Request(request)
	s, err := c.choose(ctx, capability.Create, name, remedy, func(e *bound.Entry) (bound.Match, error) { return e.MatchRequest(&given) })
	if err != nil {
		return s, err
	}
	check := func(name string, how Option) error {
		_, err := c.Create(ctx, name, s.Name, s.Args, append(slices.Clip(opts), s.Secrets, how)...)
		return err
	}
	if name == "" {
		if name, err = c.inventName(ctx, s.Name, func(name string) error { return check(name, DryRun()) }); err != nil {
			return Selection{}, err
		}
	}
	s.Container.Name = name
	return s, check(name, rehearsal(new(Container)))
}

// inventName returns a name that passes check, at least with an approval. Failing that, it returns the likeliest,
// whose denial will say what is wrong.
func (c *Client) inventName(ctx context.Context, profile string, check func(name string) error) (string, error) {
	_, held, leave, err := c.enter(ctx)
	if err != nil {
		return "", err
	}
	defer leave()
	contents, err := inner.Of(c.fleet.enforcer).Contents(held.token)
	if err != nil {
		return "", err
	}
	random := strings.ToLower(rand.Text()[:randomNameLen])
	var invented, fixed []string
	for _, link := range slices.Backward(contents.Links) { // the narrowest first
		for _, g := range link.Grants {
			if !slices.Contains(g.Verbs, capability.Create) || !names.MatchAny(g.Nodes, c.node) || !names.MatchAny(g.Profiles, profile) {
				continue
			}
			for _, pattern := range g.Containers {
				if strings.Contains(pattern, "*") {
					invented = append(invented, strings.ReplaceAll(pattern, "*", random))
				} else if !names.IsID(pattern) {
					fixed = append(fixed, pattern)
				}
			}
		}
	}
	tries := slices.Concat(invented, fixed)
	if len(tries) == 0 {
		return random, nil
	}
	for i := 0; len(tries) > 1 && i < min(len(tries), maxNameTries); i++ {
		err := check(tries[i])
		if denial, ok := errors.AsType[*enforce.Denial](err); err == nil || ok && denial.Approval != nil {
			return tries[i], nil
		}
	}
	return tries[0], nil
}

// MatchImage is for a translator too. It returns a denial unless a profile that the token may use can have the image,
// and with pull, may fetch it. It asks the daemon nothing.
func (c *Client) MatchImage(ctx context.Context, image string, pull bool) error {
	ctx, held, leave, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	for _, entry := range c.fleet.catalog.Entries(capability.Create) {
		if (entry.Pulls || !pull) && entry.HasImage(image) && c.mayUse(ctx, held.token, capability.Create, &entry) {
			return nil
		}
	}
	cause := errors.New("no profile that the token may use has that image")
	if pull {
		cause = errors.New("no profile that the token may use pulls that image. To allow it, declare one with pull: missing, and name it in the token's grant")
	}
	return inner.Of(c.fleet.enforcer).Unmatched(ctx, held.token, newRequest(c.node, capability.Create, ""), enforce.CodeProfile, cause)
}
