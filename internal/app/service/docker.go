package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/moby/moby/api/types/common"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/dockerapi"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
)

// exitCodeGrace is how long a shutdown goes on listening after an exec has ended. Its client comes back for the exit code.
const exitCodeGrace = 500 * time.Millisecond

// docker is what the requests for Docker's API share, on every socket and on the HTTP listener.
type docker struct {
	gateway.Server
	open     atomic.Int64
	lastExec atomic.Pointer[time.Time] // when it ended
}

// unanswered counts the requests that are open, and one more if a client is about to ask for an exit code.
func (d *docker) unanswered() int {
	count := int(d.open.Load())
	if last := d.lastExec.Load(); last != nil && time.Since(*last) < exitCodeGrace {
		count++
	}
	return count
}

var apiPrefix = regexp.MustCompile(`^/v\d+\.\d+/`)

// isForDocker picks the gateway's requests from those that reach the HTTP listener.
func isForDocker(r *http.Request) bool {
	if r.URL.Path == "/mcp" {
		return false
	}
	if apiPrefix.MatchString(r.URL.Path) {
		return true
	}
	_, known := dockerapi.Find(r)
	return known
}

// changes reports whether a request is a call that counts against serve.max_operations, and that a shutdown waits
// for. The others read or watch, and may last for ever.
func changes(r *http.Request, route dockerapi.Route) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && route != dockerapi.Wait && route != dockerapi.Attach
}

// A dockerRequest is one request for Docker's API.
type dockerRequest struct {
	*Service
	r     *http.Request
	entry *entry // nil on the HTTP listener

	admission
	failure error // the last that the client was told of
}

// serveDocker answers a request that came to an entry's socket, or with no entry, to the HTTP listener.
func (s *Service) serveDocker(raw http.ResponseWriter, r *http.Request, e *entry) {
	s.docker.open.Add(1)
	defer s.docker.open.Add(-1)
	w := newDeadlineWriter(raw)
	defer w.end()
	endpoint, _ := dockerapi.Find(r)
	route := endpoint.Route
	if route == dockerapi.Ping || route == dockerapi.PingHead {
		s.docker.Serve(w, r, gateway.Caller{})
		return
	}

	ctx, cancel := context.WithCancelCause(enforce.WithOrigin(r.Context(), enforce.Origin{Via: enforce.ViaGateway, Peer: enforce.OriginOf(r.Context()).Peer}))
	defer cancel(nil)
	d := &dockerRequest{Service: s, r: r.WithContext(ctx), entry: e}
	d.r.Body = w.watchBody(r.Body, route == dockerapi.ArchivePut)
	if route != dockerapi.ExecInspect { // which only reads an exit code, and is still wanted at the very end
		defer d.endWithServer(w, cancel)()
	}
	release, err := d.admit(changes(r, route))
	if err != nil {
		s.refuseDocker(w, s.dockerRefusal(err, e))
		return
	}
	defer release()
	w.watchRevocation(d.verify, cancel)
	if route == dockerapi.ExecStart {
		defer func() { s.docker.lastExec.Store(new(time.Now())) }()
	}

	answered := false // it stays so if the gateway breaks the connection
	defer func(began time.Time) {
		if !answered {
			d.failure = cmp.Or(context.Cause(ctx), http.ErrAbortHandler)
		}
		s.CountCall(cmp.Or(string(route), "unknown route"), replyOf(d.failure), time.Since(began))
	}(time.Now())
	s.docker.Serve(w, d.r, gateway.Caller{
		Client: &d.client, Name: d.name, Share: string(d.group),
		Options: gateway.Options{ShowEnv: d.showEnv, Approve: d.approve, Explain: d.explain},
	})
	answered = true
}

// endWithServer cancels the request, and stops waiting for its client, once the service closes or its entry is gone.
func (d *dockerRequest) endWithServer(w *deadlineWriter, cancel context.CancelCauseFunc) (stop func() bool) {
	life := d.closed
	if d.entry != nil {
		life = d.entry.life
	}
	return context.AfterFunc(life, func() {
		if d.closed.Err() != nil {
			cancel(primitives.ErrClosed)
		} else {
			cancel(errEntryGone)
		}
		w.hurry()
	})
}

// verify checks the token that the request goes by at this moment.
func (d *dockerRequest) verify() (err error) {
	token, snapshot := d.token, d.Current()
	if d.entry != nil {
		if token, err = d.sourceOf(d.entry, snapshot)(d.closed); err != nil {
			return err
		}
	}
	_, err = inner.Of(snapshot.Enforcer).Identify(d.closed, token)
	return err
}

func replyOf(err error) calls.Reply {
	if err == nil {
		return calls.Reply{Status: calls.Done}
	}
	return calls.Classify(err)
}

// approve queues a call for approval, and makes it again under the config that is in force by then.
func (d *dockerRequest) approve(ctx context.Context, denial *enforce.Denial, again func([]enforce.Approval) error) error {
	waiter := &run{Service: d.Service, Job: Job{Caller: d.caller, Progress: func(string) {}}}
	reply := waiter.awaitApproval(ctx, calls.Classify(denial), func(approvals []enforce.Approval) calls.Reply {
		if err := d.refresh(); err != nil {
			return calls.Classify(err)
		}
		return replyOf(again(approvals))
	})
	if reply.Error == nil {
		return nil
	}
	return reply.Error
}

// explain keeps the server's own faults, and where its engines are, from the client.
func (d *dockerRequest) explain(err error) error {
	d.failure = err
	message, mark := d.conceal(err.Error()), primitives.ErrUnreachable.Error()
	if before, _, found := strings.Cut(message, mark+": "); found {
		message = before + mark + d.withhold(message)
	}
	return errors.New(Brief(message))
}

// dockerRefusal is refusalOf in the statuses that Docker's clients understand.
func (s *Service) dockerRefusal(err error, e *entry) *Refusal {
	refusal := s.refusalOf(err)
	switch _, invalid := errors.AsType[*calls.InputError](err); {
	case invalid:
		refusal.Status, refusal.Reason = http.StatusBadRequest, ReasonMalformed
	case errors.Is(err, errDraining), errors.Is(err, primitives.ErrClosed):
		refusal.Status, refusal.Reason = http.StatusServiceUnavailable, ReasonLoad
	case refusal.Status == http.StatusUnauthorized && (e != nil || refusal.Problem.Code == string(enforce.CodeNode)):
		refusal.Status = http.StatusForbidden // no credential of the client's is at fault
	}
	return refusal
}

func (s *Service) refuseDocker(w http.ResponseWriter, refusal *Refusal) {
	body, _ := json.Marshal(common.ErrorResponse{Message: "capdock: " + strings.ToValidUTF8(refusal.Problem.Message, "")}) // it is valid text
	s.Refuse(w, refusal, body)
}
