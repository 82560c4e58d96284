package postgres

import (
	"context"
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
	// recordsTable gets its schema when a statement is sent.
	recordsTable = "poppy_records"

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
)

// A Store is a [store.Store] in PostgreSQL. It is safe for concurrent use.
type Store struct {
	pool        *pgxpool.Pool
	ownsPool    bool
	table       string // with its schema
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
	records, err := s.query(ctx, statement{getRecord, []any{[]byte(key)}})
	if len(records) == 0 {
		return store.Record{}, err
	}
	return records[0], nil
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := store.Validate(key, value); err != nil {
		return 0, err
	}
	var (
		next   store.Version
		swap   statement
		expiry = pgtype.Timestamptz{Time: durable.Clamp(expires), Valid: !expires.IsZero()}
	)
	switch {
	case len(value) == 0 && old == 0:
		swap = statement{recordAbsent, []any{[]byte(key)}}
	case len(value) == 0:
		swap = statement{deleteRecord, []any{[]byte(key), int64(old)}}
	case old == 0:
		next = durable.NewVersion()
		swap = statement{createRecord, []any{[]byte(key), int64(next), expiry, value}}
	default:
		next = durable.NewVersion()
		swap = statement{updateRecord, []any{[]byte(key), int64(next), expiry, value, int64(old)}}
	}
	matched, unanswered, err := s.exec(ctx, swap)
	switch {
	case matched > 0:
		return next, nil
	// Where the server's default isolation is stricter, this is how it says that another writer won.
	case err != nil && !hasCode(err, serializationFailure):
		return 0, err
	case unanswered == nil:
		return 0, store.ErrConflict
	}
	// The writer that won may be this one, on the connection that died.
	record, err := s.Get(ctx, key)
	if err == nil && next != 0 && record.Version == next {
		return next, nil
	}
	return 0, explain(unanswered)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	from, to := durable.KeyRange(prefix, after)
	return s.query(ctx, statement{sql: walkTheIndex}, statement{listRecords, []any{from, to, int64(max(limit, 0)), int64(store.PageBytes)}})
}

func (s *Store) sweep(ctx context.Context) (int64, error) {
	rows, _, err := s.exec(ctx, statement{sweepRecords, []any{int64(durable.SweepBatch)}})
	return rows, err
}

// exec returns how many rows st counted. unanswered is the error of a try whose
// connection died, and which may have taken effect.
func (s *Store) exec(ctx context.Context, st statement) (rows int64, unanswered, err error) {
	err = s.withConnection(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		result, err := s.send(ctx, conn, st)
		if err == nil {
			rows = result.CommandTag.RowsAffected()
		} else if conn.IsClosed() {
			unanswered = err
		}
		return err
	})
	return rows, unanswered, err
}

// query returns the records that the last of statements selects.
func (s *Store) query(ctx context.Context, statements ...statement) (records []store.Record, err error) {
	err = s.withConnection(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		result, err := s.send(ctx, conn, statements...)
		if err == nil {
			records, err = scan(conn.TypeMap(), result)
		}
		return err
	})
	return records, err
}

func scan(types *pgtype.Map, result *pgconn.Result) ([]store.Record, error) {
	records := make([]store.Record, 0, len(result.Rows))
	for _, row := range result.Rows {
		var (
			key, value []byte
			version    int64
			expires    pgtype.Timestamptz
		)
		if err := pgx.ScanRow(types, result.FieldDescriptions, row, &key, &version, &expires, &value); err != nil {
			return nil, err
		}
		records = append(records, store.Record{Key: string(key), Value: value, Version: store.Version(version), Expires: expires.Time})
	}
	return records, nil
}

func explain(err error) error { return fmt.Errorf("postgres store: %w", err) }
