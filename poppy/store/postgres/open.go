package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
)

// migrationLock is the advisory lock held while tables change: "poppy-go".
const migrationLock int64 = 0x706f7070792d676f

// unprepared keeps a statement from outliving its transaction, as PgBouncer needs.
const unprepared = pgx.QueryExecModeExec

// migrations[n] takes a database from format n to format n+1.
var migrations = []string{`
	CREATE TABLE poppy_format (version integer NOT NULL);
	INSERT INTO poppy_format VALUES (0);
	CREATE TABLE poppy_records (
		key     bytea PRIMARY KEY, -- not text, whose order depends on the locale
		version bigint NOT NULL,
		expires timestamptz,       -- NULL is never
		value   bytea NOT NULL
	);
	ALTER TABLE poppy_records ALTER value SET STORAGE EXTERNAL; -- sealed values do not compress
	CREATE INDEX poppy_records_by_expiry ON poppy_records (expires) WHERE expires IS NOT NULL;`,
}

// Options configure a [Store].
type Options struct {
	// Timeout bounds each call, Open and New included. The default is 10 seconds.
	Timeout time.Duration
	// SweepInterval is the time between cleanups of expired records. The default
	// is a minute. There is also one on opening.
	SweepInterval time.Duration
}

// Open connects to the database at url, and is otherwise like [New]. The url is a
// postgres:// URL or keyword=value pairs, as [pgxpool.ParseConfig] reads them. No
// error repeats it, or its password. Its search_path chooses the tables' schema,
// behind PgBouncer too.
func Open(ctx context.Context, url string, opts *Options) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, explain(err)
	}
	// PgBouncer refuses a connection that asks for a search_path.
	searchPath := config.ConnConfig.RuntimeParams["search_path"]
	delete(config.ConnConfig.RuntimeParams, "search_path")
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, explain(err)
	}
	s, err := newStore(ctx, pool, searchPath, opts)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

// New returns a store on a pool that stays the caller's to close. It creates or
// migrates the tables, which any number of instances may try at once. Tables in a
// newer format are left as they are, with an error that matches
// [store.ErrNewerFormat]. Opts may be nil. The context covers only the opening.
func New(ctx context.Context, pool *pgxpool.Pool, opts *Options) (*Store, error) {
	return newStore(ctx, pool, "", opts)
}

// newStore looks for the tables on searchPath, or on the pool's own if that is "".
func newStore(ctx context.Context, pool *pgxpool.Pool, searchPath string, opts *Options) (*Store, error) {
	if pool == nil {
		return nil, explain(errors.New("the pool is nil"))
	}
	if opts == nil {
		opts = &Options{}
	}
	timing, err := durable.NewTiming(opts.Timeout, opts.SweepInterval)
	if err != nil {
		return nil, explain(err)
	}
	s := &Store{pool: pool, timeout: timing.Timeout}
	err = s.withConnection(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// Whatever the server's default, a statement must see what was committed while we waited for the lock.
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			return s.findTables(ctx, tx, searchPath)
		})
	})
	if err != nil {
		return nil, err
	}
	s.stopSweeper = durable.StartSweeper(timing.SweepInterval, s.sweep)
	return s, nil
}

// findTables brings the tables up to date and notes their schema, so that no later
// statement depends on a connection's settings.
func (s *Store) findTables(ctx context.Context, tx pgx.Tx, searchPath string) error {
	if searchPath != "" {
		if _, err := tx.Exec(ctx, "SELECT set_config('search_path', $1, true)", unprepared, searchPath); err != nil {
			return fmt.Errorf("setting the search_path: %w", err)
		}
	}
	if err := migrate(ctx, tx); err != nil {
		return err
	}
	return tx.QueryRow(ctx, `SELECT format('%s.%I', relnamespace::regnamespace, relname)
		FROM pg_catalog.pg_class WHERE oid = 'poppy_records'::regclass`, unprepared).Scan(&s.table)
}

func migrate(ctx context.Context, tx pgx.Tx) error {
	format, err := readFormat(ctx, tx)
	if err != nil || format == len(migrations) {
		return err
	}
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", unprepared, migrationLock); err != nil {
		return fmt.Errorf("waiting for another instance to create the tables: %w", err)
	}
	if format, err = readFormat(ctx, tx); err != nil || format == len(migrations) {
		return err
	}
	script := strings.Join(migrations[format:], "\n") + fmt.Sprintf("UPDATE poppy_format SET version = %d;", len(migrations))
	if _, err := tx.Exec(ctx, script); err != nil {
		return fmt.Errorf("creating the tables, which needs the CREATE privilege on a schema in the search_path: %w", err)
	}
	return nil
}

// readFormat returns zero if there are no tables yet.
func readFormat(ctx context.Context, tx pgx.Tx) (int, error) {
	// Not to_regclass, whose cache can miss a table made while we waited for the lock.
	var exists bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (
		SELECT FROM pg_catalog.pg_tables WHERE tablename = 'poppy_format' AND schemaname = ANY (current_schemas(false)))`, unprepared).Scan(&exists)
	if err != nil || !exists {
		return 0, err
	}
	var format int
	if err := tx.QueryRow(ctx, "SELECT version FROM poppy_format WHERE version > 0", unprepared).Scan(&format); err != nil {
		return 0, fmt.Errorf("reading the version in poppy_format: %w", err)
	}
	return format, durable.CheckFormat(format, len(migrations))
}

func parseURL(url string) (*pgxpool.Config, error) {
	url = strings.TrimSpace(url)
	if url == "" {
		return nil, errors.New("the URL is empty: give one like postgres://user:password@host/database")
	}
	// pgx's own error quotes the URL, and hides the password only where it can find it.
	malformed := errors.New("the URL cannot be used, and is not shown as it may hold a password: " +
		"write it as postgres://user:password@host:5432/database, percent-encode any of @ / ? # % in its parts, " +
		"and check its parameters and the files that they name")
	if scheme, rest, ok := strings.Cut(url, "://"); ok && !strings.Contains(scheme, "=") {
		if scheme != "postgres" && scheme != "postgresql" {
			return nil, malformed
		}
		if at := strings.LastIndex(rest, "@"); at >= 0 {
			// Part of such a password would be taken for the host or database, which errors name.
			if strings.ContainsAny(rest[:at], "/?#") {
				return nil, malformed
			}
			url = scheme + "://" + strings.ReplaceAll(rest[:at], "@", "%40") + rest[at:]
		}
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, malformed
	}
	return config, nil
}
