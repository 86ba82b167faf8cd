package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
)

// The actions of events that name no container.
const (
	Connected   = "connected"   // the first event
	Reconnected = "reconnected" // marks where some may be missing
)

const longestReconnectPause = 2 * time.Second

// lifecycle lists the actions that are passed on. The others include exec, whose events hold argv.
var lifecycle = []string{"create", "start", "restart", "stop", "kill", "die", "oom", "pause", "unpause", "rename", "destroy", "health_status"}

// ownAttributes are what daemons are known to mix in with the labels of an event. A newer one may add
// more, so an event's labels stand in only for those of a container that was never inspected.
var ownAttributes = []string{"name", "image", "exitCode", "execDuration", "signal", "oldName", "restarting"}

// An Event is a change in the life of a container.
type Event struct {
	Time      time.Time
	Action    string
	Container Container // its ID, name, image and labels; its exit code or health if the event tells it
}

// Events calls handle with each event of the containers that have the labels, from since or else
// from now, until ctx ends or handle fails. Once it has connected, it reconnects by itself.
func (e *Engine) Events(ctx context.Context, since time.Time, labels map[string]string, handle func(Event) error) error {
	s := subscription{engine: e, since: since, handle: handle, labels: labels}
	for pause := pollInterval; ; pause = min(2*pause, longestReconnectPause) {
		began := time.Now()
		if err := s.follow(ctx); err != nil {
			return err
		}
		if time.Since(began) > longestReconnectPause {
			pause = pollInterval
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// EventsUntil is [Engine.Events] up to a time. It does not reconnect, and returns nil only once the daemon has given them all.
func (e *Engine) EventsUntil(ctx context.Context, since, until time.Time, labels map[string]string, handle func(Event) error) error {
	// clockSlack is how far the daemon's clock may run ahead of ours.
	const clockSlack = 2 * time.Second
	// podmanReplay is ample for reading its file of events, which it keeps under 1 MB.
	const podmanReplay = 2 * time.Second
	if err := e.Ping(ctx); err != nil { // which tells what kind of daemon it is
		return err
	}
	s := subscription{engine: e, since: since, until: until, labels: labels}
	s.handle = func(event Event) error {
		if event.Action != Connected && event.Time.After(until) {
			return nil
		}
		return handle(event)
	}
	// Podman ends the stream at that time, even if it has yet to read its past events.
	if soonest := time.Now().Add(podmanReplay); e.onPodman() && until.Before(soonest) {
		s.until = soonest
	}
	if err := cmp.Or(s.follow(ctx), context.Cause(ctx)); err != nil {
		return err
	}
	if !errors.Is(s.end, io.EOF) || time.Until(until) > clockSlack {
		return errors.New("the daemon ended its events early, so some may be missing")
	}
	return nil
}

type subscription struct {
	engine       *Engine
	labels       map[string]string
	handle       func(Event) error
	since, until time.Time
	end          error // of the last connection
	connected    bool  // ever
}

// follow reads one connection. It returns nil if another should be tried.
func (s *subscription) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var stream client.EventsResult
	x, err := s.engine.stream(ctx, cancel, func(ctx context.Context) error {
		filters := labelFilters(s.labels).Add("type", "container").Add("event", s.engine.dialect().eventNames()...)
		stream = s.engine.docker().Events(ctx, client.EventsListOptions{Since: timestamp(s.since), Until: timestamp(s.until), Filters: filters})
		if status := exchangeOf(ctx).status; status == 0 || status >= 400 {
			return <-stream.Err
		}
		return nil
	})
	if err != nil {
		if s.connected && (errors.Is(err, ErrUnreachable) || errors.Is(err, ErrUncertain)) {
			return nil
		}
		return err
	}
	defer hangUp(stream, func() { cancel(nil) })

	// The daemon replays by its own clock, so that is the one to resume from.
	now, err := http.ParseTime(x.header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if s.since.IsZero() {
		s.since = now
	}
	action := Connected
	if s.connected {
		action = Reconnected
	}
	s.connected = true
	if err := s.handle(Event{Time: now, Action: action}); err != nil {
		return err
	}
	order := eventOrder{handle: s.handle, dead: map[string]bool{}}
	read := s.engine.dialect().eventReader(s.labels)
	for message, err := range messages(stream, &order.due, &s.end) {
		if errors.Is(err, errDue) {
			if err = order.flush(); err == nil {
				continue
			}
		}
		if err != nil {
			return err // another connection would begin with the same event
		}
		// The daemon stamps an event before it queues it, so times can step back a little.
		if next := time.Unix(0, message.TimeNano+1); next.After(s.since) {
			s.since = next
		}
		if event, ok := read(ctx, message); ok {
			s.engine.nameImage(&event.Container)
			if err := order.add(event); err != nil {
				return err
			}
		}
	}
	return order.flush()
}

// errDue is no end of a stream: it says that a timer has fired.
var errDue = errors.New("the time is up")

// messages yields a stream's messages until it ends. The only end that it reports is a message that
// cannot be decoded. It yields errDue whenever the timer that due points to fires. Any end is stored in end.
func messages(stream client.EventsResult, due *<-chan time.Time, end *error) iter.Seq2[events.Message, error] {
	return func(yield func(events.Message, error) bool) {
		for {
			select {
			case err := <-stream.Err:
				*end = err
				if err = markUndecodable(err); errors.Is(err, errUndecodable) {
					yield(events.Message{}, err)
				}
				return
			case <-*due:
				if !yield(events.Message{}, errDue) {
					return
				}
			case message := <-stream.Messages:
				if !yield(message, nil) {
					return
				}
			}
		}
	}
}

// hangUp returns once the client's goroutine has ended, which closes its channel of errors.
func hangUp(stream client.EventsResult, cancel context.CancelFunc) {
	cancel()
	for range stream.Err {
		continue
	}
}

func readEvent(message events.Message) (Event, bool) {
	action, detail, _ := strings.Cut(string(message.Action), ": ")
	if message.Type != events.ContainerEventType || !slices.Contains(lifecycle, action) {
		return Event{}, false
	}
	attributes := message.Actor.Attributes
	c := Container{ID: message.Actor.ID, Name: attributes["name"], Image: attributes["image"], Labels: known(maps.Clone(attributes))}
	for _, own := range ownAttributes {
		delete(c.Labels, own)
	}
	if action == "die" {
		c.ExitCode, _ = strconv.Atoi(attributes["exitCode"])
	}
	if detail == "healthy" || detail == "unhealthy" {
		c.Health = detail
	}
	return Event{Time: time.Unix(0, message.TimeNano).UTC(), Action: action, Container: c}, true
}
