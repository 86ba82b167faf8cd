package enforce

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/capdock/capdock/capability"
)

// ownerScope returns the scope under which a chain's operations are recorded.
//
// It is made of the subjects, by position, and of no key: rotating one must not make a job run twice.
// Where the issuer named nobody, what the first link allows stands in for a name. The subjects of the process's
// own issuer are apart from all that another can name.
func (d *decision) ownerScope() string {
	token, standIn := d.token, ""
	if d.e.own.issued(token) {
		standIn = "own"
	} else if token.Links[0].Subject == "" {
		standIn = authority(token.Links[:1])
	}
	return digestLines(append([]string{"capdock owner 2", standIn}, token.Subjects()...))
}

// authority is a digest of the links' grants and caveats. It is stored, so its input cannot change.
func authority(links []capability.Link) string {
	var lines []string
	for i := range links {
		if link := &links[i]; len(link.Grants)+len(link.Caveats) > 0 {
			// A verified link was read from JSON, so it can be written as JSON.
			line, _ := json.Marshal(capability.Link{Grants: link.Grants, Caveats: link.Caveats}, json.Deterministic(true))
			lines = append(lines, string(line))
		}
	}
	return digestLines(lines)
}

// digestLines hashes lines. None may hold a newline; subjects and compact JSON never do.
func digestLines(lines []string) string {
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:])
}

// fullyNamed reports whether the issuer named the chain, and no unnamed link comes before a named one.
func fullyNamed(token capability.Contents) bool {
	subjects := token.Subjects()
	return len(subjects) > 0 && !slices.Contains(subjects, "")
}

// scopes returns where the token's operations may be: its own scope, and then those of schema 1.
//
// Schema 1 is the store's first layout. It went by the issuer's key and by whichever subjects were not
// empty, so only a fully named chain can be sure that such a record is its own. For that chain, the
// records under every trusted key count.
func (d *decision) scopes() []string {
	subjects := d.token.Subjects()
	if len(subjects) > 0 {
		subjects = append(subjects[:1], slices.DeleteFunc(subjects[1:], func(s string) bool { return s == "" })...)
	}
	under := func(issuer string) string { return digestLines(append([]string{issuer}, subjects...)) }
	scopes := []string{d.ownerScope(), under(d.token.Issuer)}
	if fullyNamed(d.token) && !d.e.own.issued(d.token) {
		for _, issuer := range d.e.trust.Load().issuers {
			if issuer != d.token.Issuer {
				scopes = append(scopes, under(issuer))
			}
		}
	}
	return scopes
}

// checkOwner refuses to act on a record of schema 1 that may be another tenant's.
func (d *decision) checkOwner(op *Operation) error {
	if !op.fromSchema1() || fullyNamed(d.token) {
		return nil
	}
	return conflict(op.ID, "was recorded by an earlier release, which could not tell tokens without a subject apart, so it may be another tenant's; "+
		"look at its record, and choose a new one if the call is still to be made")
}

func conflict(id, why string) *Denial {
	return &Denial{Code: CodeConflict, Reason: "the operation ID " + id + " " + why}
}
