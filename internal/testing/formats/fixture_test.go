package formats

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// Fixtures are written and read at this time, so that no real clock, not even a
// database server's, finds their records expired.
var fixturesTime = time.Date(2150, 1, 1, 0, 0, 0, 0, time.UTC)

// facts are what was true when a fixture was written.
type facts struct {
	SessionID, SID string
	OtherSessions  []string
	// Signers are the headers of a Session JWT and a DPoP proof, which name their keys.
	Signers []string
	// Issued are the test Company's tokens.
	Issued    []string
	Performed string
	Link      string
	Export    json.RawMessage
	// Sides are by the names in sides.
	Sides map[string]string
}

type fixture struct {
	*testing.T
	company *poppytest.Company
	store   *watchedStore
	agent   *poppy.Agent
	user    *poppy.User
}

// atTheFixturesTime runs do with a new Company, and an Agent over records.
func atTheFixturesTime(t *testing.T, records []store.Record, do func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(fixturesTime))
		w := fixture{T: t, company: poppytest.Start(t, &poppytest.Options{InMemory: true}), store: &watchedStore{Store: store.NewMemory()}}
		fill(t, w.store, records)
		w.agent = agenttest.New(t, w.company, func(c *poppy.Config) {
			c.Keys = []crypto.Signer{must(ecdsa.ParseRawPrivateKey(elliptic.P256(), bytes.Repeat([]byte{7}, 32)))}
			c.Store, c.SealingKeys = w.store, []poppy.SealingKey{must(poppy.ParseSealingKey(strings.Repeat("5a", 32)))}
			c.Plugins, c.RecentActivity = []poppy.Plugin{tools.Plugin(nil), drafts.Plugin(nil)}, 3
			c.HostedSignIn.IdentifyUser = func(*http.Request) (string, error) { return "alice", nil }
			c.Checks = map[string]poppy.Check{"tea": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
				return poppy.CheckResult{}, nil
			}}
		})
		w.user = w.agent.User("alice")
		do(w)
	})
}

func (w fixture) export() json.RawMessage {
	var export bytes.Buffer
	check(w, w.user.Export(w.Context(), &export))
	return export.Bytes()
}

func signers(request poppytest.Request) (headers []string) {
	for _, name := range []string{"Poppy-Session", "DPoP"} {
		header, _, _ := strings.Cut(request.Header.Get(name), ".")
		headers = append(headers, header)
	}
	return headers
}

// A watchedStore notes which records have been read.
type watchedStore struct {
	store.Store
	read sync.Map
}

func (s *watchedStore) Get(ctx context.Context, key string) (store.Record, error) {
	s.read.Store(key, true)
	return s.Store.Get(ctx, key)
}

func (s *watchedStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	page, err := s.Store.List(ctx, prefix, after, limit)
	for _, r := range page {
		s.read.Store(r.Key, true)
	}
	return page, err
}

func fill(t *testing.T, s store.Store, records []store.Record) {
	for _, r := range records {
		must(s.Swap(t.Context(), r.Key, 0, r.Value, r.Expires))
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
