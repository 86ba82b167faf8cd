package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
)

func (x *exchange) inspect() error {
	if x.query.Bool("size") {
		return errSize
	}
	name, err := x.target()
	if err != nil {
		return err
	}
	var found primitives.Container
	err = x.call(func(approvals primitives.Option) (err error) {
		found, err = x.Client.Inspect(x.ctx, name, primitives.OrResolve(), primitives.ShowEnv(x.ShowEnv...), approvals)
		return err
	})
	if err != nil {
		return err
	}
	return reply(x, http.StatusOK, descriptionOf(&found))
}

var errSize = refusef(http.StatusForbidden, "size: the gateway does not measure containers")

// list filters for itself. So the engine is told nothing of the request, and callers can share its answer.
func (x *exchange) list() error {
	all, size := x.query.Bool("all"), x.query.Bool("size")
	limit, _ := x.query.Int("limit")
	filters := x.query.Filters("ancestor", "health", "id", "label", "name", "network", "status")
	x.query.Ignore("trunc_cmd") // docker-py's own
	wanted, err := selector(filters)
	switch {
	case x.query.End() != nil:
		return x.query.End()
	case err != nil:
		return err
	case size:
		return errSize
	}
	visible, err := x.visible()
	if err != nil {
		return err
	}
	all = all || limit > 0 || filters["status"] != nil
	summaries := make([]container.Summary, 0, len(visible))
	for i := 0; i < len(visible) && (limit <= 0 || len(summaries) < limit); i++ {
		if c := &visible[i]; (all || isUp(c)) && wanted(c) {
			summaries = append(summaries, summaryOf(c))
		}
	}
	return reply(x, http.StatusOK, summaries)
}

func (x *exchange) visible() (containers []primitives.Container, err error) {
	err = x.call(func(approvals primitives.Option) (err error) {
		containers, err = x.Client.List(x.ctx, approvals)
		return err
	})
	return containers, err
}

// selector returns a test of a list's filters. A container must carry every label, and fit one value of each other kind.
func selector(filters dockerapi.Filters) (func(*primitives.Container) bool, error) {
	patterns, err := namePatterns(filters["name"])
	if err != nil {
		return nil, err
	}
	for kind, known := range map[string][]string{
		"status": {"created", "restarting", "running", "removing", "paused", "exited", "dead"},
		"health": {"starting", "healthy", "unhealthy", "none"},
	} {
		if slices.ContainsFunc(filters[kind], func(value string) bool { return !slices.Contains(known, value) }) {
			return nil, dockerapi.Badf("the filter %s must be one of %s", kind, strings.Join(known, ", "))
		}
	}
	return func(c *primitives.Container) bool {
		return hasLabels(c, filters["label"]) &&
			anyOf(patterns, func(p *regexp.Regexp) bool { return p.MatchString(c.Name) || p.MatchString("/"+c.Name) }) &&
			anyOf(filters["id"], func(id string) bool { return strings.HasPrefix(c.ID, id) }) &&
			anyOf(filters["status"], func(state string) bool { return state == string(c.State) }) &&
			anyOf(filters["health"], func(health string) bool { return health == string(c.Health) || health == "none" && c.Health == "" }) &&
			anyOf(filters["ancestor"], func(image string) bool { return hasImage(c, image) }) &&
			anyOf(filters["network"], func(network string) bool { return isOn(c, network) })
	}, nil
}

// anyOf reports whether one of a filter's values fits, or it has none.
func anyOf[T any](values []T, fits func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, fits)
}

// hasLabels takes each label as KEY=VALUE, or as KEY for any value.
func hasLabels(c *primitives.Container, labels []string) bool {
	for _, label := range labels {
		key, want, valued := strings.Cut(label, "=")
		if got, has := c.Labels[key]; !has || valued && got != want {
			return false
		}
	}
	return true
}

func hasImage(c *primitives.Container, image string) bool {
	untagged := func(name string) string { return strings.TrimSuffix(name, ":latest") }
	digits := strings.TrimPrefix(image, "sha256:")
	return untagged(image) == untagged(c.Image) || len(digits) >= names.ShortIDLen && strings.HasPrefix(c.ImageID, "sha256:"+digits)
}

func isOn(c *primitives.Container, network string) bool {
	for name, n := range c.Networks {
		if name == network || n.ID != "" && strings.HasPrefix(n.ID, network) {
			return true
		}
	}
	return false
}
