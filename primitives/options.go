package primitives

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
)

const (
	// maxGrace is longer than any service takes to shut down.
	maxGrace = 24 * time.Hour

	// maxOptionLen bounds what one option puts in the audit log. It holds hundreds of labels.
	maxOptionLen = 16 << 10
)

// An Option adjusts one call. Giving one to a method that it does not apply to is an error.
type Option struct {
	name  string
	kind  optionKind
	value string // what approvals, operation IDs and the audit log say of it, if anything
	fault string // why its argument is bad, if it is
	set   func(*options)
}

// optionKind is a set of the groups of options that a method takes.
type optionKind uint

const (
	anyMethod optionKind = 1 << iota
	changing
	stopping
	starting
	removing
	selecting
	historic
	logging
	input
	output
	rooted
	ranged
	limited
	searching
	versioned
	launching
	inspecting
	transferring
	pulling
	secretive
	waiting
	attaching
)

type options struct {
	operation      string
	approvals      []enforce.Approval
	orResolve      bool
	showEnv        []string
	rehearsed      *Container // see rehearsal
	dryRun         bool
	grace          *time.Duration
	force, volumes bool
	waitHealthy    bool
	waitAddress    bool
	patient        bool // about an unhealthy container
	nextExit       bool
	waitRemoved    bool
	onWaiting      func()
	labels         map[string]string
	since          time.Time
	tail           *int
	follow         bool
	until          time.Time
	timestamps     bool
	onLine         func(LogLine) error
	stdin          io.Reader
	stdout, stderr io.Writer
	rootArgs       Args
	offset, length int64
	limit          int
	ifVersion      Version
	onEnd          func(ExecResult, error)
	onProgress     func(TreeProgress)
	onPull         func(PullProgress)
	secrets        []bound.Given
	reading

	values map[string]string
}

func readOptions(given []Option, accepted optionKind) (o options, err error) {
	for _, option := range given {
		switch {
		case option.set == nil:
			continue // the zero Option, so that one can be left unset
		case option.kind&(accepted|anyMethod) == 0:
			return o, fmt.Errorf("the option %s does not apply to this call", option.name)
		case option.fault != "":
			return o, fmt.Errorf("the option %s %s", option.name, option.fault)
		case len(option.value) > maxOptionLen:
			return o, fmt.Errorf("the option %s is longer than %d KiB", option.name, maxOptionLen>>10)
		}
		option.set(&o)
		if option.value != "" {
			if o.values == nil {
				o.values = map[string]string{}
			}
			o.values[option.name] = option.value
		}
	}
	return o, nil
}

// withDetail adds what tells a call from others of its verb, for approvals, operation IDs and the audit log.
func withDetail(given []Option, name, value string) []Option {
	return append(slices.Clip(given), Option{name: name, kind: anyMethod, value: value, set: func(*options) {}})
}

func (o Option) unless(bad bool, fault string) Option {
	if bad {
		o.fault = fault
	}
	return o
}

// OperationID makes a changing call safe to repeat, also after a crash. The same ID again returns
// the recorded result, finishes the job on the same container where that is safe, or says [Unknown].
// It needs an enforcer with a store.
func OperationID(id string) Option {
	return Option{name: "operation ID", kind: changing, set: func(o *options) { o.operation = id }}.unless(id == "", "is empty")
}

// Approvals supplies the approvals that a denial asked for.
func Approvals(approvals ...enforce.Approval) Option {
	approvals = slices.Clone(approvals)
	return Option{name: "approvals", kind: anyMethod, set: func(o *options) { o.approvals = append(o.approvals, approvals...) }}
}

// DryRun makes any call stop after its checks. It changes, spends and records nothing, and a nil
// error means that the call would be allowed.
func DryRun() Option {
	return Option{name: "dry run", kind: anyMethod, set: func(o *options) { o.dryRun = true }}
}

// Grace is how long Stop and Restart wait before they kill, rounded up to seconds. The default is
// the container's own.
func Grace(d time.Duration) Option {
	return Option{name: "grace", kind: stopping, value: d.String(), set: func(o *options) { o.grace = &d }}.
		unless(d < 0 || d > maxGrace, "must be from 0 to "+maxGrace.String())
}

// Force lets Remove kill a running container. Caveats see it as force.
func Force() Option {
	return Option{name: "force", kind: removing, set: func(o *options) { o.force = true }}
}

// Volumes makes Remove delete the container's anonymous volumes, and those that its profile says it owns.
// Caveats see it as volumes. If the container is gone already, its name still finds those that it
// owned, for a token with no label, no caveat on the container and no demand for approval.
func Volumes() Option {
	return Option{name: "volumes", kind: removing, value: "true", set: func(o *options) { o.volumes = true }}
}

