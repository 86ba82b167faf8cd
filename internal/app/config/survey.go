package config

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/survey"
	"github.com/capdock/capdock/primitives"
)

// surveyWait leaves time for ssh to connect, and keeps a dead node from holding up a script for long.
const surveyWait = 15 * time.Second

// A NodeReport is a node's report, or else why there is none.
type NodeReport struct {
	*survey.Report
	Unreachable string `json:"unreachable,omitzero"`
}

// Survey reaches all nodes at once. It opens neither the store nor the audit file.
func (c *Config) Survey(ctx context.Context) (map[string]NodeReport, error) {
	enforcer, err := enforce.New(enforce.Config{Keys: NewIssuer().trusted(c)})
	if err != nil {
		return nil, err
	}
	fleet, err := primitives.New(primitives.Config{Enforcer: enforcer, Nodes: c.Nodes, Catalog: c.Catalog, Shims: c.Shims})
	if err != nil {
		return nil, err
	}
	defer fleet.Close()
	limited, cancel := context.WithTimeoutCause(ctx, surveyWait, fmt.Errorf("no answer in %v", surveyWait))
	defer cancel()

	reports := map[string]NodeReport{}
	var mu sync.Mutex
	var nodes sync.WaitGroup
	for name := range c.Nodes {
		nodes.Go(func() {
			report, err := inner.Of(fleet)(limited, name)
			mu.Lock()
			defer mu.Unlock()
			if reports[name] = (NodeReport{Report: &report}); err != nil {
				reports[name] = NodeReport{Unreachable: err.Error()}
			}
		})
	}
	nodes.Wait()
	return reports, ctx.Err()
}
