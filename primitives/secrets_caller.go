package primitives

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/redact"
)

// ErrSecretsNotApplied is what [Client.Launch] returns, beside the ID, if it was given a [Secret] and started
// nothing, because the operation had begun already. Other calls say so in [Result.SecretsNotApplied].
var ErrSecretsNotApplied = errors.New("the operation had begun already, so this call's secrets were not applied")

// Secret gives Exec, Launch or Create the value of a secret that the catalog declares from: caller. Each such
// secret is required, except by a [DryRun]. The value is redacted as a resolved secret is.
//
// Approvals and operation IDs cover only its name. So a repeat with another value is answered from the
// record, and says that in [Result.SecretsNotApplied].
func Secret(name string, value []byte) Option {
	given := bound.Given{Name: name, Value: bytes.Clone(value)}
	return Option{name: "secret", kind: secretive, set: func(o *options) { o.secrets = append(o.secrets, given) }}
}

// checkSecrets comes before the gate, so that a bad value spends no use or approval.
func (d *draft) checkSecrets(check bound.SecretsCheck) error { return check(d.secrets, !d.dryRun) }

func (o *options) secretNames() (names []string) {
	for _, given := range o.secrets {
		names = append(names, given.Name)
	}
	slices.Sort(names)
	return names
}

// redactor returns a writer that hides all that a process can see. The caller's own secrets are hidden last.
// Secrets that overlap share one marker, so in one pass a caller could guess at another secret letter by
// letter, by choosing values that run into it.
func (t *target) redactor(dst io.Writer, p bound.Process) io.WriteCloser {
	private := p.Private()
	others := slices.Concat(private.Secrets, t.containerSecrets())
	if len(private.Given) == 0 {
		return redact.NewWriter(dst, others)
	}
	// The first pass may alter a value that has another secret in it.
	set, own := redact.NewSet(others), slices.Clone(private.Given)
	for _, value := range private.Given {
		own = append(own, []byte(set.Line(string(value), false)))
	}
	last := redact.NewWriter(dst, own)
	return twoPasses{redact.NewWriter(last, others), last}
}

type twoPasses struct {
	io.WriteCloser
	last io.Closer
}

func (p twoPasses) Close() error { return errors.Join(p.WriteCloser.Close(), p.last.Close()) }
