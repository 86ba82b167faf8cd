package config

import (
	"crypto/ed25519"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

type place = strictyaml.Place

type secrets struct {
	Dir       string `yaml:"dir"`
	EnvPrefix string `yaml:"env_prefix"`
}

// A checker turns what is written into checked values, and collects what is wrong.
type checker struct {
	strictyaml.Mistakes
	dir      string
	forStore bool // see [LoadForStore]
}

func top(key string) place { return place{}.Key(key) }

func (k *checker) config(d *document) *Config {
	c := &Config{
		Nodes: k.nodes(d.Nodes), Keys: k.keys(top("keys"), d.Keys), Approvers: k.keys(top("approvers"), d.Approvers),
		Secrets: k.secrets(d.Secrets), Store: k.store(d.Store), Shims: k.shims(d), Serve: k.serve(d.Serve),
	}
	c.Gateways, c.Listens = k.gateways(d.Gateway, c), len(d.Keys) > 0 || d.Serve.Listen != "" || d.Serve.Socket != ""
	if len(d.Keys) == 0 && d.needsKeys() {
		k.Addf(top("keys"), "list the public key of at least one issuer, as in [issuer.key.pub]; `capdock keygen` makes one")
	}
	if len(d.Approvers) > 0 && d.Store == nil {
		k.Addf(top("approvers"), "approvals need a store, so that each works once; add store: {sqlite: capdock.db}")
	}
	if d.Audit != nil && k.forStore {
		c.Audit = k.path(top("audit"), *d.Audit)
	} else if d.Audit != nil {
		c.Audit = k.output(top("audit"), *d.Audit)
	}
	if d.MaxLifetime != nil {
		if c.MaxLifetime = *d.MaxLifetime; c.MaxLifetime <= 0 {
			k.Addf(top("max_lifetime"), "must be more than zero")
		}
	}
	return c
}

// path returns the absolute form of a path, or "" after noting a mistake.
func (k *checker) path(at place, path string) string {
	switch {
	case path == "":
		k.Addf(at, "needs a path")
	case strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$"):
		k.Addf(at, "~ and $ are not expanded; write the path out, or give it relative to this file")
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(k.dir, path)
	}
	return ""
}

// output is path for a file that will be made if it is missing.
func (k *checker) output(at place, path string) string {
	if path = k.path(at, path); path != "" {
		k.folder(at, filepath.Dir(path))
	}
	return path
}

func (k *checker) folder(at place, path string) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		k.Addf(at, "%q is not a folder that can be reached; make it first", path)
	}
}

func (k *checker) read(at place, path string) (data []byte, ok bool) {
	if strings.Contains(path, "-----BEGIN") {
		k.Addf(at, "must be the path of a file, and not its content")
		return nil, false
	}
	if path = k.path(at, path); path == "" {
		return nil, false
	}
	data, err := strictyaml.ReadFile(path)
	if err != nil {
		k.Addf(at, "%v", err)
	}
	return data, err == nil
}

func (k *checker) keys(at place, files []string) (keys []ed25519.PublicKey) {
	for i, file := range files {
		if data, ok := k.read(at.Index(i), file); ok {
			found, err := capability.ParsePublicKeys(data)
			if err != nil {
				k.Addf(at.Index(i), "%s: %v", strictyaml.Quote(file), err)
			}
			keys = append(keys, found...)
		}
	}
	return keys
}

// Trim returns a file's text without a byte order mark or white space around it.
func Trim(data []byte) string { return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")) }

func (k *checker) catalog(d *document) (*catalog.Catalog, error) {
	if d.Catalog == nil {
		return catalog.New(d.Spec)
	}
	if len(d.Commands)+len(d.Profiles)+len(d.Roots) > 0 {
		k.Addf(top("catalog"), "names a file, and commands, profiles or roots are also declared here; keep them in one place")
	}
	path := k.path(top("catalog"), *d.Catalog)
	if path == "" {
		return nil, nil
	}
	c, err := catalog.Load(path)
	if _, located := errors.AsType[strictyaml.Mistakes](err); err != nil && !located {
		return nil, strictyaml.Mistakes{{Place: top("catalog"), Text: err.Error()}}
	}
	return c, err
}

func (k *checker) secrets(s *secrets) bound.Resolver {
	switch at := top("secrets"); {
	case s == nil:
	case (s.Dir == "") == (s.EnvPrefix == ""):
		k.Addf(at, "needs either dir or env_prefix, and not both")
	case s.EnvPrefix != "":
		k.variable(at.Key("env_prefix"), s.EnvPrefix)
		return primitives.EnvSecrets(s.EnvPrefix)
	default:
		dir := k.path(at.Key("dir"), s.Dir)
		if dir != "" && !k.forStore {
			k.folder(at.Key("dir"), dir)
		}
		return primitives.DirSecrets(dir)
	}
	return nil
}

// variable does not quote the name, which may be the secret that the variable was meant to hold.
func (k *checker) variable(at place, name string) {
	if strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		k.Addf(at, "must be spelled like an environment variable: letters, digits and _, with no $")
	}
}
