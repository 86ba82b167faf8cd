package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/enforce/auditfile"
)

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
	cmd := parent("audit", "Search or verify the audit file")
	cmd.AddCommand(a.auditLogCommand(), verify)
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
