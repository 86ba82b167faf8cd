package sqlstore_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
)

const manyRevocations = 100_000

func plainEnforcer(b *testing.B, store ledger.Store) *enforce.Enforcer {
	e, err := enforce.New(enforce.Config{Keys: public("issuer"), Store: inner.New(store)})
	require.NoError(b, err)
	return e
}

// The two enforcers take turns in short slices, so that both meet the same noise. The tokens are
// known already, which is when a check is cheapest and the revoked set weighs most.
func BenchmarkCheckAmongRevocations(b *testing.B) {
	for name, fresh := range map[string]func(testing.TB) testdb.DB{"sqlite": testdb.SQLite, "postgres": testdb.Postgres} {
		b.Run(name, func(b *testing.B) {
			ctx, crowded, request := b.Context(), fresh(b), stop()
			enforcers := [2]*enforce.Enforcer{plainEnforcer(b, open(b, fresh(b))), plainEnforcer(b, open(b, crowded))}
			revokeMany(b, crowded, manyRevocations)
			tokens := make([]capability.Token, 200)
			for i := range tokens {
				tokens[i] = attenuate(b, attenuate(b, mint(b, capability.Spec{}), capability.Spec{}), capability.Spec{})
			}
			slice := func(e *enforce.Enforcer) float64 {
				start := time.Now()
				for _, token := range tokens {
					if err := e.Authorize(ctx, token, request); err != nil {
						b.Fatal(err)
					}
				}
				return float64(time.Since(start)) / float64(len(tokens))
			}
			slice(enforcers[0])
			slice(enforcers[1])

			var took [2][]float64
			for i := 0; b.Loop(); i++ {
				for _, which := range [2]int{i % 2, 1 - i%2} {
					took[which] = append(took[which], slice(enforcers[which]))
				}
			}
			none, many := median(took[0]), median(took[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(none, "ns/check-none")
			b.ReportMetric(many, "ns/check-100k")
			b.ReportMetric(100*(many/none-1), "%slower")
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func BenchmarkRefresh(b *testing.B) {
	testdb.Each(b, func(b *testing.B, db testdb.DB) {
		s := open(b, db)
		refresh := func(stored, fresh int) {
			b.Run(fmt.Sprintf("stored=%d/new=%d", stored, fresh), func(b *testing.B) {
				for b.Loop() {
					if got, _, err := s.Revocations(b.Context(), int64(stored-fresh)); err != nil || len(got) != fresh {
						b.Fatal(len(got), err)
					}
				}
			})
		}
		refresh(0, 0)
		revokeMany(b, db, manyRevocations)
		for _, fresh := range []int{0, 100, 1000, 10_000} {
			refresh(manyRevocations, fresh)
		}
	})
}

// Each operation is a look-up, a durable intent and a durable outcome.
func BenchmarkRecordedOperations(b *testing.B) {
	for _, callers := range []int{1, 16} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			testdb.Each(b, func(b *testing.B, db testdb.DB) {
				pool := db.Open(b)
				pool.SetMaxIdleConns(16)
				store, err := sqlstore.New(b.Context(), pool)
				require.NoError(b, err)
				r, token := &replica{Enforcer: plainEnforcer(b, inner.Of(store))}, mint(b, capability.Spec{})
				b.ResetTimer()
				together(callers, func(caller int) {
					for i := caller; i < b.N; i += callers {
						if p, err := r.begin(b.Context(), token, fmt.Sprint(i), stop()); assert.NoError(b, err) {
							assert.NoError(b, p.Finish(done()))
						}
					}
				})
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "operations/s")
			})
		})
	}
}
