package primitives

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/capdock/capdock/internal/shim/wire"
	"github.com/capdock/capdock/internal/tree"
)

// treeCallTimeout lets the largest tree cross a link of 50 Mbit/s.
const treeCallTimeout = time.Hour

func limitTreeCall(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, treeCallTimeout,
		fmt.Errorf("a put or a get may take %v; move the tree in parts: %w", treeCallTimeout, context.DeadlineExceeded))
}

// ErrIncomplete says that a get has written only a part of its tree.
var ErrIncomplete = errors.New("the tree is incomplete")

// A HostFolder is the path of a folder on this machine. Never take one from a remote caller: no token limits it.
type HostFolder string

// A TreeResult says what a put or a get has moved. Its paths are relative to the root.
type TreeResult struct {
	Result

	Files   int   `json:"files"`
	Folders int   `json:"folders"`
	Links   int   `json:"links"`
	Bytes   int64 `json:"bytes"`

	LeftOut []Omission `json:"left_out,omitempty"`

	// Redacted lists the files of a get in which a secret of the container is masked, byte for byte.
	Redacted []string `json:"redacted,omitempty"`

	// Filtered says that the token of a get has a caveat on paths. What that refuses is left out, and is not listed.
	Filtered bool `json:"filtered,omitzero"`
}

// An Omission is something that a put or a get has left out.
type Omission struct {
	Path   string         `json:"path"`
	Reason OmissionReason `json:"reason"`
}

// An OmissionReason says why something was left out.
type OmissionReason string

// The reasons. Only the last comes with an error, which is [ErrIncomplete].
const (
	OmittedLink       = OmissionReason(tree.BadLink)    // it is absolute, could lead outside, or its target is refused or secret
	OmittedSpecial    = OmissionReason(tree.Special)    // a device, a socket or a FIFO
	OmittedSetID      = OmissionReason(tree.SetID)      // the file was moved, without its setuid or setgid bit
	OmittedUnreadable = OmissionReason(tree.Unreadable) // it cannot be read, is too deep, or has a name that is not UTF-8
)

// TreeProgress says how far a put or a get has come.
type TreeProgress struct {
	Files, TotalFiles int
	Bytes             int64
}

// OnProgress gives a put or a get a function to call as content moves. It is called often, and must be quick.
func OnProgress(report func(TreeProgress)) Option {
	return Option{name: "on-progress", kind: transferring, set: func(o *options) { o.onProgress = report }}
}

// A meter counts the content that is written to it.
type meter struct {
	TreeProgress
	report func(TreeProgress)
}

func (t *target) meter(l *tree.Listing) *meter {
	return &meter{TreeProgress{TotalFiles: l.Count(wire.File)}, t.onProgress}
}

func (m *meter) Write(p []byte) (int, error) {
	m.add(0, len(p))
	return len(p), nil
}

func (m *meter) add(files, bytes int) {
	m.Files, m.Bytes = m.Files+files, m.Bytes+int64(bytes)
	if m.report != nil {
		m.report(m.TreeProgress)
	}
}

func (r *TreeResult) count(node *wire.Node) {
	switch node.Kind {
	case wire.Directory:
		r.Folders++
	case wire.Link:
		r.Links++
	default:
		r.Files, r.Bytes = r.Files+1, r.Bytes+node.Size
	}
}

func omissions(dir string, l *tree.Listing) (all []Omission) {
	for _, o := range l.LeftOut {
		all = append(all, Omission{path.Join(dir, o.Path), OmissionReason(o.Reason)})
	}
	return all
}
