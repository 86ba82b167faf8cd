// Package practice gives the examples something to practise on: the local Docker engine, a tiny image
// that needs no registry, and the shim.
//
// It does an operator's chores, so it calls the engine directly. A real service has its images and
// containers already, and needs none of this.
package practice

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// pingTimeout keeps a hung daemon from hanging a program that only asks whether there is one.
const pingTimeout = 10 * time.Second

var errNotFound = errors.New("not found")

// Docker is an engine on a unix socket.
type Docker struct {
	Socket string
}

// Find returns the engine at DOCKER_HOST if that is a unix socket, or else the one at the default socket.
func Find(ctx context.Context) (*Docker, error) {
	d := &Docker{Socket: "/var/run/docker.sock"}
	if socket, ok := strings.CutPrefix(os.Getenv("DOCKER_HOST"), "unix://"); ok {
		d.Socket = socket
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := d.Call(ctx, http.MethodGet, "/_ping", "", nil); err != nil {
		return nil, fmt.Errorf("no Docker engine answers at %s: %w", d.Host(), err)
	}
	return d, nil
}

// Host returns the engine's address, as a fleet takes it.
func (d *Docker) Host() string { return "unix://" + d.Socket }

// UniqueName returns prefix with a random ending.
func UniqueName(prefix string) string { return prefix + "-" + randomWord() }

func randomWord() string { return strings.ToLower(rand.Text()[:10]) }

// Run creates a container from the JSON of Docker's create request, starts it, and returns its ID.
func (d *Docker) Run(ctx context.Context, name, config string) (id string, err error) {
	var made struct{ ID string }
	if err := d.Call(ctx, http.MethodPost, "/containers/create?name="+url.QueryEscape(name), config, &made); err != nil {
		return "", err
	}
	if err := d.Call(ctx, http.MethodPost, "/containers/"+made.ID+"/start", "", nil); err != nil {
		return "", errors.Join(err, d.Remove(context.WithoutCancel(ctx), made.ID))
	}
	return made.ID, nil
}

// Remove removes the container with this full ID, running or not, unless it is gone already.
func (d *Docker) Remove(ctx context.Context, id string) error {
	if err := d.Call(ctx, http.MethodDelete, "/containers/"+id+"?force=1&v=1", "", nil); !errors.Is(err, errNotFound) {
		return err
	}
	return nil
}

// Call sends a request with a JSON body, which may be empty. It decodes the reply into out, unless that is nil.
func (d *Docker) Call(ctx context.Context, method, path, body string, out any) error {
	reply, err := d.send(ctx, method, path, "application/json", []byte(body))
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(reply, out)
}

func (d *Docker) send(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.Socket)
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = fmt.Errorf("%s %s: %w: %s", method, path, errNotFound, bytes.TrimSpace(reply))
	case response.StatusCode >= http.StatusBadRequest:
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(reply))
	}
	return reply, err
}
