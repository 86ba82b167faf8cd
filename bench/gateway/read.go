package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/capdock/capdock/bench/interleave"
)

const (
	containers, callers = 100, 16
	renames             = 100

	listPath = "/v1.41/containers/json?all=1"
	labelled = `{"Labels": {"team": "blue", "tier": "web", "routed": "true"}}`
)

var (
	errMissing = errors.New("the reply lacks a container")

	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// getter returns a function that gets a path, over connections that it keeps, and looks for a name in the reply.
func getter(w way) func(path, name string) error {
	client := &http.Client{Transport: &http.Transport{DialContext: w.Dial, MaxIdleConnsPerHost: callers}}
	return func(path, name string) error {
		response, err := client.Get("http://docker" + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		switch _, err := body.ReadFrom(response.Body); {
		case err != nil:
			return err
		case response.StatusCode != http.StatusOK:
			return fmt.Errorf("%s: %s: %.1000s", path, response.Status, body)
		case !bytes.Contains(body.Bytes(), []byte(`"/`+name+`"`)):
			return fmt.Errorf("%w: %s", errMissing, name)
		}
		return nil
	}
}

func (r *rig) inspectOn(w way) func() error {
	get := getter(w)
	return func() error { return get("/v1.41/containers/"+r.box+"/json", r.box) }
}

func (r *rig) listOn(w way) func() error {
	get := getter(w)
	return func() error { return get(listPath, r.box) }
}

func (r *rig) inspect() interleave.Comparison {
	const within2x = 0.5
	return interleave.Comparison{Name: inspectRow, Slice: 20 * time.Millisecond, Contenders: r.contenders(0, within2x, r.inspectOn)}
}

func (r *rig) lists(report *interleave.Report) error {
	var last string
	for range containers - 1 {
		var err error
		if last, err = r.site.Add(r.ctx, r.site.Docker.Create, r.prefix, labelled); err != nil {
			return err
		}
	}
	const within30Percent = 0.77
	err := report.Compare(
		interleave.Comparison{Name: listRow, Slice: 40 * time.Millisecond, Contenders: r.contenders(0, within30Percent, r.listOn)},
		interleave.Comparison{Name: listsRow, Slice: 300 * time.Millisecond, Weight: 3, Callers: callers, Contenders: r.contenders(0, 2, r.listOn)},
	)
	if err != nil || !report.Wants(listsRow) {
		return err
	}
	stale, err := r.countStale(last)
	if err == nil {
		fmt.Fprintf(report.Out, "  %d of %d lists missed a rename just before them; %s\n", stale, renames, report.Judge(listsRow, "never stale", stale == 0))
	}
	return err
}

// countStale renames a container on the engine and then lists, while other callers keep lists in flight.
func (r *rig) countStale(name string) (stale int, err error) {
	ctx, stop := context.WithCancel(r.ctx)
	var others sync.WaitGroup
	faults := make([]error, callers)
	for i := range faults {
		others.Go(func() {
			for list := r.listOn(r.gateway); ctx.Err() == nil && faults[i] == nil; {
				faults[i] = list()
			}
		})
	}
	get := getter(r.gateway)
	for i := 0; i < renames && err == nil; i++ {
		next := fmt.Sprint(r.prefix, "-renamed-", i)
		if err = r.raw.Call(ctx, http.MethodPost, "/containers/"+name+"/rename?name="+next, "", nil); err == nil {
			name, err = next, get(listPath, next)
		}
		if errors.Is(err, errMissing) {
			stale, err = stale+1, nil
		}
	}
	stop()
	others.Wait()
	return stale, errors.Join(append(faults, err)...)
}

// mixedClient returns a client of the gateway, which takes turns at exec, inspect and list.
func (r *rig) mixedClient() (call func() error, err error) {
	calls := []func() error{r.execFromGo(r.gateway), r.inspectOn(r.gateway), r.listOn(r.gateway)}
	turn := rand.N(len(calls))
	return func() error {
		turn++
		return calls[turn%len(calls)]()
	}, nil
}
