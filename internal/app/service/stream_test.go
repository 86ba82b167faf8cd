package service_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/app/service"
	"github.com/capdock/capdock/primitives/primitivestest"
)

// watch returns an entry's events, once the engine is sending them.
func (s *site) watch(entry string) <-chan string {
	s.Helper()
	events := s.entry(entry).events()
	s.eventually(func() bool {
		s.cause("web-0")
		return len(events) > 0
	}, "the stream begins")
	s.sees(events, "web-first")
	return events
}

// cause makes a container and removes it, which gives events.
func (s *site) cause(name string) {
	s.engine.Add(primitivestest.Container{Name: name})
	s.engine.Remove(name)
}

// sees causes a container's events, and returns all that come before the last of them.
func (s *site) sees(events <-chan string, name string) (before string) {
	s.Helper()
	s.cause(name)
	for event := receive(s.T, events); event != "destroy "+name; event = receive(s.T, events) {
		require.NotEmpty(s, event, "the stream ended")
		before += event + "\n"
	}
	return before
}

func (s *site) ends(events <-chan string) (last string) {
	s.Helper()
	for event := receive(s.T, events); event != ""; event = receive(s.T, events) {
		last += event + "\n"
	}
	return last
}

func TestAnEventStreamOutlastsRenewalsAndAReloadButNotARevocation(t *testing.T) {
	yaml := oneNode + stored + "max_lifetime: 4s\n" + allowing("web-*", "events, list")
	s := serve(t, yaml)
	events := s.watch("app")
	s.eventually(func() bool { return len(s.records("renewed")) >= 2 }, "it is renewed")
	s.sees(events, "web-renewed")

	require.NoError(t, s.reload(yaml))
	renewals := len(s.records("renewed"))
	s.eventually(func() bool { return len(s.records("renewed")) >= renewals+2 }, "it is renewed after the reload")
	s.sees(events, "web-reloaded")

	// Revoke returns a second after the revocation is stored.
	link, _ := s.system.Issuer.InForce("app")
	require.NoError(t, s.Current().Enforcer.Revoke(t.Context(), link.ID))
	s.cause("web-late")
	assert.NotContains(t, s.ends(events), "web-late")

	require.NoError(t, s.reload(yaml))
	status, answer := s.entry("app").get("/containers/json")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Contains(t, answer, "denied (revoked)")
}

func TestAnEventStreamFollowsItsEntrysGrants(t *testing.T) {
	s := serve(t, oneNode+allowing("web-*, old-*", "events"))
	events := s.watch("app")
	s.sees(events, "old-1")

	require.NoError(t, s.reload(oneNode+allowing("web-*, new-*", "events")))
	s.cause("old-2")
	assert.NotContains(t, s.sees(events, "new-1"), "old-2")

	require.NoError(t, s.reload(oneNode+allowing("web-*", "list")))
	s.cause("web-late")
	assert.NotContains(t, s.ends(events), "web-late")
}

func TestAStreamFollowsItsTokenFileThroughARotationButNotUnderARemovedKey(t *testing.T) {
	const life = 4 * time.Second
	yaml := oneNode + trusting + "gateway: {job: {socket: run/job/docker.sock, token_file: job.token}}\n"
	s := serve(t, yaml)
	renew := func() { s.write("job.token", s.mint(life, "web-*", capability.Events).Encode()) }
	renew()
	events := s.watch("job")

	s.issuer = s.keygen("next.pub")
	require.NoError(t, s.reload(strings.Replace(yaml, "[issuer.key.pub]", "[issuer.key.pub, next.pub]", 1)))
	s.eventually(func() bool { renew(); return len(s.records("renewed")) >= 2 }, "it is renewed under the new key")
	s.sees(events, "web-rotated")

	require.NoError(t, s.reload(yaml))
	s.eventually(func() bool {
		renew()
		select {
		case _, open := <-events:
			return !open
		default:
			return false
		}
	}, "it ends")
}

func TestAStreamDoesNotHoldUpAShutdown(t *testing.T) {
	t.Parallel()
	s := newSite(t).serve(oneNode+allowing("web-*", "events"), service.Options{Drain: time.Hour})
	events := s.watch("app")
	assert.NoError(t, receive(t, async(s.stop)))
	s.ends(events)
}
