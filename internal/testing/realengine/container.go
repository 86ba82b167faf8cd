package realengine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// pollInterval is how often a wait asks the engine again.
const pollInterval = 10 * time.Millisecond

// A Container is one that the caller made.
type Container struct {
	ID, Name string
}

// UniqueName returns prefix, a hyphen and a random ending.
func UniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// Create makes a container with exactly this name from the JSON body of a create request, which
// may be empty. The image defaults to [Engine.ProbeImage] and the network to none.
func (e *Engine) Create(ctx context.Context, name, config string) (Container, error) {
	body := map[string]any{}
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(config, "{}")))
	decoder.UseNumber()
	if err := decoder.Decode(&body); err != nil {
		return Container{}, fmt.Errorf("create JSON: %w", err)
	}
	if body["Image"] == nil {
		image, err := e.ProbeImage(ctx)
		if err != nil {
			return Container{}, err
		}
		body["Image"] = image
	}
	if body["HostConfig"] == nil {
		body["HostConfig"] = map[string]any{}
	}
	if host, ok := body["HostConfig"].(map[string]any); ok && host["NetworkMode"] == nil {
		host["NetworkMode"] = "none"
	}
	text, err := json.Marshal(body)
	if err != nil {
		return Container{}, err
	}
	c := Container{Name: name}
	err = e.Call(ctx, http.MethodPost, "/containers/create?name="+url.QueryEscape(name), string(text), &c)
	return c, err
}

// Run is [Engine.Create] and a start. It leaves no container behind when it fails.
func (e *Engine) Run(ctx context.Context, name, config string) (Container, error) {
	c, err := e.Create(ctx, name, config)
	if err != nil {
		return Container{}, err
	}
	if err := e.Call(ctx, http.MethodPost, containerPath(c.ID)+"/start", "", nil); err != nil {
		return Container{}, errors.Join(err, e.Remove(context.WithoutCancel(ctx), c.ID))
	}
	return c, nil
}

// Remove removes a container by force, with its anonymous volumes, and returns once it is gone.
// Pass a full ID: Docker takes a name that is gone for an ID prefix.
func (e *Engine) Remove(ctx context.Context, id string) error {
	for {
		err := e.Call(ctx, http.MethodDelete, containerPath(id)+"?force=1&v=1", "", nil)
		if IsNotFound(err) {
			return nil
		}
		if !hasStatus(err, http.StatusConflict) {
			return err
		}
		time.Sleep(pollInterval)
	}
}

// Gone is the state of a container that does not exist.
const Gone = "gone"

// State returns Docker's word for a container's state, such as "running" or "exited", or [Gone].
func (e *Engine) State(ctx context.Context, id string) (string, error) {
	var reply struct{ State struct{ Status string } }
	err := e.Call(ctx, http.MethodGet, containerPath(id)+"/json", "", &reply)
	if IsNotFound(err) {
		return Gone, nil
	}
	return reply.State.Status, err
}

// An Event is one entry of the engine's event stream.
type Event struct {
	Action string // such as "die", or "exec_start: /probe true"
	Actor  struct {
		ID         string
		Attributes map[string]string
	}
}

// Events returns a container's events so far. The engine remembers its last 256, of all containers.
func (e *Engine) Events(ctx context.Context, id string) ([]Event, error) {
	now := time.Now()
	query := url.Values{
		"since":   {"1"},
		"until":   {fmt.Sprintf("%d.%09d", now.Unix(), now.Nanosecond())},
		"filters": {fmt.Sprintf(`{"container":[%q]}`, id)},
	}
	reply, err := e.Open(ctx, http.MethodGet, "/events?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	var events []Event
	for decoder := json.NewDecoder(reply); decoder.More(); {
		var event Event
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

func containerPath(id string) string { return "/containers/" + url.PathEscape(id) }
