package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/auditlog"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/internal/strictyaml"
)

// maxUnreadShown keeps a file of the wrong kind from flooding the terminal with its lines' numbers.
const maxUnreadShown = 10

// A logSearch is the audit log command with its flags.
type logSearch struct {
	*app
	filter                    auditlog.Filter
	verbs, outcomes, contents []string
	since, until              string
}

func (a *app) auditLogCommand() *cobra.Command {
	s := &logSearch{app: a}
	cmd := &cobra.Command{
		Use: "log [FILE...]", Short: "Show who did what, one call a line", Args: between(0, -1),
		Long: "Show the calls in the config's audit file and in those that it was rotated to, or else in each FILE (- is stdin).\n" +
			"Repeat a flag to allow more values.\n\n" +
			"VOUCHED is the subject that the issuer signed. CLAIMED has the names in later links, which any holder of the token can choose.",
		Example: "  capdock audit log --container web-1 --verb stop --since yesterday --until today\n  capdock audit log --subject agent --json",
		RunE:    s.run,
	}
	if !a.mentions("audit") {
		return cmd
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&s.filter.Containers, "container", nil, "a container's `name`, a pattern with *, or 12 or more digits of its ID")
	f.StringArrayVar(&s.filter.Subjects, "subject", nil, "a `name` or a pattern, in any link of the token")
	f.BoolVar(&s.filter.VouchedOnly, "vouched", false, "match --subject only against the subject that the issuer signed")
	f.StringSliceVar(&s.filter.Links, "link", nil, "12 or more digits of a link's `ID`, for the calls of that token and its descendants")
	f.StringSliceVar(&s.filter.Nodes, "node", nil, "a `node`, or a pattern with *")
	f.StringSliceVar(&s.verbs, "verb", nil, "a `verb`: "+strings.Join(texts(capability.Verbs()), ", "))
	f.StringSliceVar(&s.outcomes, "outcome", nil, "an `outcome`: "+strings.Join(texts(auditlog.Statuses()), ", "))
	f.StringVar(&s.since, "since", "", "from this `time` on: today, yesterday, 90m, 7d, 2026-01-02 or 2026-01-02T15:04")
	f.StringVar(&s.until, "until", "", "before this `time`; a day stands for its start")
	f.StringArrayVar(&s.contents, "content", nil, "changes that left a file with the content of this `file`")
	complete(cmd, "verb", texts(capability.Verbs()))
	complete(cmd, "outcome", texts(auditlog.Statuses()))
	return cmd
}

func (s *logSearch) run(cmd *cobra.Command, paths []string) error {
	if err := s.readFlags(); err != nil {
		return err
	}
	var audit string
	if len(paths) == 0 || len(s.contents) > 0 {
		c, err := s.loadConfig()
		if err != nil {
			return err
		}
		if audit = c.Audit; audit == "" {
			return misuse(cmd, "the config names no audit file")
		}
	}
	for _, path := range s.contents {
		digest, err := digestOf(path, audit)
		if err != nil {
			return fmt.Errorf("--content: %w", err)
		}
		s.filter.Digests = append(s.filter.Digests, digest)
	}
	log, err := s.open(audit, paths)
	if err != nil {
		return err
	}
	defer log.Close()
	return s.show(cmd.Context(), log)
}

func (s *logSearch) readFlags() error {
	f, now := &s.filter, time.Now()
	moment := func(flag, text string) (t time.Time, err error) {
		if text == "" {
			return t, nil
		}
		if t, err = auditlog.ParseTime(text, now); err != nil {
			err = fmt.Errorf("--%s %s is no time; %w", flag, strictyaml.Quote(text), err)
		}
		return t, err
	}
	errs := make([]error, 4)
	f.Verbs, errs[0] = choices("verb", s.verbs, capability.Verbs())
	f.Statuses, errs[1] = choices("outcome", s.outcomes, auditlog.Statuses())
	f.Since, errs[2] = moment("since", s.since)
	f.Until, errs[3] = moment("until", s.until)
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		errs = append(errs, errors.New("--until must be later than --since; for all of yesterday, give --since yesterday --until today"))
	}
	if slices.ContainsFunc(f.Links, func(id string) bool { return len(id) < names.ShortIDLen || !names.IsHex(id) }) {
		errs = append(errs, fmt.Errorf("--link needs %d or more hex digits of an ID, as `capdock inspect` shows it", names.ShortIDLen))
	}
	if f.VouchedOnly && f.Subjects == nil {
		errs = append(errs, errors.New("--vouched goes with --subject"))
	}
	return errors.Join(errs...)
}

// digestOf returns the digest that the records of an audit file give the content of a file.
func digestOf(path, audit string) (string, error) {
	key, err := config.ReadDigestKey(audit)
	if err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return enforce.FileDigest(key, hex.EncodeToString(sum.Sum(nil))), err
}

func (s *logSearch) open(audit string, paths []string) (log *auditlog.Log, err error) {
	switch {
	case len(paths) == 0:
		log, err = auditlog.OpenRotated(audit)
	case !slices.Contains(paths, stdinName):
		log, err = auditlog.Open(paths...)
	case len(paths) == 1:
		log = auditlog.Stream(s.stdin)
	default:
		return nil, errors.New("give - alone, or only files")
	}
	return log, failed(err)
}

// show prints all that can be read. If that is not everything it fails, since an answer with gaps must not pass for whole.
func (s *logSearch) show(ctx context.Context, log *auditlog.Log) error {
	out, shown, unread := s.newLogPrinter(), 0, 0
	for entry, err := range log.Search(ctx, s.filter) {
		if s.stdout.err != nil || ctx.Err() != nil {
			break
		}
		switch {
		case err == nil:
			out.print(&entry)
			shown++
		case errors.Is(err, auditlog.ErrCrowded):
			s.notef("%v", err)
		default:
			if unread++; unread <= maxUnreadShown {
				s.notef("%v", err)
			}
		}
	}
	switch out.flush(); {
	case ctx.Err() != nil:
		return failed(ctx.Err())
	case unread > 0:
		return failedAs("unverified", fmt.Errorf("%d line(s) or file(s) could not be read, so calls may be missing; run `capdock audit verify` on those files", unread))
	case shown == 0 && !s.json:
		s.notef("no call matches")
		if slices.ContainsFunc(s.filter.Containers, func(c string) bool { return len(c) < names.ShortIDLen && names.IsHex(c) }) {
			s.notef("if --container is an ID, give %d or more of its digits", names.ShortIDLen)
		}
	}
	return nil
}
