package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
	"github.com/poppygo/poppy-go/poppy/store/storetest"
)

var (
	never   time.Time
	patient = &Options{Timeout: time.Minute}
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(tb testing.TB, url string) *Store {
	s := must(Open(tb.Context(), url, patient))
	tb.Cleanup(func() { check(s.Close()) })
	return s
}

// connect returns a connection of the test's own.
func connect(t *testing.T, url string) *pgx.Conn {
	conn := must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { check(conn.Close(context.Background())) })
	return conn
}

func count(t *testing.T, s *Store) (n int) {
	check(s.pool.QueryRow(t.Context(), "SELECT count(*) FROM "+s.table).Scan(&n))
	return n
}

func TestPostgresKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, testpg.Postgres(t)) })
}

// An application's pool may be set up for PgBouncer, or for stricter isolation.
func TestApplicationsOwnPoolKeepsTheContractAndStaysOpen(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		pool := must(pgxpool.New(t.Context(), testpg.Postgres(t)+"&default_query_exec_mode=exec&default_transaction_isolation=repeatable%20read"))
		s := must(New(t.Context(), pool, patient))
		t.Cleanup(func() {
			check(s.Close())
			check(pool.Ping(context.Background()))
			pool.Close()
		})
		return s
	})
}

func TestManyInstancesCreateTheTablesAtOnce(t *testing.T) {
	for _, extra := range []string{"", "&default_transaction_isolation=serializable"} {
		url := testpg.Postgres(t) + extra
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { open(t, url) })
		}
		wg.Wait()
		var rows int
		check(connect(t, url).QueryRow(t.Context(), "SELECT count(*) FROM poppy_format").Scan(&rows))
		if rows != 1 {
			t.Errorf("poppy_format has %d rows", rows)
		}
	}
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	url := testpg.Postgres(t)
	s := open(t, url)
	s.stopSweeper()
	must(s.Swap(t.Context(), "key", 0, []byte("expired, as this format sees it"), time.Unix(1, 0)))
	must(connect(t, url).Exec(t.Context(), "UPDATE poppy_format SET version = 7"))
	if _, err := Open(t.Context(), url, patient); !errors.Is(err, store.ErrNewerFormat) || !strings.Contains(err.Error(), "format 7") {
		t.Errorf("got %v", err)
	}
	var format int
	check(connect(t, url).QueryRow(t.Context(), "SELECT version FROM poppy_format").Scan(&format))
	if format != 7 || count(t, s) != 1 {
		t.Error("the tables were changed")
	}
}

func TestFormat1IsStillRead(t *testing.T) {
	url := testpg.Postgres(t)
	conn := must(pgx.Connect(t.Context(), url))
	must(conn.Exec(t.Context(), `
		CREATE TABLE poppy_format (version integer NOT NULL);
		CREATE TABLE poppy_records (key bytea PRIMARY KEY, version bigint NOT NULL, expires timestamptz, value bytea NOT NULL);
		CREATE INDEX poppy_records_by_expiry ON poppy_records (expires) WHERE expires IS NOT NULL;
		INSERT INTO poppy_format VALUES (1);
		INSERT INTO poppy_records VALUES ('a', 11, NULL, 'first'), ('b', 12, '2999-01-01Z', 'second'), ('c', 13, '2001-01-01Z', 'gone');`))
	check(conn.Close(t.Context()))
	var got string
	for _, r := range must(open(t, url).List(t.Context(), "", "", 10)) {
		got += fmt.Sprintf("%s %d %d %s; ", r.Key, r.Version, r.Expires.UTC().Year(), r.Value)
	}
	if got != "a 11 1 first; b 12 2999 second; " {
		t.Errorf("read %s", got)
	}
}

