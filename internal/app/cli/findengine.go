package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	defaultSocket = "/var/run/docker.sock"
	defaultHost   = "unix://" + defaultSocket

	// socketWait bounds a connection to a local socket, which takes that long only if its queue is full.
	socketWait = time.Second
)

// A foundEngine is the engine that init writes into a config.
type foundEngine struct {
	Host   string `json:"host"`
	Source string `json:"source"` // how it was chosen

	tls   *tlsFiles
	notes []string
}

// tlsFiles are absolute paths. One is empty if there is no such file.
type tlsFiles struct{ ca, cert, key string }

// An engineFinder chooses the engine that the docker command would, or else a socket that answers.
type engineFinder struct {
	getenv func(string) string
	home   string // empty if the user has none
	root   string // comes before the system's own sockets
}

func (f engineFinder) find(flag string) (foundEngine, error) {
	if flag != "" {
		return f.fromAddress(flag, "--host")
	}
	if host := strings.TrimSpace(f.getenv("DOCKER_HOST")); host != "" {
		return f.fromAddress(host, "DOCKER_HOST")
	}
	name, source, err := f.activeContext()
	switch {
	case err != nil:
		return foundEngine{}, err
	case name != "" && name != "default":
		return f.fromContext(name, source)
	}
	return f.fromSockets(), nil
}

// configDir is the docker command's folder, or "" if it has none.
func (f engineFinder) configDir() string {
	return cmp.Or(f.getenv("DOCKER_CONFIG"), below(f.home, ".docker"))
}

// below joins a path to a folder, or returns "" if the folder is unknown.
func below(dir string, path ...string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.Join(path...))
}

func (f engineFinder) fromAddress(address, source string) (foundEngine, error) {
	verify := f.getenv("DOCKER_TLS_VERIFY") != ""
	secure := verify || f.getenv("DOCKER_TLS") != ""
	found := foundEngine{Host: completeAddress(address, secure), Source: source}
	if !secure || !strings.HasPrefix(found.Host, "tcp://") {
		return found, nil
	}
	dir := cmp.Or(f.getenv("DOCKER_CERT_PATH"), f.configDir())
	if err := found.useTLS(dir, verify); err != nil {
		return foundEngine{}, err
	}
	if verify && found.tls.ca == "" {
		return foundEngine{}, fmt.Errorf("DOCKER_TLS_VERIFY is set, and %q has no ca.pem; name the folder that has it in DOCKER_CERT_PATH", dir)
	}
	return found, nil
}

// completeAddress adds the scheme and the port that the docker command lets a TCP address leave out.
func completeAddress(address string, secure bool) string {
	if _, _, err := net.SplitHostPort(address); err == nil && !strings.Contains(address, "/") {
		address = "tcp://" + address
	}
	host, isTCP := strings.CutPrefix(strings.TrimSuffix(address, "/"), "tcp://")
	if _, _, err := net.SplitHostPort(host); !isTCP || err == nil {
		return address
	} else if secure {
		return "tcp://" + host + ":2376"
	}
	return "tcp://" + host + ":2375"
}

// useTLS takes whichever of Docker's three files are in dir.
func (e *foundEngine) useTLS(dir string, verify bool) error {
	e.tls = new(tlsFiles)
	for name, field := range map[string]*string{"ca.pem": &e.tls.ca, "cert.pem": &e.tls.cert, "key.pem": &e.tls.key} {
		_, err := os.Stat(below(dir, name))
		if err == nil {
			*field, err = filepath.Abs(below(dir, name))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if (e.tls.cert == "") != (e.tls.key == "") {
		return fmt.Errorf("%q has only one of cert.pem and key.pem; a client's certificate needs both", dir)
	}
	if !verify {
		e.notes = append(e.notes, "docker is set not to verify this engine's certificate, but capdock always does; "+
			"if it is refused, name its authority under the node's tls.ca")
	}
	return nil
}

// fromSockets prefers a socket that answers this user to one that only exists.
func (f engineFinder) fromSockets() foundEngine {
	runtimeDir := f.getenv("XDG_RUNTIME_DIR")
	if runtimeDir == "" { // as under su or cron
		runtimeDir = fmt.Sprint(f.root, "/run/user/", os.Getuid())
	}
	var silent []foundEngine
	for _, socket := range []struct{ path, source string }{
		{f.root + defaultSocket, "Docker's default socket"},
		{below(runtimeDir, "docker.sock"), "rootless Docker's socket"},
		{below(f.home, ".docker", "run", "docker.sock"), "Docker Desktop's socket"},
		{below(runtimeDir, "podman", "podman.sock"), "rootless Podman's socket"},
		{f.root + "/run/podman/podman.sock", "Podman's socket"},
	} {
		if info, err := os.Stat(socket.path); err != nil || info.Mode().Type() != fs.ModeSocket {
			continue
		}
		found := foundEngine{Host: "unix://" + socket.path, Source: socket.source}
		conn, err := net.DialTimeout("unix", socket.path, socketWait)
		if err == nil {
			_ = conn.Close()
			return found
		}
		found.notes = []string{fmt.Sprintf("the engine does not answer: %v", err)}
		silent = append(silent, found)
	}
	if len(silent) > 0 {
		return silent[0]
	}
	return foundEngine{Host: "unix://" + f.root + defaultSocket, Source: "Docker's default socket", notes: []string{
		"found no socket of Docker or Podman; start one (Podman: systemctl --user start podman.socket), and check the node's host in the config",
	}}
}
