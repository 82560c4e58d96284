package crashtest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
)

// BenchmarkPublish has instances on PostgreSQL contend for the head. Each event is a new
// User's, so none shares a batch.
func BenchmarkPublish(b *testing.B) {
	const writersEach = 16
	for _, instances := range []int{1, 3, 8} {
		b.Run(fmt.Sprint(instances, " instances"), func(b *testing.B) {
			url, ctx := testpg.Postgres(b), b.Context()
			var writers []func()
			var taken, refused atomic.Int64
			users := make([][]vault.Path, instances)
			for i := range instances {
				s, err := postgres.Open(ctx, url, nil)
				must(b, err)
				b.Cleanup(func() { must(b, s.Close()) })
				v, err := vault.New(s, vault.Options{Unsealed: true, Timeout: time.Minute})
				must(b, err)
				for n := i; n < b.N; n += instances {
					user, err := v.Begin(ctx, fmt.Sprint(n))
					must(b, err)
					users[i] = append(users[i], user)
				}
				log := feed.NewLog(v)
				for w := range writersEach {
					writers = append(writers, func() {
						for n := w; n < len(users[i]); n += writersEach {
							if _, err := log.Publish(ctx, users[i][n], []feed.Event{{ID: feed.ID(fmt.Sprint(i, n))}}); err != nil {
								refused.Add(1)
							} else {
								taken.Add(1)
							}
						}
					})
				}
			}
			b.ResetTimer()
			var writing sync.WaitGroup
			for _, write := range writers {
				writing.Go(write)
			}
			writing.Wait()
			b.ReportMetric(float64(taken.Load())/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(refused.Load()), "refused")
		})
	}
}
