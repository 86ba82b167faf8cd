package cli

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/app/queue"
	"github.com/capdock/capdock/internal/names"
)

// An approver is the approve command with its flags.
type approver struct {
	*app
	keyFile, requestFile, yes, reason string
	reject, watch                     bool
	ttl                               time.Duration
}

func (a *app) approveCommand() *cobra.Command {
	ap := &approver{app: a}
	cmd := &cobra.Command{
		Use: "approve [DIGEST]", Short: "List the calls that wait for approval, or show one and sign it", Args: between(0, 1),
		Long: "With no argument, list the calls that wait for approval. With a DIGEST or its beginning, show that call;\n" +
			"with --key as well, ask whether to sign it, and put the approval in the queue.\n\n" +
			"With --watch, show each call as it comes, until Ctrl-C; with --key as well, ask about each.\n\n" +
			"With --request, the call comes from a file and the approval is printed, so no config is needed.",
		Example: "  capdock approve\n  capdock approve 3f9a1c0b77de --key approver.key\n  capdock approve --watch --key approver.key\n" +
			"  capdock approve --request request.json --key approver.key > approval.txt",
		RunE: ap.run,
	}
	f := cmd.Flags()
	f.StringVar(&ap.keyFile, "key", "", "the `file` of the approver's private key")
	f.StringVar(&ap.requestFile, "request", "", "read the request from this `file`, or - for stdin: what a denied call prints with --json")
	f.StringVar(&ap.yes, "yes", "", "sign without asking, if the request has exactly this full `digest`")
	f.DurationVar(&ap.ttl, "ttl", 5*time.Minute, "how long the approval lasts, at most "+enforce.MaxApprovalTTL.String())
	f.BoolVar(&ap.reject, "reject", false, "refuse the call")
	f.StringVar(&ap.reason, "reason", "", "tell the caller why it is refused")
	f.BoolVar(&ap.watch, "watch", false, "show each call as it comes; with --key, ask about each")
	cmd.MarkFlagsMutuallyExclusive("watch", "reject", "request")
	cmd.MarkFlagsMutuallyExclusive("watch", "reject", "yes")
	return cmd
}

func (ap *approver) run(cmd *cobra.Command, args []string) error {
	ctx, digest := cmd.Context(), ap.yes
	if len(args) > 0 {
		digest = args[0]
	}
	switch {
	case ap.reason != "" && !ap.reject:
		return misuse(cmd, "--reason goes with --reject")
	case ap.ttl <= 0 || ap.ttl > enforce.MaxApprovalTTL:
		return misuse(cmd, "--ttl must be more than zero, and at most "+enforce.MaxApprovalTTL.String())
	case ap.watch && len(args) > 0:
		return misuse(cmd, "give a digest or --watch, and not both")
	case ap.watch:
		return ap.watchQueue(ctx)
	case ap.requestFile != "" && len(args) > 0:
		return misuse(cmd, "give a digest or --request, and not both")
	case ap.requestFile != "":
		return ap.fromFile(ctx)
	case digest == "" && (ap.reject || ap.keyFile != ""):
		return misuse(cmd, "name the call by its digest, which `capdock approve` lists, or give --request")
	}
	return ap.withStore(ctx, func(system *config.System) error {
		waiting, err := system.Queue.List(ctx)
		if err != nil {
			return failed(err)
		}
		if digest == "" {
			ap.list(waiting)
			return nil
		}
		switch waiting = slices.DeleteFunc(waiting, func(e queue.Entry) bool { return !strings.HasPrefix(e.Digest, digest) }); len(waiting) {
		case 0:
			return failed(queue.ErrNotFound)
		case 1:
			return ap.answer(ctx, system, waiting[0])
		}
		return fmt.Errorf("%d requests begin so; give more of the digest", len(waiting))
	})
}

func (ap *approver) list(waiting []queue.Entry) {
	ap.report(map[string][]queue.Entry{"requests": append([]queue.Entry{}, waiting...)}, func() {
		t := ap.table("DIGEST", "CALL", "NODE", "CONTAINER", "ASKED BY", "SIGNED", "EXPIRES IN")
		for _, e := range waiting {
			r, state := e.Request, fmt.Sprintf("%d of %d", len(e.Approvals), e.Request.Quorum)
			if e.Rejected {
				state = "rejected"
			}
			t.row(queue.Short(e.Digest), strings.TrimSpace(string(r.Verb)+" "+cmp.Or(r.Command, r.Profile, r.Root)), r.Node, r.ContainerName,
				askedBy(r.Subjects), state, time.Until(e.Expires).Round(time.Second))
		}
		t.end()
	})
}

// askedBy shows a link with no subject as a gap, and quotes a subject that could be read as several.
func askedBy(subjects []string) string {
	shown := make([]string, len(subjects))
	for i, subject := range subjects {
		switch shown[i] = subject; {
		case subject == "":
			shown[i] = "(none)"
		case !names.Valid(subject):
			shown[i] = strconv.Quote(subject)
		}
	}
	return strings.Join(shown, " > ")
}

