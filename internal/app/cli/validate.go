package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
	shim "github.com/capdock/capdock/internal/shim/client"
)

// A summary says how a config was understood.
type summary struct {
	Nodes     map[string]string `json:"nodes"`
	Keys      int               `json:"keys"`
	Approvers int               `json:"approvers"`
	Store     string            `json:"store"`
	Audit     string            `json:"audit,omitzero"`
	Shim      string            `json:"shim,omitzero"`
	Commands  []string          `json:"commands"`
	Profiles  []string          `json:"profiles"`
	Roots     []string          `json:"roots"`

	Gateways map[string]gatewaySummary    `json:"gateways,omitzero"`
	Engines  map[string]config.NodeReport `json:"engines,omitzero"` // by node
}

func (a *app) validateCommand() *cobra.Command {
	var offline, strict bool
	cmd := &cobra.Command{
		Use: "validate [FILE]", Short: "Check the config, and say what each node is and what will not work there", Args: between(0, 1),
		Long: "Check the config, and the keys, catalog and shim that it names. Then reach each node, and say what it is and\n" +
			"what will not work there. It changes nothing. Without --strict, the exit code tells only of the config.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if offline && strict {
				return misuse(cmd, "give --offline or --strict, and not both")
			}
			if len(args) > 0 {
				a.configPath = args[0]
			}
			c, err := a.loadConfig()
			if err != nil {
				return err
			}
			s := summary{
				Nodes: map[string]string{}, Keys: len(c.Keys), Approvers: len(c.Approvers), Store: c.Store.String(), Audit: c.Audit,
				Commands: entryNames(declared(c, capability.Exec)), Profiles: entryNames(declared(c, capability.Create)), Roots: entryNames(declared(c, capability.FileRead)),
			}
			s.Gateways = summarizeGateways(cmd.Context(), c)
			for name, node := range c.Nodes {
				s.Nodes[name] = node.Host
			}
			if s.Shim, err = checkShim(c.Shims); err != nil {
				return err
			}
			if !offline {
				if s.Engines, err = c.Survey(cmd.Context()); err != nil {
					return err
				}
			}
			a.report(s, func() { a.showSummary(s) })
			return a.warnOfNodes(s.Engines, strict)
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "reach no node")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail if a node is unreachable, or something will not work there")
	return cmd
}

// warnOfNodes names the nodes that are unreachable or have problems, in an error if strict.
func (a *app) warnOfNodes(reports map[string]config.NodeReport, strict bool) error {
	troubled := slices.DeleteFunc(slices.Sorted(maps.Keys(reports)), func(name string) bool {
		return reports[name].Report != nil && len(reports[name].Problems) == 0
	})
	if len(troubled) == 0 {
		return nil
	}
	err := fmt.Errorf("not everything will work on %s", strings.Join(troubled, ", "))
	if strict {
		return &exitError{Reply: calls.Classify(err), printed: true}
	}
	a.notef("%v", err)
	return nil
}

func (t table) nodeReport(r config.NodeReport) {
	t.field("  unreachable", r.Unreachable)
	if r.Report == nil {
		return
	}
	what := fmt.Sprintf("%s %s, API %s, %s", r.Engine, r.Version, r.APIVersion, r.Arch)
	if r.Rootless {
		what += ", rootless"
	}
	t.field("  engine", what)
	t.field("  runtimes", strings.Join(r.Runtimes, ", "))
	for _, problem := range r.Problems {
		t.field("  problem", problem)
	}
	for _, note := range r.Notes {
		t.field("  note", note)
	}
}

func (a *app) showSummary(s summary) {
	t := a.table()
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		t.field("node", name+" at "+s.Nodes[name])
		t.nodeReport(s.Engines[name])
	}
	t.field("keys", s.Keys)
	t.field("approvers", s.Approvers)
	t.field("store", s.Store)
	t.field("audit", s.Audit)
	t.field("shim", s.Shim)
	t.field("commands", strings.Join(s.Commands, ", "))
	t.field("profiles", strings.Join(s.Profiles, ", "))
	t.field("roots", strings.Join(s.Roots, ", "))
	t.gateways(s.Gateways)
	t.end()
	a.stdout.printf("the config is valid\n")
}

func entryNames(entries []bound.Entry) []string {
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	return names
}

// checkShim describes the shim, given the path of each of its builds.
func checkShim(paths []string) (string, error) {
	binaries, err := shim.OpenBinaries(paths)
	if err != nil {
		return "", err
	}
	defer binaries.Close()
	var described []string
	for i, binary := range binaries {
		described = append(described, paths[i]+" ("+binary.Arch+")")
	}
	return strings.Join(described, ", "), nil
}
