package tokens

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
)

// plainJOSE is what one would write in an afternoon: a chain of JWTs, each naming the key of the
// next, that ends with the last key's seed. It keeps compiled caveats by their text. It has no
// limits on size or cost, and no check of spelling.
type plainJOSE struct{ issuer }

type joseClaims struct {
	Expires *jwt.NumericDate `json:"exp,omitempty"`
	Next    jose.JSONWebKey  `json:"next"`
	Grants  []grant          `json:"grants"`
	Caveats []string         `json:"caveats"`

	programs []cel.Program
}

func (plainJOSE) name() string { return "go-jose + CEL" }

func (plainJOSE) signer(l link) func(ed25519.PrivateKey) (string, error) {
	template := joseClaims{Grants: l.grants}
	for _, c := range l.caveats {
		template.Caveats = append(template.Caveats, fmt.Sprintf("labels[%q] == %q && priority <= %d", c.label, c.value, c.maxPriority))
	}
	return func(key ed25519.PrivateKey) (string, error) {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
		if err != nil {
			return "", err
		}
		claims, next := template, newIssuer()
		claims.Next.Key = next.public
		if l.ttl != 0 {
			claims.Expires = jwt.NewNumericDate(time.Now().Add(l.ttl))
		}
		signed, err := jwt.Signed(signer).Claims(claims).Serialize()
		return signed + "~" + base64.RawURLEncoding.EncodeToString(next.private.Seed()), err
	}
}

func (s plainJOSE) minter(l link) (func() (string, error), error) {
	sign := s.signer(l)
	return func() (string, error) { return sign(s.private) }, nil
}

func (s plainJOSE) attenuator(l link) (func(string) (string, error), error) {
	sign := s.signer(l)
	return func(token string) (string, error) {
		links, key, err := cutKey(token)
		if err != nil {
			return "", err
		}
		child, err := sign(key)
		return links + "~" + child, err
	}, nil
}

func cutKey(token string) (links string, key ed25519.PrivateKey, err error) {
	end := strings.LastIndex(token, "~")
	seed, err := base64.RawURLEncoding.DecodeString(token[end+1:])
	if err != nil || end < 0 || len(seed) != ed25519.SeedSize {
		return "", nil, errDenied
	}
	return token[:end], ed25519.NewKeyFromSeed(seed), nil
}

func (s plainJOSE) verify(token string, compile func(string) (cel.Program, error)) (chain []joseClaims, err error) {
	links, last, err := cutKey(token)
	if err != nil {
		return nil, err
	}
	var key any = s.public
	for compact := range strings.SplitSeq(links, "~") {
		parsed, err := jwt.ParseSigned(compact, []jose.SignatureAlgorithm{jose.EdDSA})
		if err != nil {
			return nil, err
		}
		var claims joseClaims
		if err := parsed.Claims(key, &claims); err != nil {
			return nil, err
		}
		for _, text := range claims.Caveats {
			program, err := compile(text)
			if err != nil {
				return nil, err
			}
			claims.programs = append(claims.programs, program)
		}
		key, chain = claims.Next.Key, append(chain, claims)
	}
	if !last.Public().(ed25519.PublicKey).Equal(key) {
		return nil, errDenied
	}
	return chain, nil
}

func celCompiler() (func(string) (cel.Program, error), error) {
	env, err := cel.NewEnv(cel.Variable("labels", cel.MapType(cel.StringType, cel.StringType)), cel.Variable("priority", cel.IntType))
	programs := new(memo[cel.Program])
	return func(text string) (cel.Program, error) {
		return programs.get(text, func(text string) (cel.Program, error) {
			checked, issues := env.Compile(text)
			if issues.Err() != nil {
				return nil, issues.Err()
			}
			return env.Program(checked, cel.EvalOptions(cel.OptOptimize))
		})
	}, err
}

func (s plainJOSE) checker(remember bool) (checker, error) {
	compile, err := celCompiler()
	verified := &memo[[]joseClaims]{off: !remember}
	return func(token string, c *call) error {
		chain, err := verified.get(token, func(token string) ([]joseClaims, error) { return s.verify(token, compile) })
		if err != nil {
			return err
		}
		now, facts := time.Now(), map[string]any{"labels": c.labels, "priority": c.priority}
		for i := range chain {
			claims := &chain[i]
			if claims.Expires != nil && !now.Before(claims.Expires.Time()) || !slices.ContainsFunc(claims.Grants, c.within) {
				return errDenied
			}
			for _, program := range claims.programs {
				if out, _, err := program.Eval(facts); err != nil || out != types.True {
					return errDenied
				}
			}
		}
		return nil
	}, err
}

func (c *call) within(g grant) bool {
	prefix, starred := g.prefix()
	if g.Node != c.node || !slices.Contains(g.Verbs, c.verb) ||
		c.container != g.Container && (!starred || !strings.HasPrefix(c.container, prefix)) {
		return false
	}
	for label, value := range g.Labels {
		if c.labels[label] != value {
			return false
		}
	}
	return true
}
