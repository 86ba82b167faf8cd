package enforce_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/inner"
)

func TestASearchIsDeniedIfNoPathCouldPass(t *testing.T) {
	search := byName(files(capability.FileRead))
	for _, text := range []string{
		`container.labels["team"] == "blue" && path.startsWith("src/")`,
		`path.startsWith("src/") && container.labels.team == "blue"`,
		`!(container.labels["team"] != "blue" || path.startsWith(".git/"))`,
		`path.startsWith("src/") ? container.labels["team"] == "blue" : false`,
		`container.labels["team"] == "blue" ? path.startsWith("src/") : verb == "logs"`,
		`["src/", "docs/"].exists(dir, path.startsWith(dir) && container.labels["team"] == "blue")`,
	} {
		for _, test := range []struct {
			has  labels
			code enforce.Code
		}{{labels{"team": "blue"}, allowed}, {labels{"team": "red"}, enforce.CodeCaveat}, {labels{}, enforce.CodeCaveat}} {
			d := &daemon{container: with(bench7(), func(c *enforce.Container) { c.Labels = test.has })}
			expect(t, test.code, dryRun(t.Context(), newGate(t).Enforcer, anyVerb(text), search, d.resolve), text, test.has)
		}
	}
}

func TestACallThatNoContainerCouldPassIsDeniedWithoutOne(t *testing.T) {
	for text, code := range map[string]enforce.Code{
		`container.labels["a"] == "b" && verb == "logs"`:           enforce.CodeCaveat,
		`container.state == "exited" ? verb == "remove" : force`:   enforce.CodeCaveat,
		`container.name.startsWith("bench-1")`:                     enforce.CodeCaveat,
		`container.name == "bench-1" && has(container.labels.a)`:   enforce.CodeCaveat,
		`container.labels["a"] == "b" && verb == "stop"`:           allowed,
		`container.labels["a"] == "b" || verb == "logs"`:           allowed,
		`container.name == "bench-7" && container.id == "unknown"`: allowed,
	} {
		absent := &daemon{err: enforce.ErrNoContainer}
		err := dryRun(t.Context(), newGate(t).Enforcer, anyVerb(text), byName(stop()), absent.resolve)
		if code == allowed {
			require.ErrorIs(t, err, enforce.ErrNoContainer, text)
			continue
		}
		expect(t, code, err, text)
		assert.Zero(t, absent.asked, text)
	}
}

func TestAListingIsDeniedIfNoContainerCouldPass(t *testing.T) {
	token := anyVerb(`container.labels["a"] == "b" && verb == "list"`)
	expect(t, allowed, dryRun(t.Context(), newGate(t).Enforcer, token, enforce.Request{Node: "node-a", Verb: capability.List}, nil))
	expect(t, enforce.CodeCaveat, dryRun(t.Context(), newGate(t).Enforcer, token, enforce.Request{Node: "node-a", Verb: capability.Events}, nil))
}

func TestAVerbThatACaveatRulesOutIsNotOffered(t *testing.T) {
	token := anyVerb(`verb == "stop" && !force && container.state == "running" && now > container.created`)
	_, err := inner.Of(newGate(t)).Offers(t.Context(), token, enforce.Request{Node: "node-a", Verb: capability.Stop})
	require.NoError(t, err)
	_, err = inner.Of(newGate(t)).Offers(t.Context(), token, enforce.Request{Node: "node-a", Verb: capability.Remove})
	assert.False(t, denied(t, enforce.CodeCaveat, err).Retryable, "no time and no state would help")
}