func TestLockedTableFailsInBoundedTime(t *testing.T) {
	url := testpg.Postgres(t)
	s := open(t, url)
	holder := must(connect(t, url).Begin(t.Context()))
	must(holder.Exec(t.Context(), "LOCK poppy_records"))
	hasty := *s
	hasty.timeout = 100 * time.Millisecond
	if _, err := hasty.Get(t.Context(), "key"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	check(holder.Rollback(t.Context()))
	must(s.Swap(t.Context(), "key", 0, []byte("value"), never))
}

func TestExpiredRecordsAreDeletedInBatches(t *testing.T) {
	url := testpg.Postgres(t)
	s := open(t, url)
	s.stopSweeper()
	must(s.Swap(t.Context(), "for ever", 0, []byte("value"), time.Unix(1<<62, 0)))
	must(s.pool.Exec(t.Context(), "INSERT INTO "+s.table+" SELECT i::text::bytea, i, '2001-01-01Z', 'value' FROM generate_series(1, 1000) i"))
	if n := must(s.sweep(t.Context())); n != durable.SweepBatch {
		t.Errorf("one sweep deleted %d", n)
	}
	open(t, url)
	for deadline := time.Now().Add(50 * time.Second); count(t, s) != 1; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d records are left, want 1", count(t, s))
		}
	}
}

// A planner with no statistics is tempted to fetch a whole prefix and sort it.
func TestListReadsOnlyItsPageAndLeavesNoSettingBehind(t *testing.T) {
	s := open(t, testpg.Postgres(t)+"&pool_max_conns=1")
	s.stopSweeper()
	must(s.pool.Exec(t.Context(), "INSERT INTO "+s.table+" SELECT ('user/' || md5(i::text))::bytea, i, NULL, 'value' FROM generate_series(1, 20000) i"))
	must(s.List(t.Context(), "user/", "", 256))
	must(s.pool.Exec(t.Context(), "SELECT pg_stat_force_next_flush()"))
	var read int
	var sorting string
	check(s.pool.QueryRow(t.Context(), `
		SELECT seq_tup_read + idx_tup_fetch, current_setting('enable_sort')
		FROM pg_stat_user_tables WHERE relid = $1::text::regclass`, s.table).Scan(&read, &sorting))
	if read < 256 || read > 300 || sorting != "on" {
		t.Errorf("a page of 256 read %d rows, and enable_sort is %s", read, sorting)
	}
}

func wantNoPassword(t *testing.T, url, want string, opts *Options) {
	t.Helper()
	_, err := Open(t.Context(), url, opts)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", url, err, want)
	}
	if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, "hunter") {
		t.Errorf("%s: the password is in %s", url, text)
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0")) // takes connections and never answers
	defer func() { _ = silent.Close() }()
	host, port, _ := net.SplitHostPort(silent.Addr().String())
	at := "@" + silent.Addr().String()
	for url, want := range map[string]string{
		"postgres://me:hunter2" + at + "/db":                            "deadline exceeded",
		" postgresql://me:hunter@hunter" + at + "/db\r\n":               "deadline exceeded",
		"host=" + host + " port=" + port + " user=me password=hunter2":  "deadline exceeded",
		"postgres://me:1/hunter" + at + "/db":                           "percent-encode",
		"postgres://me:hunter#hunter" + at + "/db":                      "percent-encode",
		"postgres://me:hunter%zz" + at + "/db":                          "percent-encode",
		"postgres://me:hunter2" + at + "/db?sslmode=wrong":              "its parameters",
		"mysql://me:hunter2" + at + "/db?a=b":                           "postgres://",
		"host=" + host + " port=" + port + " password = 'hunter hunter": "postgres://",
		" ": "empty",
	} {
		wantNoPassword(t, url, want, &Options{Timeout: 50 * time.Millisecond})
	}
}

func TestWrongPasswordIsSaidButNotShown(t *testing.T) {
	u := must(url.Parse(testpg.Postgres(t)))
	u.User = url.UserPassword("no_such_role", "hunter2")
	wantNoPassword(t, u.String(), "no_such_role", patient)
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"", "@", "a/b", "%zz", "a b", "?x=#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, noise string) {
		config, err := parseURL("postgres://me:hunter" + noise + "hunter@127.0.0.1/db")
		shown := fmt.Sprint(err)
		if err == nil {
			shown = config.ConnConfig.Host + config.ConnConfig.User + config.ConnConfig.Database
		}
		if strings.Contains(shown, "hunter") {
			t.Errorf("errors would show %q", shown)
		}
	})
}
