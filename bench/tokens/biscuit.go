package tokens

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/biscuit-auth/biscuit-go/v2"
	"github.com/biscuit-auth/biscuit-go/v2/datalog"
	"github.com/biscuit-auth/biscuit-go/v2/parser"
)

// biscuitGo parses no Datalog in anything that is timed, and puts an expiry in the first block only.
// The library has no cache, so a known token is kept decoded and verified on its behalf. It has no
// way to verify only the newest block.
type biscuitGo struct{ issuer }

func (biscuitGo) name() string { return "biscuit-go" }

func (biscuitGo) block(l link) (biscuit.ParsedBlock, error) {
	var grants []string
	for _, g := range l.grants {
		terms := []string{fmt.Sprintf("node(%q)", g.Node)}
		for _, label := range slices.Sorted(maps.Keys(g.Labels)) {
			terms = append(terms, fmt.Sprintf("label(%q, %q)", label, g.Labels[label]))
		}
		// A constant in a predicate is cheaper than an expression.
		var tests []string
		if len(g.Verbs) == 1 {
			terms = append(terms, fmt.Sprintf("operation(%q)", g.Verbs[0]))
		} else {
			terms, tests = append(terms, "operation($op)"), append(tests, quoted(g.Verbs, "%q")+".contains($op)")
		}
		if prefix, ok := g.prefix(); ok {
			terms, tests = append(terms, "resource($c)"), append(tests, fmt.Sprintf("$c.starts_with(%q)", prefix))
		} else {
			terms = append(terms, fmt.Sprintf("resource(%q)", g.Container))
		}
		grants = append(grants, strings.Join(append(terms, tests...), ", "))
	}
	text := "check if " + strings.Join(grants, " or ") + ";"
	if l.ttl != 0 {
		text += fmt.Sprintf("check if time($t), $t < %s;", time.Now().Add(l.ttl).UTC().Format(time.RFC3339))
	}
	for _, c := range l.caveats {
		text += fmt.Sprintf("check if label(%q, %q), priority($p), $p <= %d;", c.label, c.value, c.maxPriority)
	}
	return parser.FromStringBlock(text)
}

// quoted writes a list as Datalog and Cedar do, each item in the format.
func quoted(items []string, format string) string {
	var out []string
	for _, item := range items {
		out = append(out, fmt.Sprintf(format, item))
	}
	return "[" + strings.Join(out, ", ") + "]"
}

func (s biscuitGo) minter(l link) (func() (string, error), error) {
	block, err := s.block(l)
	return func() (string, error) {
		builder := biscuit.NewBuilder(s.private)
		if err := builder.AddBlock(block); err != nil {
			return "", err
		}
		return encodeBiscuit(builder.Build())
	}, err
}

func (s biscuitGo) attenuator(l link) (func(string) (string, error), error) {
	block, err := s.block(l)
	return func(token string) (string, error) {
		parent, err := decodeBiscuit(token)
		if err != nil {
			return "", err
		}
		builder := parent.CreateBlock()
		if err := builder.AddBlock(block); err != nil {
			return "", err
		}
		return encodeBiscuit(parent.Append(rand.Reader, builder.Build()))
	}, err
}

func encodeBiscuit(b *biscuit.Biscuit, err error) (string, error) {
	if err != nil {
		return "", err
	}
	raw, err := b.Serialize()
	return base64.URLEncoding.EncodeToString(raw), err
}

func decodeBiscuit(token string) (*biscuit.Biscuit, error) {
	raw, err := base64.URLEncoding.DecodeString(token)
	if err != nil {
		return nil, err
	}
	return biscuit.Unmarshal(raw)
}

func (s biscuitGo) checker(remember bool) (checker, error) {
	// The default of 2 ms denies honest calls on a busy machine.
	patient := biscuit.WithWorldOptions(datalog.WithMaxDuration(time.Minute))
	verified := &memo[*biscuit.Biscuit]{off: !remember}
	return func(token string, c *call) error {
		var authorizer biscuit.Authorizer
		b, err := verified.get(token, func(token string) (*biscuit.Biscuit, error) {
			b, err := decodeBiscuit(token)
			if err == nil {
				authorizer, err = b.Authorizer(s.public, patient)
			}
			return b, err
		})
		if err == nil && authorizer == nil {
			authorizer, err = biscuit.NewVerifier(b, patient) // checks no signature
		}
		if err != nil {
			return err
		}
		fact := func(name string, terms ...biscuit.Term) {
			authorizer.AddFact(biscuit.Fact{Predicate: biscuit.Predicate{Name: name, IDs: terms}})
		}
		fact("node", biscuit.String(c.node))
		fact("operation", biscuit.String(c.verb))
		fact("resource", biscuit.String(c.container))
		fact("priority", biscuit.Integer(c.priority))
		fact("time", biscuit.Date(time.Now()))
		for label, value := range c.labels {
			if label != "priority" {
				fact("label", biscuit.String(label), biscuit.String(value))
			}
		}
		authorizer.AddPolicy(biscuit.DefaultAllowPolicy)
		return authorizer.Authorize()
	}, nil
}
