package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
)

const (
	live = "(expires IS NULL OR expires > clock_timestamp())"

	getRecord = "SELECT key, version, expires, value FROM poppy_records WHERE key = $1 AND " + live

	// Each form of Swap is one statement, which counts one row if the version matched.
	createRecord = `
		INSERT INTO poppy_records AS r (key, version, expires, value) VALUES ($1, $2, $3, $4)
		ON CONFLICT (key) DO UPDATE SET version = excluded.version, expires = excluded.expires, value = excluded.value
		WHERE r.expires <= clock_timestamp()`
	updateRecord = "UPDATE poppy_records SET version = $2, expires = $3, value = $4 WHERE key = $1 AND version = $5 AND " + live
	deleteRecord = "DELETE FROM poppy_records WHERE key = $1 AND version = $2 AND " + live
	recordAbsent = "SELECT WHERE NOT EXISTS (SELECT FROM poppy_records WHERE key = $1 AND " + live + ")"

	// With poor statistics the planner would fetch a whole prefix and sort it, for
	// every page. This lasts until the end of the batch that it is sent in.
	walkTheIndex = "SELECT set_config('enable_sort', 'off', true)"

	// The server knows a value's length without reading it, so those past the bound cost nothing.
	listRecords = `
		SELECT key, version, expires, value FROM (
			SELECT *, sum(octet_length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - octet_length(value) AS bytes_before
			FROM poppy_records WHERE key >= $1 AND key < $2 AND ` + live + ` ORDER BY key LIMIT $3
		) AS page WHERE bytes_before < $4 ORDER BY key`

	// Instances that sweep at once skip each other's rows, and those being written.
	sweepRecords = `
		DELETE FROM poppy_records WHERE key = ANY (ARRAY(
			SELECT key FROM poppy_records WHERE expires <= now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`

	serializationFailure = "40001"
)

// A Store is a [store.Store] in PostgreSQL. It is safe for concurrent use.
type Store struct {
	pool        *pgxpool.Pool
	ownsPool    bool
	timeout     time.Duration
	stopSweeper func()
}

var _ store.Store = (*Store)(nil)

// Close stops the cleanup of expired records, and closes the pool if [Open] made it.
// It always returns nil.
func (s *Store) Close() error {
	s.stopSweeper()
	if s.ownsPool {
		s.pool.Close()
	}
	return nil
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) (store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	record, err := scan(s.pool.QueryRow(ctx, getRecord, []byte(key)))
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return store.Record{}, explain(err)
	}
	return record, nil
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := store.Validate(key, value); err != nil {
		return 0, err
	}
	var (
		next    store.Version
		matched int64
		err     error
		expiry  = pgtype.Timestamptz{Time: durable.Clamp(expires), Valid: !expires.IsZero()}
	)
	switch {
	case len(value) == 0 && old == 0:
		matched, err = s.exec(ctx, recordAbsent, []byte(key))
	case len(value) == 0:
		matched, err = s.exec(ctx, deleteRecord, []byte(key), int64(old))
	case old == 0:
		next = durable.NewVersion()
		matched, err = s.exec(ctx, createRecord, []byte(key), int64(next), expiry, value)
	default:
		next = durable.NewVersion()
		matched, err = s.exec(ctx, updateRecord, []byte(key), int64(next), expiry, value, int64(old))
	}
	// Where the server's default isolation is stricter, this is how it says that another writer won.
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == serializationFailure {
		return 0, store.ErrConflict
	}
	if err != nil {
		return 0, err
	}
	if matched == 0 {
		return 0, store.ErrConflict
	}
	return next, nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	from, to := durable.KeyRange(prefix, after)
	var page []store.Record
	var batch pgx.Batch
	batch.Queue(walkTheIndex)
	batch.Queue(listRecords, from, to, max(limit, 0), store.PageBytes).Query(func(rows pgx.Rows) (err error) {
		page, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (store.Record, error) { return scan(row) })
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, explain(err)
	}
	return page, nil
}

func (s *Store) sweep(ctx context.Context) (int64, error) {
	return s.exec(ctx, sweepRecords, durable.SweepBatch)
}

func (s *Store) exec(ctx context.Context, statement string, args ...any) (rows int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	tag, err := s.pool.Exec(ctx, statement, args...)
	if err != nil {
		return 0, explain(err)
	}
	return tag.RowsAffected(), nil
}

func scan(row pgx.Row) (store.Record, error) {
	var (
		key, value []byte
		version    int64
		expires    pgtype.Timestamptz
	)
	err := row.Scan(&key, &version, &expires, &value)
	return store.Record{Key: string(key), Value: value, Version: store.Version(version), Expires: expires.Time}, err
}

func explain(err error) error { return fmt.Errorf("postgres store: %w", err) }
