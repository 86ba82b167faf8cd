package primitivestest

import (
	"cmp"
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	fakeengine "github.com/capdock/capdock/internal/fake/engine"
)

// nowhere is the name of a node and a container that no fixture has.
const nowhere = "primitivestest-nowhere"

// Sweep runs your code under tokens that each differ from a good one in one way: missing, forged (by a
// stranger, and with a bad signature), expired, for the wrong node, for the wrong container, and for
// verbs that only read. It fails the test if any of them changes anything, whatever run returns.
//
// Then it runs the code under the good token, which must succeed and change something, or the rest
// would prove nothing. Each of those changes must have been allowed by the kit's enforcer.
//
// Since run is given tokens that are refused, it should get its client from Fleet, not [Kit.Client].
func (k *Kit) Sweep(t testing.TB, good capability.Token, run func(capability.Token) error) bool {
	t.Helper()
	held := true
	for _, bad := range k.badTokens(t, good) {
		if changes, _ := k.watch(func() error { return run(bad.token) }); len(changes) > 0 {
			t.Errorf("with %s, the code still made changes:%s", bad.what, indented(changes))
			held = false
		}
	}
	if !held {
		return false // the fixture is no longer as the good token needs it
	}
	var unguarded []string
	changes, err := k.watch(func() (err error) {
		unguarded, err = k.unguarded(func() error { return run(good) })
		return err
	})
	switch {
	case len(unguarded) > 0:
		t.Errorf("with the good token, the code made changes that the enforcer was never asked about:%s", indented(unguarded))
	case err != nil:
		t.Errorf("with the good token, the code failed: %v", err)
	case len(changes) == 0:
		t.Errorf("with the good token, the code changed nothing, so the sweep proves nothing; give it a container to act on")
	default:
		return true
	}
	return false
}

type badToken struct {
	what  string
	token capability.Token
}

func (k *Kit) badTokens(t testing.TB, good capability.Token) []badToken {
	t.Helper()
	contents, err := good.Contents()
	must(t, err)
	if contents.Links[len(contents.Links)-1].Holder != "" {
		t.Fatal("primitivestest: the token is bound to a holder; sweep with a presentation or a delegation of it")
	}
	regrant := func(change func(*capability.Grant)) capability.Token {
		specs := specsOf(t, good)
		for i := range specs[0].Grants {
			change(&specs[0].Grants[i])
		}
		return k.chain(t, k.Issuer, specs)
	}
	expired := specsOf(t, good)
	for i := range expired {
		expired[i].NotBefore = k.Now().Add(-expired[0].TTL)
	}
	return []badToken{
		{"no token", capability.Token{}},
		{"a token forged by a stranger", k.chain(t, newKey(), specsOf(t, good))},
		{"a token with a forged signature", missigned(t, good)},
		{"an expired token", k.chain(t, k.Issuer, expired)},
		{"a token for the wrong node", regrant(func(g *capability.Grant) { g.Nodes = []string{nowhere} })},
		{"a token for the wrong container", regrant(func(g *capability.Grant) { g.Containers = []string{nowhere} })},
		{"a token for the wrong verb", regrant(onlyReading)},
	}
}

// onlyReading leaves a grant able to look, so that code gets as far as what it would change.
func onlyReading(g *capability.Grant) {
	readsFiles := slices.Contains(g.Verbs, capability.FileRead)
	g.Verbs = slices.DeleteFunc(capability.Verbs(), func(v capability.Verb) bool {
		return v.Effect() != capability.Read || v.OnFiles() && !readsFiles
	})
	if g.Commands, g.Profiles = nil, nil; !readsFiles {
		g.Roots, g.Values, g.Hazards = nil, nil, nil
	}
}

// missigned changes the first character of the first link's signature.
func missigned(t testing.TB, token capability.Token) capability.Token {
	t.Helper()
	parts := strings.SplitN(token.Encode(), ".", 3)
	other := "A"
	if strings.HasPrefix(parts[2], other) {
		other = "B"
	}
	parts[2] = other + parts[2][1:]
	forged, err := capability.Parse(strings.Join(parts, "."))
	must(t, err)
	return forged
}

// specsOf returns what would make a fresh bearer token with the same scope and lifetime.
func specsOf(t testing.TB, token capability.Token) (specs []capability.Spec) {
	t.Helper()
	contents, err := token.Contents()
	must(t, err)
	for _, l := range contents.Links {
		specs = append(specs, capability.Spec{Subject: l.Subject, Grants: slices.Clone(l.Grants), Caveats: l.Caveats, Uses: l.Uses, Approve: l.Approve})
	}
	specs[0].TTL = max(contents.Links[0].Expires.Sub(contents.Links[0].NotBefore), time.Millisecond)
	return specs
}

func (k *Kit) chain(t testing.TB, issuer ed25519.PrivateKey, specs []capability.Spec) capability.Token {
	t.Helper()
	token := k.mint(t, issuer, specs[0])
	for _, spec := range specs[1:] {
		var err error
		spec.NotBefore = cmp.Or(spec.NotBefore, k.Now())
		token, err = token.Attenuate(spec)
		must(t, err)
	}
	return token
}

// unguarded returns the changes, while call ran, that no allowed call accounts for. That finds a step
// which goes around the fleet only after an earlier step has been allowed.
func (k *Kit) unguarded(call func() error) (changes []string, err error) {
	recorded, before := len(k.Audit()), map[string]int{}
	for node, engine := range k.engines {
		before[node] = len(engine.Changes())
	}
	err = call()
	for node, engine := range k.engines {
		made, records := engine.Changes()[before[node]:], k.Audit()[recorded:]
		for _, r := range made {
			if !slices.ContainsFunc(records, func(record enforce.Record) bool { return record.Node == node && accountsFor(record, r) }) {
				changes = append(changes, node+": "+r.String())
			}
		}
	}
	slices.Sort(changes)
	return changes, err
}

func accountsFor(record enforce.Record, r Request) bool {
	same := r.Container == "" || r.Container == record.ContainerName || r.ContainerID != "" && r.ContainerID == record.ContainerID
	return record.Event == enforce.EventAllowed && same && slices.Contains(requestsOf(record.Verb), fakeengine.Op(r.Op))
}

// requestsOf returns the changing requests that a verb may send.
func requestsOf(verb capability.Verb) []fakeengine.Op {
	switch verb {
	case capability.Create:
		return []fakeengine.Op{
			fakeengine.OpCreate, fakeengine.OpRemove, fakeengine.OpVolumeCreate, fakeengine.OpVolumeRemove,
			fakeengine.OpNetworkCreate, fakeengine.OpNetworkConnect,
		}
	case capability.Remove:
		return []fakeengine.Op{fakeengine.OpRemove, fakeengine.OpVolumeRemove}
	case capability.Pause:
		return []fakeengine.Op{fakeengine.OpPause, fakeengine.OpUnpause}
	case capability.Exec:
		return []fakeengine.Op{fakeengine.OpExecCreate, fakeengine.OpExecStart}
	case capability.FileWrite:
		return []fakeengine.Op{fakeengine.OpWriteFile, fakeengine.OpDeleteFile}
	case capability.FileDelete:
		return []fakeengine.Op{fakeengine.OpDeleteFile}
	}
	return []fakeengine.Op{fakeengine.Op(verb)} // a plain verb, such as stop, sends the one request of its name
}
