package speed

import (
	"database/sql"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/bench"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

// tokenLifetime outlasts the longest benchmark, so that none measures a refresh.
const tokenLifetime = 12 * time.Hour

func userName(i int) string { return "user " + strconv.Itoa(i) }

// each runs do for 0 to n-1 on every core.
func each(n int, do func(i int)) {
	var next atomic.Int64
	var group errgroup.Group
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
			return nil
		})
	}
	_ = group.Wait()
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// idleSessions opens a Session for each of n Users and makes a request in it.
// It returns them with the live heap and the goroutines that they added. Another
// Agent has filled the store beforehand, so that its records are not counted.
func idleSessions(tb testing.TB, r *fixture, n int, signedIn bool) (sessions []*poppy.Session, bytesEach float64, goroutines int) {
	memory := store.NewMemory()
	shared := func(c *poppy.Config) { c.Store = memory }
	filler := r.agent(tb, shared)
	each(n, func(i int) { r.warm(tb, filler.User(userName(i)), signedIn) })

	agent := r.agent(tb, shared)
	r.warm(tb, agent.User("first"), signedIn)
	sessions = make([]*poppy.Session, n)
	heap, running := liveHeap(), runtime.NumGoroutine()
	each(n, func(i int) { sessions[i] = r.warm(tb, agent.User(userName(i)), false) })
	bytesEach = float64(liveHeap()-heap) / float64(n)
	if account := must(sessions[n-1].Account(tb.Context())); account.SignedIn != signedIn {
		tb.Fatalf("the Sessions' account is %+v", account)
	}
	runtime.KeepAlive(filler)
	return sessions, bytesEach, runtime.NumGoroutine() - running
}

var accountKinds = []struct {
	name     string
	signedIn bool
	maxBytes float64
}{
	{"signed-out", false, 4 << 10},
	{"one-token", true, 8 << 10},
}

// With few Sessions, each also has its place in the Agent's bounded caches, so
// this asks more than the benchmark does.
func TestAnIdleSessionIsSmallAndHasNoGoroutine(t *testing.T) {
	if testenv.Race {
		t.Skip("too slow under the race detector, which has nothing to find here")
	}
	for _, kind := range accountKinds {
		t.Run(kind.name, func(t *testing.T) {
			sessions, bytesEach, goroutines := idleSessions(t, newFixture(t, true), 600, kind.signedIn)
			t.Logf("%.0f bytes each, and %d goroutines for %d", bytesEach, goroutines, len(sessions))
			if bytesEach > kind.maxBytes || goroutines > 20 {
				t.Errorf("the limits are %.0f bytes, and no goroutine but the connections'", kind.maxBytes)
			}
		})
	}
}

func BenchmarkRequestAmong100000Sessions(b *testing.B) {
	// One kind's Sessions, if freed while the next is measured, would count against its heap.
	var kept [][]*poppy.Session
	defer func() { runtime.KeepAlive(kept) }()
	for _, kind := range accountKinds {
		b.Run(kind.name, func(b *testing.B) {
			r := newFixture(b, false)
			many, bytesEach, goroutines := idleSessions(b, r, 100_000, kind.signedIn)
			few, _, _ := idleSessions(b, r, 10_000, kind.signedIn)
			kept = append(kept, many, few)
			random := rand.New(rand.NewPCG(1, 2))
			among := func(sessions []*poppy.Session) func() {
				return func() { search(b, sessions[random.IntN(len(sessions))].Client(), nil) }
			}
			bench.Compare(b, among(many), among(few))
			b.ReportMetric(bytesEach, "heap-B/session")
			b.ReportMetric(float64(goroutines), "goroutines")
		})
	}
}

func BenchmarkOpenAmongAMillionUsers(b *testing.B) {
	for name, open := range map[string]func(b *testing.B, records *store.Memory, folder string) store.Store{
		"memory": func(_ *testing.B, records *store.Memory, _ string) store.Store { return records },
		"sqlite": copyToSQLite,
	} {
		b.Run(name, func(b *testing.B) {
			r, key, folder := newFixture(b, false), poppy.NewSealingKey(), b.TempDir()
			over := func(s store.Store) *poppy.Agent {
				return r.agent(b, func(c *poppy.Config) { c.Store, c.SealingKeys = s, []poppy.SealingKey{key} })
			}
			random := rand.New(rand.NewPCG(1, 2))
			among := func(n int) func() {
				records := store.NewMemory()
				filler := over(records)
				each(n, func(i int) { agenttest.Open(b, filler.User(userName(i)), r.company, nil) })
				agent := over(open(b, records, filepath.Join(folder, strconv.Itoa(n))))
				return func() { agenttest.Open(b, agent.User(userName(random.IntN(n))), r.company, nil) }
			}
			many, few := among(1_000_000), among(100_000)
			readIntoPageCache(b, folder)
			bench.Compare(b, many, few)
		})
	}
}

// copyToSQLite fills a file in one transaction. Through the store, each of two
// million records would wait for the disk.
func copyToSQLite(b *testing.B, records *store.Memory, folder string) store.Store {
	ctx, path := b.Context(), filepath.Join(folder, "agent.db")
	opened := must(sqlite.Open(ctx, path, nil))
	b.Cleanup(func() { _ = opened.Close() })

	db := must(sql.Open("sqlite", path))
	defer func() { _ = db.Close() }()
	tx := must(db.BeginTx(ctx, nil))
	insert := must(tx.PrepareContext(ctx, "INSERT INTO records (key, version, expires, value) VALUES (?, 1, ?, ?)"))
	for page := must(records.List(ctx, "", "", 1000)); len(page) > 0; page = must(records.List(ctx, "", page[len(page)-1].Key, 1000)) {
		for _, r := range page {
			must(insert.ExecContext(ctx, []byte(r.Key), sql.NullInt64{Int64: r.Expires.UnixMicro(), Valid: !r.Expires.IsZero()}, r.Value))
		}
	}
	if err := tx.Commit(); err != nil {
		b.Fatal(err)
	}
	must(db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)"))
	return opened
}

// readIntoPageCache puts the stores on equal terms. Otherwise the one that was
// written first may have left the system's cache, and only it waits for the disk.
func readIntoPageCache(b *testing.B, folder string) {
	for _, path := range must(filepath.Glob(filepath.Join(folder, "*", "agent.db"))) {
		file := must(os.Open(path))
		// Closing it would drop SQLite's locks on the file, so it stays open.
		b.Cleanup(func() { _ = file.Close() })
		must(io.Copy(io.Discard, file))
	}
}
