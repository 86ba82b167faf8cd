// Package config reads capdock.yaml, and builds what it describes.
package config

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	// DefaultName is the file that is looked for in the working directory.
	DefaultName = "capdock.yaml"
	// PathVariable is the environment variable that names the file.
	PathVariable = "CAPDOCK_CONFIG"
)

// A Config holds checked values. Its paths are absolute.
type Config struct {
	Path        string // of the file itself
	Nodes       map[string]primitives.Node
	Keys        []ed25519.PublicKey
	Approvers   []ed25519.PublicKey
	Catalog     *catalog.Catalog
	Secrets     bound.Resolver // nil if there is no source
	Store       Store
	Audit       string   // empty if there is no audit file
	Shims       []string // at most one for each architecture
	MaxLifetime time.Duration
	Serve       Serve
	Gateways    map[string]Gateway

	// Listens says whether the HTTP listener is wanted. It is not if no token could pass there, and no address is written.
	Listens bool
}

// document is the file as it is written.
type document struct {
	Nodes        map[string]node `yaml:"nodes" noun:"node"`
	Keys         []string        `yaml:"keys"`
	Approvers    []string        `yaml:"approvers"`
	catalog.Spec `yaml:",inline"`
	Catalog      *string            `yaml:"catalog"`
	Secrets      *secrets           `yaml:"secrets"`
	Store        *Store             `yaml:"store"`
	Audit        *string            `yaml:"audit"`
	Shim         any                `yaml:"shim"` // a path, or a list of them
	MaxLifetime  *time.Duration     `yaml:"max_lifetime"`
	Serve        serve              `yaml:"serve"`
	Gateway      map[string]gateway `yaml:"gateway" noun:"gateway"`
}

// Locate returns the file that a --config flag names, or else the environment, or else the default.
func Locate(flag string) string { return cmp.Or(flag, os.Getenv(PathVariable), DefaultName) }

// Load reads a file and the files that it names. Its error lists every mistake, each with its line.
// It opens neither the store nor any node.
func Load(path string) (*Config, error) { return load(path, checker{}) }

// LoadForStore is [Load] for [Config.OpenStore]. The shim and the folders of the audit file and the secrets may be
// missing, as when a disk is not mounted, since that must not keep a stolen token alive.
func LoadForStore(path string) (*Config, error) { return load(path, checker{forStore: true}) }

func load(path string, k checker) (*Config, error) {
	data, err := strictyaml.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; write one with `capdock init`, or name one with --config or %s", err, PathVariable)
	}
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	var d document
	decoded := strictyaml.Decode(path, data, &d)
	k.dir = filepath.Dir(absolute)
	c := k.config(&d)
	c.Path = absolute
	c.Catalog, err = k.catalog(&d)
	decoded.Add(err)
	if len(k.Mistakes) > 0 {
		decoded.Add(k.Mistakes)
	}
	if err := decoded.Err(); err != nil {
		return nil, err
	}
	return c, nil
}
