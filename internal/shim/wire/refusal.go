package wire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Reason says why a call was refused. It is an error, so errors.Is finds it in a [Refusal].
type Reason uint8

// The reasons. Their texts follow.
const (
	Invalid Reason = iota + 1
	NotFound
	Exists
	Permission
	IsLink
	NotRegular
	NotDirectory
	TooLarge
	Stale
	NoMatch
	Ambiguous
	Busy
	NoResources
	CannotStart
	PinMismatch
	Abandoned
	Failed
	Irreplaceable
	Crossing
)

var reasonTexts = [...]string{
	Invalid:       "invalid request",
	NotFound:      "no such file or directory",
	Exists:        "already exists",
	Permission:    "permission denied",
	IsLink:        "is or passes through a symbolic link, and links are never followed",
	NotRegular:    "not a regular file",
	NotDirectory:  "not a directory",
	TooLarge:      "too large",
	Stale:         "not at the expected version; read it again",
	NoMatch:       "the text to replace is not there",
	Ambiguous:     "the text to replace is there more than once",
	Busy:          "another process holds the root's lock; try again",
	NoResources:   "the container is out of processes, memory, descriptors or space",
	CannotStart:   "the command could not be started",
	PinMismatch:   "a pinned file does not have its pinned SHA-256",
	Abandoned:     "cancelled before it began",
	Failed:        "the system reported an error",
	Irreplaceable: "cannot be replaced or removed",
	Crossing:      "cannot be renamed out of its mount, or its layer of the image; use a command",
}

func (r Reason) Error() string {
	if r == 0 || int(r) >= len(reasonTexts) {
		return "reason " + strconv.Itoa(int(r))
	}
	return reasonTexts[r]
}

// A Refusal is a call that was turned down and had no effect.
type Refusal struct {
	Reason Reason
	Path   string // the file, directory or program at fault, if there is one
	Detail string
}

// Refuse returns a Refusal with a formatted detail.
func Refuse(reason Reason, path, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Path: path, Detail: fmt.Sprintf(format, args...)}
}

// At turns err into a Refusal about path, unless it names a path already.
func At(path string, err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		if r.Path != "" {
			return r
		}
		return &Refusal{Reason: r.Reason, Path: path, Detail: r.Detail}
	}
	if reason, ok := errors.AsType[Reason](err); ok {
		return &Refusal{Reason: reason, Path: path}
	}
	return &Refusal{Reason: Failed, Path: path, Detail: err.Error()}
}

// ReasonOf returns the reason in err, or Failed if it has none.
func ReasonOf(err error) Reason { return At("", err).Reason }

func (r *Refusal) Error() string {
	s := r.Reason.Error()
	if r.Path != "" {
		s = `"` + Printable(r.Path) + `": ` + s
	}
	if r.Detail != "" {
		s += ": " + Printable(r.Detail)
	}
	return s
}

func (r *Refusal) Unwrap() error { return r.Reason }

func (r *Refusal) fields(c *codec) {
	number(c, &r.Reason)
	text(c, &r.Path)
	text(c, &r.Detail)
	c.bad = c.bad || r.Reason == 0 || int(r.Reason) >= len(reasonTexts)
}

// Printable makes untrusted text fit for a log line or a terminal.
func Printable(s string) string {
	const maxRunes = 400 // a sentence or two
	quoted := fmt.Sprintf("%.*q", maxRunes, s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// ErrDoubt marks a failure on the shim's side that may have left an effect.
var ErrDoubt = errors.New("not confirmed")

// Text is a message of one string.
type Text string

func (t *Text) fields(c *codec) { text(c, t) }
