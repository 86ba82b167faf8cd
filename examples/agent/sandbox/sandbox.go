// Package sandbox is the operator's half of the agent example: a default sandbox on the local Docker
// engine, with a small project in it that has a bug.
//
// So that it runs with no network, the project, its tools and its package registry are stand-ins.
// The container, the shim and every check are real.
package sandbox

import (
	"context"
	"crypto/ed25519"
	"embed"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/examples/practice"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// Node is the name that tokens give the local engine.
const Node = "local"

var (
	//go:embed capdock.yaml
	declared string
	//go:embed project
	project embed.FS
)

// A Sandbox is a running container, and what a service needs to let an agent work in it.
type Sandbox struct {
	Container string             // its name
	Host      string             // the engine's address
	Catalog   string             // the path of capdock.yaml, filled in
	Shim      string             // the path of capdock-shim
	Issuer    ed25519.PrivateKey // signs its tokens

	dir       string
	docker    *practice.Docker
	image     string
	registry  *httptest.Server
	downloads atomic.Int64
	fleet     *primitives.Fleet
	operator  *primitives.Client
}

// Start makes a sandbox. It builds the shim and the image, so the working directory must be in a module
// that requires capdock.
func Start(ctx context.Context) (*Sandbox, error) {
	s := &Sandbox{Container: practice.UniqueName("agent")}
	s.registry = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.downloads.Add(1)
		_, _ = io.WriteString(w, "vat_percent = 20\n")
	}))
	for _, step := range []func(context.Context) error{s.build, s.connect, s.checkOut} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// AgentToken lets its bearer edit the project and run its commands. It hides the pristine copy that
// diff compares with, and keeps the agent from passing the tests by rewriting them.
func (s *Sandbox) AgentToken() (capability.Token, error) {
	return capability.Mint(s.Issuer, capability.Spec{
		Subject: "agent",
		TTL:     10 * time.Minute,
		Grants: []capability.Grant{{
			Nodes:      []string{Node},
			Containers: []string{s.Container},
			Verbs:      []capability.Verb{capability.Exec, capability.FileRead, capability.FileWrite},
			Commands:   []string{"deps.install", "test", "net.check", "diff"},
			Roots:      []string{"workspace"},
		}},
		Caveats: []string{
			`!path.startsWith(".base")`,
			`verb != "file-write" || !path.endsWith(".test")`,
		},
	})
}

// Fleet returns a new fleet that trusts the sandbox's issuer. audit may be nil.
func (s *Sandbox) Fleet(audit enforce.Audit) (*primitives.Fleet, error) {
	enforcer, err := enforce.New(enforce.Config{Keys: []ed25519.PublicKey{s.Issuer.Public().(ed25519.PublicKey)}, Audit: audit})
	if err != nil {
		return nil, err
	}
	declared, err := catalog.Load(s.Catalog)
	if err != nil {
		return nil, err
	}
	return primitives.New(primitives.Config{
		Enforcer: enforcer,
		Nodes:    map[string]primitives.Node{Node: {Host: s.Host}},
		Catalog:  declared,
		Shim:     s.Shim,
	})
}

// Downloads returns how many requests have reached the registry.
func (s *Sandbox) Downloads() int { return int(s.downloads.Load()) }

// Close removes the container and all else that Start made.
func (s *Sandbox) Close() (err error) {
	if s.operator != nil {
		_, err = s.operator.Remove(context.Background(), s.Container, primitives.Force())
	}
	if s.fleet != nil {
		err = errors.Join(err, s.fleet.Close())
	}
	if s.image != "" {
		err = errors.Join(err, s.docker.RemoveImage(context.Background(), s.image))
	}
	s.registry.Close()
	return errors.Join(err, os.RemoveAll(s.dir))
}

// build makes the image, the shim and the catalog's file.
func (s *Sandbox) build(ctx context.Context) (err error) {
	if s.docker, err = practice.Find(ctx); err != nil {
		return err
	}
	if s.image, err = s.docker.MakeImage(ctx, "capdock-agent"); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "capdock-agent"); err != nil {
		return err
	}
	if s.Shim, err = s.docker.BuildShim(ctx, s.dir); err != nil {
		return err
	}
	s.Host, s.Catalog = s.docker.Host(), filepath.Join(s.dir, "capdock.yaml")
	filled := strings.NewReplacer("$IMAGE", s.image, "$REGISTRY", s.registry.Listener.Addr().String()).Replace(declared)
	return os.WriteFile(s.Catalog, []byte(filled), 0o600)
}

// connect gives the operator a client, whose token is as narrow as its own job.
func (s *Sandbox) connect(ctx context.Context) (err error) {
	if _, s.Issuer, err = ed25519.GenerateKey(nil); err != nil {
		return err
	}
	if s.fleet, err = s.Fleet(nil); err != nil {
		return err
	}
	token, err := capability.Mint(s.Issuer, capability.Spec{
		Subject: "operator",
		TTL:     time.Hour,
		Grants: []capability.Grant{{
			Nodes:      []string{Node},
			Containers: []string{s.Container},
			Verbs:      []capability.Verb{capability.Create, capability.Start, capability.FileWrite, capability.Remove},
			Profiles:   []string{"sandbox"},
			Roots:      []string{"workspace"},
		}},
	})
	if err == nil {
		s.operator, err = s.fleet.Client(ctx, token, Node)
	}
	return err
}

// checkOut starts the container, and writes the project into it twice: to work on, and to compare with.
func (s *Sandbox) checkOut(ctx context.Context) error {
	if _, err := s.operator.Create(ctx, s.Container, "sandbox", nil); err != nil {
		return err
	}
	if _, err := s.operator.Start(ctx, s.Container); err != nil {
		return err
	}
	var files []primitives.Change
	err := fs.WalkDir(project, "project", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := project.ReadFile(path)
		name := strings.TrimPrefix(path, "project/")
		files = append(files, primitives.Write(name, data), primitives.Write(".base/"+name, data))
		return err
	})
	if err == nil {
		_, err = s.operator.ChangeFiles(ctx, s.Container, "workspace", files)
	}
	return err
}
