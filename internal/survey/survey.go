// Package survey is how a fleet tells its operator about its nodes. It takes no token, so a report
// holds facts of the daemon and nothing of any container.
package survey

import "context"

// A Func reaches one node of a fleet. A *primitives.Fleet holds one, which inner.Of takes out.
type Func func(ctx context.Context, node string) (Report, error)

// A Report says what a node is, and what of the fleet's settings will not work there.
type Report struct {
	Engine     string   `json:"engine"` // Docker or Podman
	Version    string   `json:"version"`
	APIVersion string   `json:"api_version"`
	Arch       string   `json:"arch"`
	Rootless   bool     `json:"rootless"`
	Runtimes   []string `json:"runtimes,omitempty"`

	// Problems can be mended on the node or in the config. Notes hold for every engine of this kind.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}
