package gateway

import (
	"cmp"
	"container/list"
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
)

const (
	// execLife is how long an exec is kept before its start and after its end. Docker keeps one as long.
	execLife = 5 * time.Minute

	// maxUnstartedExecs bounds the arguments that one share holds. Clients start an exec as soon as they have created it.
	maxUnstartedExecs = 256

	// maxEndedExecs bounds the exit codes that one share holds. Past it the oldest is forgotten.
	maxEndedExecs = 4096
)

// A plan is what an exec will run. It is dropped at the start, since it may hold secrets.
type plan struct {
	primitives.Selection
	approvals             []enforce.Approval
	stdin, stdout, stderr bool
	approveInput          bool // the approval must cover the input, so it is asked for at the start
}

// An exec is what Docker's clients create, start once, and then ask for its exit code.
type exec struct {
	caller string
	share  *share
	place  *list.Element // in its share's ended
	expiry *time.Timer

	plan  *plan // nil once it has started
	state container.ExecInspectResponse
}

// A share counts the execs of the callers who have one limit.
type share struct {
	name           string
	all, unstarted int
	ended          list.List // of *exec, the oldest first
}

// execs holds a server's execs.
type execs struct {
	mu     sync.Mutex
	byID   map[string]*exec
	shares map[string]*share
}

func (s *execs) add(caller *Caller, p *plan) (id string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID, s.shares = map[string]*exec{}, map[string]*share{}
	}
	name := cmp.Or(caller.Share, caller.Name)
	if s.shares[name] == nil {
		s.shares[name] = &share{name: name}
	}
	e := &exec{caller: caller.Name, share: s.shares[name], plan: p}
	if e.share.unstarted >= maxUnstartedExecs {
		return "", refusef(http.StatusTooManyRequests, "%d execs are waiting to be started; start them, or wait %v", maxUnstartedExecs, execLife)
	}
	var random [32]byte
	rand.Read(random[:])
	e.state = container.ExecInspectResponse{
		ID: hex.EncodeToString(random[:]), ContainerID: p.Container.ID, ProcessConfig: &container.ExecProcessConfig{},
		OpenStdin: p.stdin, OpenStdout: p.stdout, OpenStderr: p.stderr,
		ExitCode: new(exitNotStarted), // some clients miss that their start was refused, and take no code for 0
	}
	e.share.all++
	e.share.unstarted++
	s.byID[e.state.ID] = e
	e.expiry = time.AfterFunc(execLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !e.state.Running && s.byID[e.state.ID] == e {
			s.forget(e)
		}
	})
	return e.state.ID, nil
}

func (s *execs) forget(e *exec) {
	e.expiry.Stop()
	delete(s.byID, e.state.ID)
	if e.plan != nil {
		e.share.unstarted--
	} else {
		e.share.ended.Remove(e.place)
	}
	if e.share.all--; e.share.all == 0 {
		delete(s.shares, e.share.name)
	}
}

func (s *execs) find(caller *Caller, id string) (*exec, error) {
	if e := s.byID[id]; e != nil && e.caller == caller.Name {
		return e, nil
	}
	return nil, refusef(http.StatusNotFound, "No such exec instance: %.64s", id)
}

func (s *execs) inspect(caller *Caller, id string) (container.ExecInspectResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.find(caller, id)
	if err != nil {
		return container.ExecInspectResponse{}, err
	}
	return e.state, nil
}

// start gives out an exec's plan, once. The caller then calls end, once, before it ends the output.
func (s *execs) start(caller *Caller, id string) (p *plan, end func(exitCode int), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.find(caller, id)
	if err != nil {
		return nil, nil, err
	}
	if e.plan == nil {
		return nil, nil, refusef(http.StatusConflict, "exec %s has been started already; create another", id)
	}
	p, e.plan, e.state.Running, e.state.ExitCode = e.plan, nil, true, nil
	e.share.unstarted--
	return p, func(exitCode int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		e.state.Running, e.state.ExitCode, e.place = false, &exitCode, e.share.ended.PushBack(e)
		e.expiry.Reset(execLife)
		if ended := &e.share.ended; ended.Len() > maxEndedExecs {
			s.forget(ended.Front().Value.(*exec))
		}
	}, nil
}
