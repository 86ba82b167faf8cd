package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce/auditfile"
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
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate [FILE]", Short: "Check the config, and the keys, catalog and shim that it names", Args: between(0, 1),
		Long: "Check the config, and the keys, catalog and shim that it names. It writes nothing, and connects to nothing.",
		RunE: func(_ *cobra.Command, args []string) error {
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
			for name, node := range c.Nodes {
				s.Nodes[name] = node.Host
			}
			if s.Shim, err = checkShim(c.Shim); err != nil {
				return err
			}
			a.report(s, func() { a.showSummary(s) })
			return nil
		},
	}
}

func (a *app) showSummary(s summary) {
	t := a.table()
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		t.field("node", name+" at "+s.Nodes[name])
	}
	t.field("keys", s.Keys)
	t.field("approvers", s.Approvers)
	t.field("store", s.Store)
	t.field("audit", s.Audit)
	t.field("shim", s.Shim)
	t.field("commands", strings.Join(s.Commands, ", "))
	t.field("profiles", strings.Join(s.Profiles, ", "))
	t.field("roots", strings.Join(s.Roots, ", "))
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

// checkShim describes the shim at a path, unless that is empty.
func checkShim(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	binary, err := shim.OpenBinary(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	defer binary.Close()
	return path + " (" + binary.Arch + ")", nil
}

func (a *app) auditCommand() *cobra.Command {
	var heads []string
	verify := &cobra.Command{
		Use: "verify [FILE]", Short: "Check that no line of the audit file was changed, added, removed or moved", Args: between(0, 1),
		Long: "Check the audit file's chain of hashes. FILE is by default the config's.\n\n" +
			"Keep the head that it prints where the file's writers cannot reach, and give it to a later check:\n" +
			"only that shows a file that was cut short or rewritten.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				c, err := a.loadConfig()
				if err != nil {
					return err
				}
				if args = []string{c.Audit}; c.Audit == "" {
					return misuse(cmd, "the config names no audit file")
				}
			}
			var kept []auditfile.Hash
			for _, head := range heads {
				kept = append(kept, auditfile.Hash(head))
			}
			found, err := interruptibly(cmd.Context(), func() (auditfile.Summary, error) { return verifyAudit(args[0], kept) })
			if err != nil {
				return failedAs("unverified", err)
			}
			a.report(found, func() {
				a.stdout.printf("%d records, chain intact, head %s\n", found.Records, found.Head)
				for _, line := range found.Torn {
					a.stdout.printf("line %d was cut short by a crash or a full disk, and holds no record\n", line)
				}
			})
			return nil
		},
	}
	verify.Flags().StringArrayVar(&heads, "head", nil, "a `hash` from an earlier check, which must still be in the chain")
	cmd := parent("audit", "Verify the audit file")
	cmd.AddCommand(verify)
	return cmd
}

func verifyAudit(path string, kept []auditfile.Hash) (auditfile.Summary, error) {
	file, err := os.Open(path)
	if err != nil {
		return auditfile.Summary{}, err
	}
	defer file.Close()
	found, err := auditfile.Verify(file, kept...)
	if broken, ok := errors.AsType[*auditfile.LineError](err); ok {
		return found, fmt.Errorf("%s:%d: %s", path, broken.Line, broken.Reason)
	} else if err != nil {
		return found, fmt.Errorf("%s: %w", path, err)
	}
	return found, nil
}
