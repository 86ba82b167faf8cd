package config

import (
	"io/fs"
	"maps"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/grants"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

const (
	// PrivateMode is that of a socket which only the server's user can open.
	PrivateMode fs.FileMode = 0o600
	groupMode   fs.FileMode = 0o660

	// maxSocketPath is the system's, less the byte that ends the path.
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

// A Socket is a unix socket to listen on.
type Socket struct {
	Path  string
	Mode  fs.FileMode
	Group int // an ID, or NoGroup
}

// NoGroup leaves a socket's group to the system.
const NoGroup = -1

// A Gateway is one entry of the gateway section. It has either Allow or a TokenFile.
type Gateway struct {
	Socket    Socket
	Node      string
	Allow     []capability.Grant
	Caveats   []string
	TokenFile string
	ShowEnv   []string
}

type gateway struct {
	Socket    string           `yaml:"socket"`
	Mode      fs.FileMode      `yaml:"mode"`
	Group     *string          `yaml:"group"`
	Node      *string          `yaml:"node"`
	Allow     []grants.Written `yaml:"allow"`
	Caveats   []string         `yaml:"caveats"`
	TokenFile *string          `yaml:"token_file"`
	ShowEnv   []string         `yaml:"show_env"`
}

// needsKeys reports whether anyone is expected to bring a token.
func (d *document) needsKeys() bool {
	return len(d.Gateway) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(d.Gateway)), func(g gateway) bool { return g.TokenFile != nil })
}

// gateways checks the section against the nodes and the server's own socket, which c has already.
func (k *checker) gateways(written map[string]gateway, c *Config) map[string]Gateway {
	checked := map[string]Gateway{}
	users := map[string]string{c.Serve.Socket: "serve.socket"} // of each path
	for name, node := range c.Nodes {
		users[strings.TrimPrefix(node.Host, "unix://")] = "the node " + strictyaml.Quote(name)
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		at := top("gateway").Entry("gateway", name)
		g := k.gateway(at, name, written[name], slices.Sorted(maps.Keys(c.Nodes)))
		if other, taken := users[g.Socket.Path]; taken && g.Socket.Path != "" {
			k.Addf(at.Key("socket"), "is also that of %s; give each a path of its own", other)
		}
		checked[name], users[g.Socket.Path] = g, "the gateway "+strictyaml.Quote(name)
	}
	return checked
}

func (k *checker) gateway(at place, name string, w gateway, nodes []string) Gateway {
	before := len(k.Mistakes)
	if !names.Valid(name) {
		k.Addf(at, "a name has %s", names.Rule)
	}
	g := Gateway{Socket: k.socket(at, w), ShowEnv: w.ShowEnv}
	for i, variable := range w.ShowEnv {
		if variable == "" || strings.ContainsAny(variable, "=*$, \t\n") {
			k.Addf(at.Key("show_env").Index(i), "must be the exact name of one variable, such as VIRTUAL_HOST")
		}
	}
	switch {
	case (w.Allow == nil) == (w.TokenFile == nil):
		k.Addf(at, "needs either allow or token_file, and not both; allow lists grants, as in [{containers: [web-1], verbs: [logs]}]")
	case w.TokenFile != nil:
		// The file is not read here, or `capdock mint` could not load the config in order to write it.
		g.TokenFile = k.path(at.Key("token_file"), *w.TokenFile)
		if len(w.Caveats) > 0 {
			k.Addf(at.Key("caveats"), "go with allow; add them to the token with `capdock attenuate --caveat`")
		}
	case len(w.Allow) == 0:
		k.Addf(at.Key("allow"), "is empty, which never means everything; list a grant, as in [{containers: [web-1], verbs: [logs]}]")
	}
	g.Node = k.gatewayNode(at, w, nodes)
	for i := range w.Allow {
		g.Allow = append(g.Allow, k.grant(at.Key("allow").Index(i), &w.Allow[i], g.Node))
	}
	if grants.CheckCaveats(&k.Mistakes, at.Key("caveats"), w.Caveats); len(w.Caveats) > 0 {
		g.Caveats = w.Caveats
	}
	if g.Allow != nil && g.Node != "" && len(k.Mistakes) == before {
		if _, err := NewIssuer().mint(name, g); err != nil { // which knows the limits of a token
			k.Addf(at, "%v", err)
		}
	}
	return g
}

// gatewayNode returns the one node that an entry stands for, or "" after noting a mistake.
func (k *checker) gatewayNode(at place, w gateway, nodes []string) string {
	if w.Node != nil {
		if !slices.Contains(nodes, *w.Node) {
			k.Addf(at.Key("node"), "%s is not among the nodes; %s", strictyaml.Quote(*w.Node), strictyaml.Hint(*w.Node, nodes))
			return ""
		}
		return *w.Node
	}
	if len(nodes) > 1 {
		nodes = slices.DeleteFunc(nodes, func(node string) bool {
			return !slices.ContainsFunc(w.Allow, func(g grants.Written) bool { return names.MatchAny(g.Nodes, node) })
		})
		if len(nodes) != 1 {
			k.Addf(at.Key("node"), "is missing; a socket stands for one engine, and the config has several")
		}
	}
	if len(nodes) != 1 {
		return ""
	}
	return nodes[0]
}

func (k *checker) grant(at place, written *grants.Written, node string) capability.Grant {
	g := written.Check(&k.Mistakes, at)
	grants.CheckWhole(&k.Mistakes, at, g)
	if g.Nodes == nil {
		g.Nodes = []string{node}
	} else if node != "" && len(g.Nodes) > 0 && !names.MatchAny(g.Nodes, node) {
		k.Addf(at.Key("nodes"), "leaves out %s, which is the node of this socket; name it, or leave nodes out", strictyaml.Quote(node))
	}
	return g
}

func (k *checker) socket(at place, w gateway) Socket {
	s := Socket{Mode: PrivateMode, Group: NoGroup}
	if strings.Contains(w.Socket, "://") || strings.HasPrefix(w.Socket, "@") || strings.HasSuffix(w.Socket, "/") {
		k.Addf(at.Key("socket"), "must be the plain path of a file, such as run/docker.sock")
	} else if s.Path = k.path(at.Key("socket"), w.Socket); len(s.Path) > maxSocketPath && !k.forStore {
		k.Addf(at.Key("socket"), "has %d bytes as an absolute path, and a socket's has at most %d; put it in a folder such as /run/capdock", len(s.Path), maxSocketPath)
	}
	if w.Group != nil {
		s.Mode, s.Group = groupMode, k.group(at.Key("group"), *w.Group)
	}
	switch {
	case w.Mode == 0:
	case w.Mode&PrivateMode != PrivateMode:
		k.Addf(at.Key("mode"), "must let the owner read and write; use 0600, 0660 with a group, or 0666 in a folder that few can reach")
	case w.Group != nil && w.Mode&groupMode != groupMode:
		k.Addf(at.Key("mode"), "does not let the group connect; use 0660, or leave group out")
	default:
		s.Mode = w.Mode
	}
	return s
}

// group takes any number, since a container's group need not exist where the server runs.
func (k *checker) group(at place, written string) int {
	if id, err := strconv.ParseUint(written, 10, 31); err == nil {
		return int(id)
	}
	if group, err := user.LookupGroup(written); err == nil {
		if id, err := strconv.Atoi(group.Gid); err == nil {
			return id
		}
	}
	if !k.forStore {
		k.Addf(at, "this machine has no group %s; give one that it has, or a number", strictyaml.Quote(written))
	}
	return NoGroup
}
