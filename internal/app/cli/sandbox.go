package cli

import (
	"cmp"
	_ "embed" // what init --sandbox writes
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives/catalog"
)

//go:embed sandbox.tmpl
var sandboxTemplates string

// A registry is where a language's installer gets packages, and every host that it needs for that.
type registry struct {
	url    string
	egress []string
}

func publicRegistries() map[string]registry {
	return map[string]registry{
		"python": {"https://pypi.org/simple", []string{"pypi.org:443", "files.pythonhosted.org:443"}},
		"node":   {"https://registry.npmjs.org", []string{"registry.npmjs.org:443"}},
		"go":     {"https://proxy.golang.org", []string{"proxy.golang.org:443", "sum.golang.org:443"}},
	}
}

// A sandbox holds the flags of init --sandbox, and then all that its templates read.
type sandbox struct {
	Language, Image, Name, Registry, Mount string

	Node, User string
	Egress     []string
}

func (s *sandbox) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.Language, "sandbox", "", "write a sandbox for an agent that works in this `language`: python, node or go")
	f.StringVar(&s.Image, "image", "", "the sandbox's `image`, which has that language, git and sleep")
	f.StringVar(&s.Name, "name", "", "the `name` of the sandbox's container; by default sandbox")
	f.StringVar(&s.Registry, "registry", "", "the `URL` that the sandbox installs from; by default the language's public one")
	f.StringVar(&s.Mount, "mount", "", "mount the git repository in this `folder`, where the sandbox would otherwise get a copy")
	complete(cmd, "sandbox", slices.Sorted(maps.Keys(publicRegistries())))
}

func (s *sandbox) checkFlags(cmd *cobra.Command) error {
	_, known := publicRegistries()[s.Language]
	switch {
	case s.Language == "" && s.Image+s.Name+s.Registry+s.Mount != "":
		return misuse(cmd, "--image, --name, --registry and --mount need --sandbox")
	case s.Language == "":
	case !known:
		return misuse(cmd, "--sandbox is python, node or go")
	case s.Image == "":
		return misuse(cmd, "--sandbox needs --image: one on the node that has "+s.Language+", git and sleep")
	case s.Name != "" && (!names.Valid(s.Name) || names.IsID(s.Name)):
		return misuse(cmd, "a container's name has "+names.Rule)
	}
	return nil
}

// plan returns what to write in dir, for a node with this engine.
func (s *sandbox) plan(dir, node string, engine foundEngine) (p initPlan, err error) {
	s.Node, s.Name = node, cmp.Or(s.Name, "sandbox")
	if err := s.chooseRegistry(); err != nil {
		return p, fmt.Errorf("--registry: %w", err)
	}
	if s.Mount != "" {
		if s.Mount, s.User, err = mountable(s.Mount, dir, engine); err != nil {
			return p, fmt.Errorf("--mount: %w", err)
		}
		p.note = "the agent can write any file in " + s.Mount + " but .git, ignored ones too. Run nothing there that you have not read."
	}
	templates, err := template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(sandboxTemplates)
	if err != nil {
		return p, err
	}
	fill := func(name string) string {
		var text strings.Builder
		err = errors.Join(err, templates.ExecuteTemplate(&text, name, s))
		return text.String()
	}
	p.catalog, p.next = fill("catalog"), fill("next")
	p.files = []newFile{{filepath.Join(dir, "agent.yaml"), []byte(fill("token")), 0o644}}
	if err != nil {
		return p, err
	}
	if _, err := catalog.Parse([]byte(p.catalog)); err != nil {
		return p, fmt.Errorf("these flags give a sandbox that would not load, so nothing was written:\n%w", err)
	}
	return p, nil
}

func (s *sandbox) chooseRegistry() error {
	if s.Registry == "" {
		public := publicRegistries()[s.Language]
		s.Registry, s.Egress = public.url, public.egress
		return nil
	}
	address, err := url.Parse(s.Registry)
	// Go reads a comma or a bar as the start of another proxy.
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" || strings.ContainsAny(s.Registry, "?#,| ") {
		return errors.New("give one URL with no query, such as https://mirror.example.com/simple")
	}
	host, port := strings.ToLower(address.Hostname()), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	if host == "localhost" {
		host = "127.0.0.1"
	}
	ip, _ := netip.ParseAddr(host) // a name is no loopback address
	s.Egress = []string{net.JoinHostPort(host, port)}
	switch {
	case address.User != nil:
		return errors.New("the agent could read a password in the URL; use a mirror that needs none")
	case ip.IsLoopback():
		s.Egress = append(s.Egress, net.JoinHostPort("localhost", port))
		if s.Language == "go" {
			// Go uses no proxy for a loopback address or for localhost, unless that is written in full.
			address.Host = net.JoinHostPort("localhost.", port)
		}
	case address.Scheme == "http":
		return errors.New("packages could be changed on their way over http; use https, or a registry on loopback")
	}
	s.Registry = address.String()
	return nil
}