// WaitHealthy makes Start, Restart and Unpause wait for the container's health check to pass. The context
// bounds the wait. It fails with [ErrUnhealthy] or [ErrNoHealthCheck], and leaves the container running.
func WaitHealthy() Option {
	return Option{name: "wait-healthy", kind: starting, value: "true", set: func(o *options) { o.waitHealthy = true }}
}

// WaitThroughUnhealthy is [WaitHealthy] for a container that may be found unhealthy before it is ready. Only
// the context, or the container's exit, ends that wait.
func WaitThroughUnhealthy() Option {
	return Option{name: "wait-through-unhealthy", kind: starting, value: "true", set: func(o *options) { o.waitHealthy, o.patient = true, true }}
}

// WaitAddress makes Start, Restart and Unpause wait for the container to have an address on a network.
func WaitAddress() Option {
	return Option{name: "wait-address", kind: starting, value: "true", set: func(o *options) { o.waitAddress = true }}
}

// Labels narrows List and Events to the containers that carry all of these labels.
func Labels(labels map[string]string) Option {
	labels = maps.Clone(labels)
	return Option{name: "labels", kind: selecting, value: fmt.Sprintf("%q", labels), set: func(o *options) { o.labels = labels }}
}

// Since makes Logs and Events begin at a time. The daemon remembers only its last few hundred events.
func Since(t time.Time) Option {
	return Option{name: "since", kind: historic, value: t.UTC().Format(time.RFC3339Nano), set: func(o *options) { o.since = t }}.
		unless(!t.IsZero() && t.Unix() < 0, "is before 1970")
}

// SinceAgo is [Since], counted back from the moment of the call. An approval covers the duration, and
// so still fits when the call is repeated.
func SinceAgo(d time.Duration) Option {
	return Option{name: "since", kind: historic, value: d.String() + " ago", set: func(o *options) { o.since = time.Now().Add(-d) }}.
		unless(d < 0, "is negative").unless(d > time.Since(time.Unix(0, 0)), "is before 1970")
}

// Tail makes Logs begin that many lines before the end.
func Tail(lines int) Option {
	return Option{name: "tail", kind: logging, value: strconv.Itoa(lines), set: func(o *options) { o.tail = &lines }}.unless(lines < 0, "is negative")
}

// Follow makes Logs go on until the container stops, the context ends or the token does.
func Follow() Option {
	return Option{name: "follow", kind: logging, value: "true", set: func(o *options) { o.follow = true }}
}

// Stdin streams data to a command that declares stdin_data. If an approval or an operation ID must
// cover the data, or there is no shim, it is first read to its end, through a temporary file if it is large.
//
// If such a call does not succeed, a reader that is an [io.Seeker] is put back where it was. Otherwise
// a call that has read any input is not safe to retry with that reader, and says so. A call
// that ends early does not wait for a read of r that is in progress.
func Stdin(r io.Reader) Option {
	return Option{name: "stdin", kind: input, set: func(o *options) { o.stdin = r }}
}

// Stdout gives Exec or Logs a writer for the standard output as it comes, uncapped and with
// secrets redacted. A command with raw output needs one. The call cannot return while a
// write to w blocks.
func Stdout(w io.Writer) Option {
	return Option{name: "stdout", kind: output, set: func(o *options) { o.stdout = w }}
}

// Stderr is [Stdout] for the standard error. The two are never written at once, so they may be the same.
func Stderr(w io.Writer) Option {
	return Option{name: "stderr", kind: output, set: func(o *options) { o.stderr = w }}
}

// OnEnd gives Launch a function to call with what Exec would have returned, once nothing of the call
// runs in this process. It is called once, on another goroutine, unless Launch returns no ID. If
// the operation was running already, that is at once, and the result has no outcome.
func OnEnd(report func(ExecResult, error)) Option {
	return Option{name: "on-end", kind: launching, set: func(o *options) { o.onEnd = report }}
}

// RootArgs gives a file call the arguments of a root that has parameters.
func RootArgs(args Args) Option {
	return Option{name: "root arguments", kind: rooted, set: func(o *options) { o.rootArgs = args }}
}

// Range makes ReadFile return at most length bytes, from offset. A length of zero means 1 MiB.
func Range(offset, length int64) Option {
	return Option{name: "range", kind: ranged, value: fmt.Sprintf("%d+%d", offset, length), set: func(o *options) { o.offset, o.length = offset, length }}.
		unless(offset < 0 || length < 0, "is negative")
}

// Limit caps the results of ListFiles, FindFiles and Grep. The default is 1,000. Lines of context do not count.
func Limit(results int) Option {
	return Option{name: "limit", kind: limited, value: strconv.Itoa(results), set: func(o *options) { o.limit = results }}.unless(results < 1, "must be 1 or more")
}

// IfVersion makes WriteFile, EditFile and DeleteFile fail with [ErrStale] unless the file has this version.
func IfVersion(v Version) Option {
	return Option{name: "if-version", kind: versioned, value: string(v), set: func(o *options) { o.ifVersion = v }}.unless(v == "", "is empty")
}
