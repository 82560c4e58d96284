package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	driver "modernc.org/sqlite"

	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
)

// applicationID is "Ppy1". With user_version, the format, it sits in the file's header.
const applicationID = 0x50707931

// migrations[n] takes a database from format n to format n+1.
var migrations = []string{`
	CREATE TABLE records (
		key     BLOB NOT NULL PRIMARY KEY,
		version INTEGER NOT NULL,
		expires INTEGER, -- microseconds since 1970; NULL is never
		value   BLOB NOT NULL
	) STRICT;
	CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;`,
}

var errNotDatabase = errors.New("the file is not a SQLite database, and was left as it is: name another path")

// Options configure a [Store].
type Options struct {
	// Timeout bounds each call, Open included, and so the wait for a lock that
	// another process holds. The default is 10 seconds.
	Timeout time.Duration
	// SweepInterval is the time between cleanups of expired records. The default
	// is a minute. There is also one on opening.
	SweepInterval time.Duration
}

// Open opens the store in the file at path, creating the file and its folders if
// need be. The path is taken literally, not as a URI. Opts may be nil. The context
// covers only the opening.
//
// A file that holds anything else is refused and left as it is. So is a store in
// a newer format, with an error that matches [store.ErrNewerFormat].
func Open(ctx context.Context, path string, opts *Options) (*Store, error) {
	if path == "" || path == ":memory:" {
		return nil, errors.New("sqlite store: name a file, or use store.NewMemory to keep state in memory")
	}
	if opts == nil {
		opts = &Options{}
	}
	s := &Store{path: path}
	timing, err := durable.NewTiming(opts.Timeout, opts.SweepInterval)
	if err != nil {
		return nil, s.explain(err)
	}
	s.timeout = timing.Timeout
	file, err := prepareFile(path)
	if err != nil {
		return nil, s.explain(err)
	}
	// SQLite has one writer at a time, so ours queue here instead of polling its lock.
	if s.writer, err = connect(file, 1); err != nil {
		return nil, s.explain(err)
	}
	if s.readers, err = connect(file, max(4, runtime.GOMAXPROCS(0))); err != nil {
		return nil, s.explain(errors.Join(err, s.writer.Close()))
	}
	if err := s.do(ctx, func(ctx context.Context) error { return s.setUp(ctx, file) }); err != nil {
		return nil, errors.Join(err, s.readers.Close(), s.writer.Close())
	}
	s.stopSweeper = durable.StartSweeper(timing.SweepInterval, s.sweep)
	return s, nil
}

// creating is held while a file is created, because closing any descriptor of a
// file drops every lock that the process has on it, SQLite's included.
var creating sync.Mutex

// prepareFile returns the real, absolute path of the file. It creates a missing
// one itself, as SQLite would make it readable by all.
func prepareFile(path string) (string, error) {
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return "", err
		}
		if err := f.Close(); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	case info.IsDir():
		return "", errors.New("it is a folder: name a file in it")
	case !info.Mode().IsRegular(), info.Size() == 1: // SQLite takes a file of one byte for an empty one
		return "", errNotDatabase
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func connect(file string, conns int) (*sql.DB, error) {
	path := filepath.ToSlash(file)
	if !strings.HasPrefix(path, "/") { // a Windows drive
		path = "/" + path
	}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"mode":    {"rw"},
		"_txlock": {"immediate"},
		"_pragma": {
			"busy_timeout(20)", // Store.do tries again; SQLite's own long back-off would starve a process
			"synchronous(FULL)",
			"fullfsync(ON)",     // macOS's plain fsync stops at the drive's cache
			"secure_delete(ON)", // what is erased or resealed leaves no trace in free pages
			"journal_size_limit(8388608)",
		},
	}.Encode()}
	connector, err := driver.NewConnector(dsn.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db, nil
}

// setUp changes nothing until it knows that the file is ours, or empty.
func (s *Store) setUp(ctx context.Context, file string) error {
	format, err := readFormat(ctx, s.writer)
	if err != nil {
		return err
	}
	if err := restrict(file); err != nil {
		return err
	}
	var mode string
	if err := s.writer.QueryRowContext(ctx, "PRAGMA journal_mode = WAL").Scan(&mode); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system does not support a write-ahead log: move it to a local disk")
	}
	if format == len(migrations) {
		return nil
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		format, err := readFormat(ctx, tx) // another process may have got there first
		if err != nil {
			return err
		}
		script := strings.Join(migrations[format:], "\n") +
			fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, len(migrations))
		_, err = tx.ExecContext(ctx, script)
		return err
	})
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// readFormat returns the format of a database of ours, and zero for an empty one.
func readFormat(ctx context.Context, db querier) (int, error) {
	var id, format, objects int
	err := db.QueryRowContext(ctx, `
		SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &format, &objects)
	switch {
	case err != nil:
		return 0, err
	case id == 0 && format == 0 && objects == 0:
		return 0, nil
	case id != applicationID || format < 1:
		return 0, errors.New("the file is another application's database, and was left as it is: give the store a file of its own")
	}
	return format, durable.CheckFormat(format, len(migrations))
}

// restrict closes to others a file that was copied or restored with a wider mode.
// Companions that SQLite creates later take the mode of the file.
func restrict(file string) error {
	if runtime.GOOS == "windows" { // where access follows the folder
		return nil
	}
	for _, name := range []string{file, file + "-wal", file + "-shm"} {
		info, err := os.Stat(name)
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			err = os.Chmod(name, 0o600)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("making it private to its owner: %w", err)
		}
	}
	return nil
}
