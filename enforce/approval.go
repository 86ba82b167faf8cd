package enforce

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/jws"
)

const (
	// MaxApprovalTTL keeps an approval close in time to what its approver knew.
	MaxApprovalTTL = 15 * time.Minute

	approvalType   = "capdock-approval+jwt"
	maxApprovalLen = 1024
)

// An Approval is an approver's signature over one exact call. It works once. It is no secret: it is
// of no use without the token that it names.
type Approval string

// An ApprovalRequest is a call that waits for approval. An approval covers every field, so what an
// approver is shown cannot differ from what runs. It can travel as JSON.
type ApprovalRequest struct {
	Token    capability.ID `json:"token"`
	Subjects []string      `json:"subjects,omitempty"`
	Quorum   int           `json:"quorum"` // how many different approvers must sign

	Node          string            `json:"node"`
	ContainerID   string            `json:"container_id,omitzero"`
	ContainerName string            `json:"container_name,omitzero"`
	Verb          capability.Verb   `json:"verb"`
	Effect        capability.Effect `json:"effect"`
	Command       string            `json:"command,omitzero"`
	Profile       string            `json:"profile,omitzero"`
	Root          string            `json:"root,omitzero"`
	Args          []Arg             `json:"args,omitempty"`
	Paths         []string          `json:"paths,omitempty"`
	Deletes       []string          `json:"deletes,omitempty"`
	Force         bool              `json:"force,omitzero"`
	Options       map[string]string `json:"options,omitempty"`
	Entry         Entry             `json:"entry,omitzero,omitempty"`
	Data          string            `json:"data,omitzero"` // a digest of the bytes sent
}

// Digest identifies the call. It is the SHA-256 of r's canonical JSON (RFC 8785), in hex.
func (r *ApprovalRequest) Digest() (string, error) {
	encoded, err := json.Marshal(r)
	if err == nil {
		err = (*jsontext.Value)(&encoded).Canonicalize()
	}
	if err != nil {
		return "", errors.New("the call holds text that is not UTF-8")
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:]), nil
}

// String shows the whole call to a person. Every value is quoted, or if it has several lines, as a script
// does, shown as numbered lines. So none can drive a terminal or pose as another part of the call.
func (r *ApprovalRequest) String() string {
	var b strings.Builder
	line := func(label string, values ...string) {
		if len(values) > 0 && (values[0] != "" || len(values) > 1) {
			fmt.Fprintf(&b, "\n  %-12s", label)
			for i, value := range values {
				if i == len(values)-1 && hasLines(value) {
					writeLines(&b, value)
				} else {
					fmt.Fprintf(&b, " %q", value)
				}
			}
		}
	}
	fmt.Fprintf(&b, "%s (%s) on %s, needing %d approval(s)", plain(string(r.Verb)), plain(string(r.Effect)), plain(r.Node), r.Quorum)
	line("container", r.ContainerName)
	line("id", r.ContainerID)
	line("command", r.Command)
	line("profile", r.Profile)
	line("root", r.Root)
	for _, arg := range r.Args {
		line("argument", append([]string{arg.Name}, arg.Values...)...)
	}
	line("paths", r.Paths...)
	line("deletes", r.Deletes...)
	if r.Force {
		line("option", "force", "true")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Options)) {
		line("option", name, r.Options[name])
	}
	for _, preview := range r.Entry.Preview {
		line("does", preview)
	}
	if r.Entry.Secrets {
		line("uses", "secrets")
	}
	if r.Entry.Egress {
		line("uses", "the network")
	}
	line("entry", r.Entry.Digest)
	line("data", r.Data)
	line("asked by", r.Subjects...)
	line("token", string(r.Token))
	return b.String()
}

type approvalClaims struct {
	jws.Validity
	Call string `json:"call"`
}

// Approve signs the call, to be made between notBefore and ttl later. Show the request to the
// approver first. A zero notBefore means now, and a zero ttl five minutes.
func Approve(approver crypto.Signer, request *ApprovalRequest, notBefore time.Time, ttl time.Duration) (Approval, error) {
	_, keyID, err := jws.Identify(approver)
	switch {
	case err != nil:
		return "", fmt.Errorf("approve: %w", err)
	case request == nil:
		return "", errors.New("approve: no request; only a denial with the code approval carries one")
	case ttl < 0 || ttl > MaxApprovalTTL:
		return "", fmt.Errorf("approve: an approval lasts at most %v", MaxApprovalTTL)
	}
	call, err := request.Digest()
	if err != nil {
		return "", fmt.Errorf("approve: %w", err)
	}
	if notBefore.IsZero() {
		notBefore = time.Now()
	}
	validity := jws.NewValidity(notBefore, notBefore.Add(cmp.Or(ttl, 5*time.Minute)))
	signed, err := jws.Sign(approver, approvalType, keyID, approvalClaims{validity, call})
	return Approval(signed), err
}

// approved is an approval that counts.
type approved struct {
	id, approver string
	expires      time.Time
}

// open verifies that a is a trusted approver's, current, and for this call.
func (a Approval) open(approvers jws.KeySet, call string, now time.Time) (approved, error) {
	if len(a) > maxApprovalLen {
		return approved{}, fmt.Errorf("is longer than %d bytes", maxApprovalLen)
	}
	m, err := jws.Split(string(a))
	if err != nil {
		return approved{}, errors.New("is malformed")
	}
	approver, err := m.KeyID(approvalType)
	if key, trusted := approvers[approver]; err != nil || !trusted || m.Verify(key) != nil {
		return approved{}, errors.New("is not signed by a trusted approver")
	}
	var c approvalClaims
	if m.Claims(&c) != nil || c.Check() != nil {
		return approved{}, errors.New("is malformed")
	}
	switch start, end := c.NotBefore.Time(), c.Expires.Time(); {
	case c.Call != call:
		return approved{}, errors.New("is for another call")
	case end.Sub(start) > MaxApprovalTTL:
		return approved{}, fmt.Errorf("lasts longer than %v", MaxApprovalTTL)
	case !now.Before(end):
		return approved{}, errors.New("expired at " + stamp(end))
	case start.After(now.Add(clockSkew)):
		return approved{}, errors.New("is not valid before " + stamp(start))
	default:
		return approved{m.ID(), approver, end}, nil
	}
}
