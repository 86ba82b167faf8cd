package cli

import (
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	_ "embed" // the config that init writes
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
)

const installShim = "CGO_ENABLED=0 go install -ldflags=-s github.com/capdock/capdock/cmd/capdock-shim@latest"

//go:embed starter.yaml
var starterConfig string

//go:embed starter_catalog.yaml
var starterCatalog string

// An initPlan is what init writes besides its keys and the head of the config.
type initPlan struct {
	catalog    string
	files      []newFile
	next, note string // what to tell the user
}

func samplePlan() initPlan {
	return initPlan{catalog: starterCatalog, next: "To run the sample command in a container, from the config's folder:\n" +
		"  export " + tokenVariable + "=$(capdock mint --key issuer.key --container NAME --verb exec --command hello --ttl 10m)\n" +
		"  capdock exec NAME hello\n"}
}

type newFile struct {
	path string
	data []byte
	mode fs.FileMode
}

// createAll writes all of the files or none, and overwrites nothing.
func createAll(files ...newFile) error {
	for i, file := range files {
		err := file.create()
		if err == nil {
			continue
		}
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%s exists already and is never overwritten, so nothing was written; move it away, or choose another place", file.path)
		}
		for _, made := range files[:i] {
			err = errors.Join(err, os.Remove(made.path))
		}
		return failed(err)
	}
	return nil
}

func (f newFile) create() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if err != nil {
		return err
	}
	_, err = file.Write(f.data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(f.path))
	}
	return nil
}

// newKey returns the files of a new key pair, and its thumbprint.
func newKey(path string) (files []newFile, thumbprint string, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(private)
	publicDER, publicErr := x509.MarshalPKIXPublicKey(public)
	thumbprint, err = capability.Thumbprint(public)
	return []newFile{
		{path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}), 0o600},
		{path + ".pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}), 0o644},
	}, thumbprint, errors.Join(privateErr, publicErr, err)
}

func (a *app) keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "keygen FILE", Short: "Write a new private key to FILE, and its public key to FILE.pub", Args: between(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if path == "" || path == stdinName {
				return misuse(cmd, "a key is written only to a file")
			}
			files, thumbprint, err := newKey(path)
			if err == nil {
				err = createAll(files...)
			}
			if err != nil {
				return err
			}
			a.reportf(map[string]string{"private": path, "public": path + ".pub", "thumbprint": thumbprint},
				"wrote %s and %[1]s.pub, thumbprint %s\n", cell(path), thumbprint)
			return nil
		},
	}
}

func (a *app) initCommand() *cobra.Command {
	var host, node string
	var box sandbox
	cmd := &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a working config, with an issuer's and an approver's keys", Args: between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := config.Locate(a.configPath)
			if len(args) > 0 && a.configPath != "" {
				return misuse(cmd, "give a folder or --config, and not both")
			} else if len(args) > 0 {
				path = filepath.Join(args[0], config.DefaultName)
			}
			if node != "" && !names.Valid(node) {
				return misuse(cmd, "a node's name has "+names.Rule)
			}
			if err := box.checkFlags(cmd); err != nil {
				return err
			}
			found, node, err := chooseEngine(host, node)
			if err != nil {
				return err
			}
			plan := samplePlan()
			if box.Language != "" {
				if plan, err = box.plan(filepath.Dir(path), node, found); err != nil {
					return err
				}
			}
			return a.initialize(path, found, node, plan)
		},
	}
	cmd.Flags().StringVar(&host, "host", "", "the engine's `address`; by default $DOCKER_HOST, the docker context, or a local socket")
	cmd.Flags().StringVar(&node, "node", "", "the `name` that tokens give the engine; by default that of its host")
	box.register(cmd)
	return cmd
}

// chooseEngine finds the engine for a new config, and names its node, unless flags have done so.
func chooseEngine(host, node string) (foundEngine, string, error) {
	home, _ := os.UserHomeDir() // without one, there is no docker context to follow
	found, err := engineFinder{getenv: os.Getenv, home: home}.find(host)
	if err != nil {
		return found, "", fmt.Errorf("choosing the engine: %w; or give its address with --host", err)
	}
	machine, _ := os.Hostname() // without one, the node gets a random name
	return found, cmp.Or(node, nodeName(found.Host, machine)), nil
}

// starter returns the head of the config that init writes.
func starter(node string, found foundEngine) ([]byte, error) {
	address, err := nodeAddress(found)
	return fmt.Appendf(nil, starterConfig, strconv.Quote(node), address), err
}

// nodeAddress checks an engine's address, and returns it as it follows "host:" in a config.
func nodeAddress(found foundEngine) (string, error) {
	address, endpoint := strconv.Quote(found.Host), primitives.Node{Host: found.Host}
	if files := found.tls; files != nil {
		var keys []string
		for _, file := range [][2]string{{"ca", files.ca}, {"cert", files.cert}, {"key", files.key}} {
			if file[1] != "" {
				keys = append(keys, file[0]+": "+strconv.Quote(file[1]))
			}
		}
		address, endpoint.TLS = address+"\n    tls: {"+strings.Join(keys, ", ")+"}", new(tls.Config)
	}
	if err := endpoint.Validate(); err != nil {
		return "", fmt.Errorf("the engine's address, from %s: %w; give another with --host, or for TLS set DOCKER_TLS_VERIFY and DOCKER_CERT_PATH",
			found.Source, err)
	}
	return address, nil
}

func (a *app) initialize(path string, found foundEngine, node string, plan initPlan) error {
	text, err := starter(node, found)
	if err != nil {
		return err
	}
	text = append(text, "\n"+plan.catalog...)
	dir, warning := filepath.Dir(path), ""
	if shim, err := checkShim(config.ShimBeside()); err != nil {
		text = append(text, "\nshim: none # remove this line once "+config.ShimName+" is rebuilt\n"...)
		warning = fmt.Sprintf("%v\nThe config says `shim: none`; remove that line once the shim is rebuilt.", err)
	} else if shim == "" {
		warning = "there is no " + config.ShimName + " beside capdock."
	}
	files := append([]newFile{{path, text, 0o644}}, plan.files...)
	for _, name := range []string{"issuer.key", "approver.key"} {
		pair, _, err := newKey(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		files = append(files, pair...)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return failed(err)
	}
	if err := createAll(files...); err != nil {
		return err
	}
	var written []string
	for _, file := range files {
		written = append(written, file.path)
	}
	a.report(struct {
		Wrote  []string    `json:"wrote"`
		Node   string      `json:"node"`
		Engine foundEngine `json:"engine"`
	}{written, node, found}, func() {
		for _, path := range written {
			a.stdout.printf("wrote %s\n", cell(path))
		}
		a.stdout.printf("the node %s is %s, from %s\n", node, cell(found.Host), cell(found.Source))
		a.stdout.printf("\n%s", plan.next)
	})
	for _, note := range found.notes {
		a.notef("%s", note)
	}
	if plan.note != "" {
		a.notef("%s", plan.note)
	}
	if warning != "" {
		a.notef("%s\nWithout it commands cannot be killed, and file calls and egress fail. On Linux, install it with:\n  %s", warning, installShim)
	}
	return nil
}
