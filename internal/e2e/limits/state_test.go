//go:build linux && !race

package limits_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
	"github.com/capdock/capdock/internal/testing/forge"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func askedOf(t *testing.T, denied error) *enforce.ApprovalRequest {
	denial, ok := errors.AsType[*enforce.Denial](denied)
	require.True(t, ok && denial.Approval != nil, "no approval was asked for: %v", denied)
	return denial.Approval
}

// approved stops the container with approvals that another program made, one for each of the quorum.
func approved(t *testing.T, quorum, ms, size int) error {
	b := newBox(t, primitivestest.Config{Approvers: quorum}, capability.Spec{})
	token := forge.Root(b.Issuer, b.Now()).Set("grants", forge.JSON([]capability.Grant{anything()})).
		Set("approve", fmt.Sprintf(`{"effects":["write"],"quorum":%d}`, quorum)).String()
	denied := b.stop(token)
	if !errors.Is(denied, enforce.ErrDenied) || errors.Is(denied, capability.ErrMalformed) {
		return denied
	}
	var approvals []enforce.Approval
	for i, key := range b.Approvers {
		header := fmt.Sprintf(`{"alg":"EdDSA","typ":"capdock-approval+jwt","kid":%q}`, forge.Thumbprint(forge.Public(key)))
		claims := fmt.Sprintf(`{"jti":"%016d","nbf":%s,"exp":%s,"call":%q}`, i, after(b.Now(), 0), after(b.Now(), ms), must(askedOf(t, denied).Digest()))
		approvals = append(approvals, enforce.Approval(padded(size, header, claims, func(h, c string) string { return forge.Sign(key, h, c) })))
	}
	return b.stop(token, primitives.Approvals(approvals...))
}

func TestDurableState(t *testing.T) {
	check(t, []limit{
		{name: "quorum", at: 16, refusal: "1 to 16", try: func(t *testing.T, n int) error { return approved(t, n, 1000, 1024) }},
		{name: "approval in ms", at: 15 * 60_000, refusal: "longer than 15m", try: func(t *testing.T, n int) error { return approved(t, 1, n, 1024) }},
		{name: "approval in bytes", at: 1024, refusal: "longer than 1024", try: func(t *testing.T, n int) error { return approved(t, 1, 1000, n) }},
		{name: "labels", at: 16*KiB - len(`map["a":""]`), far: huge, refusal: "longer than 16 KiB", try: func(t *testing.T, n int) error {
			_, err := plainBox(t).List(t.Context(), primitives.Labels(map[string]string{"a": x(n)}))
			return err
		}},
		{name: "operation ID", at: 255, far: huge, refusal: "at most 255", try: func(t *testing.T, n int) error {
			b := plainBox(t)
			_, err := b.Stop(t.Context(), "box", primitives.OperationID(x(n)))
			if err == nil {
				require.True(t, must(b.Stop(t.Context(), "box", primitives.OperationID(x(n)))).Replayed)
			}
			return b.changed(err)
		}},
		{name: "page of operations", at: 1000, refusal: cut, cpu: 5 * time.Second, try: func(t *testing.T, n int) error {
			b := plainBox(t)
			for _, id := range each(n, "op-%04d") {
				must(b.Stop(t.Context(), "gone", primitives.OperationID(id)))
			}
			page := must(b.Operations(t.Context(), primitives.OperationFilter{Limit: n}))
			require.Equal(t, 1000, len(page))
			return cutIf(len(must(b.Operations(t.Context(), primitives.OperationFilter{After: page[999].ID}))) == 1)
		}},
		{name: "grace in seconds", at: 24 * 3600, refusal: "0 to 24h", try: func(t *testing.T, n int) error {
			b := plainBox(t)
			_, err := b.Stop(t.Context(), "box", primitives.Grace(time.Duration(n)*time.Second))
			return b.changed(err)
		}},
		{name: "audit record", at: 16 * MiB, refusal: "the limit is 16777216", mib: 512, try: func(t *testing.T, n int) error {
			name, record := fileOf(t, "", 0), enforce.Record{Reason: "x"}
			record.Reason += x(n - len(forge.JSON(record)))
			err := must(auditfile.Open(name)).Append(t.Context(), record)
			require.NoError(t, must(auditfile.Open(name)).Append(t.Context(), enforce.Record{}))
			require.Equal(t, err == nil, must(auditfile.Verify(must(os.Open(name)))).Records == 2)
			return err
		}},
	})
}
