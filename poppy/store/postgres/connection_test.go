package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/storetest"
)

// fillPool leaves the pool with as many idle connections as it may have.
func fillPool(t *testing.T, s *Store) {
	for range s.pool.Config().MaxConns {
		conn := must(s.pool.Acquire(t.Context()))
		defer conn.Release()
		check(conn.Ping(t.Context()))
	}
}

// killOthers ends every other connection to admin's database, and waits for that.
func killOthers(t *testing.T, admin *pgx.Conn) {
	const others = " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
	for left := 1; left > 0; {
		check(admin.QueryRow(t.Context(), "SELECT count(pg_terminate_backend(pid))"+others).Scan(&left))
	}
}

func setReadOnly(t *testing.T, admin *pgx.Conn, on bool) {
	must(admin.Exec(t.Context(), fmt.Sprintf("ALTER DATABASE %s SET default_transaction_read_only = %t", admin.Config().Database, on)))
}

func TestRecovery_KilledConnections(t *testing.T) {
	database := testpg.PostgresDatabase(t)
	admin := connect(t, database)
	s := open(t, database)
	s.stopSweeper()
	var version store.Version
	swap := func(value string) (err error) {
		version, err = s.Swap(t.Context(), "key", version, []byte(value), never)
		return err
	}
	for i, call := range []func() error{
		func() error { return swap("created") },
		func() error { return swap("changed") },
		func() error {
			record, err := s.Get(t.Context(), "key")
			if string(record.Value) != "changed" {
				return fmt.Errorf("read %q: %w", record.Value, err)
			}
			return nil
		},
		func() error {
			page, err := s.List(t.Context(), "", "", 10)
			if len(page) != 1 {
				return fmt.Errorf("listed %d: %w", len(page), err)
			}
			return nil
		},
		func() error { return swap("") },
	} {
		fillPool(t, s)
		killOthers(t, admin)
		if err := call(); err != nil {
			t.Fatalf("call %d: %v", i, err)
		}
	}
}

func TestRecovery_ReadOnlyConnections(t *testing.T) {
	database := testpg.PostgresDatabase(t)
	admin := connect(t, database)
	s := open(t, database)
	s.stopSweeper()
	setReadOnly(t, admin, true)
	s.pool.Reset()
	if _, err := s.Swap(t.Context(), "key", 0, []byte("value"), never); !hasCode(err, readOnlyTransaction) {
		t.Errorf("a write to a read-only database: %v", err)
	}
	fillPool(t, s)
	setReadOnly(t, admin, false)
	if _, err := s.Swap(t.Context(), "key", 0, []byte("value"), never); err != nil {
		t.Errorf("the first write once it is writable: %v", err)
	}
}

// A cutter is a proxy that can close a connection in place of a write's answer.
type cutter struct {
	url string
	// onCommit, if set, runs once when a write has committed, and has that answer cut.
	onCommit atomic.Pointer[func()]
}

func startCutter(t *testing.T, direct string) *cutter {
	u := must(url.Parse(direct))
	target := u.Host
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { check(listener.Close()) })
	u.Host = listener.Addr().String()
	c := &cutter{url: u.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go c.relay(client, must(net.Dial("tcp", target)))
		}
	}()
	return c
}

func (c *cutter) relay(client, server net.Conn) {
	defer func() { _ = client.Close() }()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		// A write's tag ends in its count of rows, and ReadyForQuery follows the commit.
		if bytes.Contains(buffer[:n], []byte(" 1\x00Z")) {
			if committed := c.onCommit.Swap(nil); committed != nil {
				(*committed)()
				return
			}
		}
		if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func TestRecovery_AnswerLostAfterCommit(t *testing.T) {
	direct := testpg.Postgres(t)
	proxy := startCutter(t, direct)
	s, other := open(t, proxy.url), open(t, direct)
	s.stopSweeper()

	proxy.onCommit.Store(new(func() {}))
	version, err := s.Swap(t.Context(), "key", 0, []byte("first"), never)
	if stored := must(other.Get(t.Context(), "key")); err != nil || stored.Version != version || proxy.onCommit.Load() != nil {
		t.Fatalf("got version %d, %v; the store has %d", version, err, stored.Version)
	}

	// A conflict would promise that nothing was written.
	proxy.onCommit.Store(new(func() {
		written := must(other.Get(t.Context(), "key"))
		must(other.Swap(t.Context(), "key", written.Version, []byte("third"), never))
	}))
	if _, err := s.Swap(t.Context(), "key", version, []byte("second"), never); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("a write that was overwritten before it could be checked: %v", err)
	}
}

func TestPgBouncer_Contract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, testpg.PgBouncer(t, testpg.Postgres(t))) })
}

func TestPgBouncer_SchemasShareConnections(t *testing.T) {
	database := testpg.PostgresDatabase(t)
	must(connect(t, database).Exec(t.Context(), `CREATE SCHEMA errand; CREATE SCHEMA "Other one"`))
	bouncer := testpg.PgBouncer(t, database)
	const writes = 20
	stores := map[string]*Store{}
	for _, schema := range []string{"errand", `"Other one"`} {
		stores[schema] = open(t, bouncer+"&search_path="+url.PathEscape(schema))
	}
	pool := must(pgxpool.New(t.Context(), bouncer))
	t.Cleanup(pool.Close)
	stores["public"] = must(New(t.Context(), pool, patient))
	t.Cleanup(func() { check(stores["public"].Close()) })

	var all sync.WaitGroup
	for schema, s := range stores {
		for i := range writes {
			all.Go(func() {
				_, swapErr := s.Swap(t.Context(), fmt.Sprint(i), 0, []byte(schema), never)
				record, getErr := s.Get(t.Context(), fmt.Sprint(i))
				_, listErr := s.List(t.Context(), "", "", writes)
				if err := errors.Join(swapErr, getErr, listErr); err != nil || string(record.Value) != schema {
					t.Errorf("in %s: read %q, %v", schema, record.Value, err)
				}
			})
		}
	}
	all.Wait()
	for schema := range stores {
		var rows int
		check(connect(t, database).QueryRow(t.Context(), "SELECT count(*) FROM "+schema+".poppy_records").Scan(&rows))
		if rows != writes {
			t.Errorf("%s has %d records, want %d", schema, rows, writes)
		}
	}
}

func TestPgBouncer_ReadOnlyConnections(t *testing.T) {
	database := testpg.PostgresDatabase(t)
	admin := connect(t, database)
	check(open(t, database).Close())
	setReadOnly(t, admin, true)
	s := open(t, testpg.PgBouncer(t, database))
	s.stopSweeper()
	// Transactions at once make PgBouncer open all three of its connections.
	var held []pgx.Tx
	for range 3 {
		held = append(held, must(s.pool.Begin(t.Context())))
	}
	for _, tx := range held {
		check(tx.Rollback(context.Background()))
	}
	setReadOnly(t, admin, false)
	failed := 0
	for i := range 20 {
		if _, err := s.Swap(t.Context(), fmt.Sprint(i), 0, []byte("value"), never); err != nil {
			failed++
		}
	}
	if failed > len(held) {
		t.Errorf("%d of 20 writes failed once the database was writable", failed)
	}
}