// refuse rejects the call first and records that second, so that a full disk cannot block a rejection.
func (ap *approver) refuse(ctx context.Context, system *config.System, e queue.Entry) error {
	if err := system.Queue.Reject(ctx, e.Digest, ap.reason); err != nil {
		return failed(err)
	}
	var unrecorded error
	if r, origin := e.Request, enforce.OriginOf(ctx); system.Audit != nil {
		unrecorded = system.Audit(ctx, enforce.Record{
			Time: time.Now().UTC(), Event: enforce.EventRejected, Call: e.Digest, Via: origin.Via, Peer: origin.Peer, Links: []enforce.RecordLink{{ID: r.Token}},
			Node: r.Node, Verb: r.Verb, ContainerID: r.ContainerID, ContainerName: r.ContainerName, Command: r.Command, Profile: r.Profile, Root: r.Root,
			Args: r.Args, Paths: r.Paths, Deletes: r.Deletes, Force: r.Force, Options: r.Options, Reason: ap.reason,
		})
	}
	if unrecorded != nil {
		ap.notef("it is rejected, but that is not on record: %v", unrecorded)
	}
	ap.reportf(struct {
		Rejected   string `json:"rejected"`
		Unrecorded bool   `json:"unrecorded,omitzero"`
	}{e.Digest, unrecorded != nil}, "rejected %s\n", e.Digest)
	return nil
}

func (ap *approver) answer(ctx context.Context, system *config.System, e queue.Entry) error {
	if ap.reject {
		return ap.refuse(ctx, system, e)
	}
	if ap.showsOnly(e) {
		return nil
	}
	key, err := ap.approverKey(ctx, system)
	if err != nil {
		return err
	}
	approval, err := ap.sign(ctx, key, e)
	if err != nil {
		return err
	}
	return ap.submit(ctx, system, key, e, approval)
}

// approverKey refuses a key that the config does not list. The enforcer would too, but only the caller would hear of that.
func (ap *approver) approverKey(ctx context.Context, system *config.System) (ed25519.PrivateKey, error) {
	key, err := ap.privateKey(ctx, ap.keyFile)
	if err == nil && !slices.ContainsFunc(system.Config.Approvers, func(k ed25519.PublicKey) bool { return k.Equal(key.Public()) }) {
		return nil, fmt.Errorf("--key: %s is not among the approvers in %s", ap.keyFile, system.Config.Path)
	}
	return key, err
}

// submit puts an approval in the queue.
func (ap *approver) submit(ctx context.Context, system *config.System, key ed25519.PrivateKey, e queue.Entry, approval enforce.Approval) error {
	public, _ := key.Public().(ed25519.PublicKey)
	thumbprint, err := capability.Thumbprint(public)
	if err == nil {
		err = system.Queue.Approve(ctx, e.Digest, thumbprint, approval)
	}
	if err != nil {
		return failed(err)
	}
	ap.reportf(map[string]string{"approved": e.Digest}, "approved %s, for the next %v\n", e.Digest, ap.ttl)
	return nil
}

func (ap *approver) fromFile(ctx context.Context) error {
	text, err := ap.readText(ctx, ap.requestFile, "the request")
	if err != nil {
		return err
	}
	var reply struct {
		Error struct {
			Denial struct{ Approval json.RawMessage }
		}
	}
	data := []byte(text)
	if json.Unmarshal(data, &reply) == nil && reply.Error.Denial.Approval != nil {
		data = reply.Error.Denial.Approval
	}
	e, err := queue.ParseRequest(data)
	if err != nil {
		return fmt.Errorf("%s: this is no approval request (%w); give what a call that needs one prints with --json", sourceName(ap.requestFile), err)
	}
	if ap.showsOnly(e) {
		return nil
	}
	key, err := ap.privateKey(ctx, ap.keyFile)
	if err != nil {
		return err
	}
	approval, err := ap.sign(ctx, key, e)
	if err == nil {
		ap.reportf(map[string]string{"approved": e.Digest, "approval": string(approval)}, "%s\n", approval)
	}
	return err
}

// showsOnly shows the call and returns true, unless a flag asks to sign it.
func (ap *approver) showsOnly(e queue.Entry) bool {
	if ap.keyFile != "" || ap.yes != "" {
		return false
	}
	ap.reportf(e, "%s", describeRequest(e))
	return true
}

func describeRequest(e queue.Entry) string {
	return safe(fmt.Sprintf("%s\n  %-12s %s\n", e.Request, "digest", e.Digest))
}

// sign shows the call, and signs that same value once it has a yes.
func (ap *approver) sign(ctx context.Context, key ed25519.PrivateKey, e queue.Entry) (enforce.Approval, error) {
	shown := describeRequest(e)
	switch ap.yes {
	case e.Digest:
		ap.stderr.printf("%s", shown)
	case "":
		if err := ap.confirm(ctx, shown); err != nil {
			return "", err
		}
	default:
		return "", errors.New("--yes is not this request's full digest, so nothing was signed; leave it out to see the request")
	}
	return enforce.Approve(key, e.Request, time.Time{}, ap.ttl)
}

// confirm shows the call where the answer comes from: the terminal, if stdin is taken.
func (ap *approver) confirm(ctx context.Context, shown string) error {
	from, to := ap.stdin, ap.stderr
	if ap.stdinUse != "" {
		terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
		if err != nil {
			ap.stderr.printf("%s", shown)
			return errors.New("there is no terminal to ask on, so nothing was signed; give --yes with the digest")
		}
		defer terminal.Close()
		from, to = terminal, &output{file: terminal, terminal: true}
	}
	if to.printf("%sSign this call? [y/N] ", shown); to.err != nil {
		return failed(to.err)
	}
	const maxAnswer = 80
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(io.LimitReader(from, maxAnswer)).ReadString('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return failed(err)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return failedAs("declined", errors.New("the answer was not yes, so nothing was signed"))
	}
	return nil
}
