package crashtest

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

// openLog returns a Log of its own on s, and a User's folder there.
func openLog(t *testing.T, s store.Store, user string) (*feed.Log, vault.Path) {
	v, err := vault.New(s, vault.Options{Unsealed: true, Timeout: time.Minute})
	must(t, err)
	folder, err := v.Begin(t.Context(), user)
	must(t, err)
	return feed.NewLog(v), folder
}

func TestFeed_ReaderSkipsNothingAmongWriters(t *testing.T) {
	for name, open := range map[string]func(*testing.T) store.Store{
		"memory": func(*testing.T) store.Store { return store.NewMemory() },
		"sqlite": func(t *testing.T) store.Store {
			s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "agent.db"), nil)
			must(t, err)
			t.Cleanup(func() { must(t, s.Close()) })
			return s
		},
		"postgres": func(t *testing.T) store.Store {
			s, err := postgres.Open(t.Context(), testpg.Postgres(t), nil)
			must(t, err)
			t.Cleanup(func() { must(t, s.Close()) })
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			const writers, each = 4, 10
			s := open(t)
			var writing sync.WaitGroup
			for w := range writers + 1 {
				log, user := openLog(t, s, fmt.Sprint(w))
				writing.Go(func() {
					for i := range each {
						_, err := log.Publish(t.Context(), user, []feed.Event{{ID: fmt.Sprint(w, " ", i)}})
						if err == nil && w == writers { // It leaves holes as it goes.
							err = feed.Forget(t.Context(), user)
						}
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
			written := make(chan struct{})
			go func() {
				writing.Wait()
				close(written)
			}()
			reader, _ := openLog(t, s, "reader")
			last := map[string]int64{}
			for cursor, ended := "", false; ; {
				events, next, err := reader.Read(t.Context(), cursor)
				must(t, err)
				for _, e := range events {
					if e.User != fmt.Sprint(writers) && e.Number > last[e.User]+1 {
						t.Errorf("event %d of %s came after %d", e.Number, e.User, last[e.User])
					}
					last[e.User] = max(last[e.User], e.Number)
				}
				if ended && next == cursor {
					break
				}
				cursor = next
				select {
				case <-written:
					ended = true
				case <-time.After(time.Millisecond):
				}
			}
			for w := range writers {
				if got := last[fmt.Sprint(w)]; got != each {
					t.Errorf("read %d of writer %d's %d", got, w, each)
				}
			}
		})
	}
}
