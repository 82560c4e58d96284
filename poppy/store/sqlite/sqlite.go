package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/internal/durable"
)

// live is the condition that a record has not expired at the time ?1.
const live = "(expires IS NULL OR expires > ?1)"

// A Store is a [store.Store] in a SQLite file. It is safe for concurrent use.
type Store struct {
	path            string
	timeout         time.Duration
	writer, readers *sql.DB
	stopSweeper     func()
}

var _ store.Store = (*Store)(nil)

// Close stops the cleanup of expired records and closes the file.
func (s *Store) Close() error {
	s.stopSweeper()
	return s.explain(errors.Join(s.readers.Close(), s.writer.Close()))
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) (store.Record, error) {
	var record store.Record
	err := s.do(ctx, func(ctx context.Context) (err error) {
		record, err = scan(s.readers.QueryRowContext(ctx,
			"SELECT key, version, expires, value FROM records WHERE key = ?2 AND "+live, now(), []byte(key)).Scan)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	return record, err
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := store.Validate(key, value); err != nil {
		return 0, err
	}
	var next store.Version
	if len(value) > 0 {
		next = durable.NewVersion()
	}
	err := s.do(ctx, func(ctx context.Context) error {
		return s.write(ctx, func(tx *sql.Tx) error {
			var current store.Version
			err := tx.QueryRowContext(ctx, "SELECT version FROM records WHERE key = ?2 AND "+live, now(), []byte(key)).Scan(&current)
			switch {
			case err != nil && !errors.Is(err, sql.ErrNoRows):
				return err
			case current != old:
				return store.ErrConflict
			case next == 0:
				_, err = tx.ExecContext(ctx, "DELETE FROM records WHERE key = ?", []byte(key))
				return err
			}
			_, err = tx.ExecContext(ctx, `
				INSERT INTO records (key, version, expires, value) VALUES (?, ?, ?, ?)
				ON CONFLICT (key) DO UPDATE SET version = excluded.version, expires = excluded.expires, value = excluded.value`,
				[]byte(key), int64(next), sql.NullInt64{Int64: micros(expires), Valid: !expires.IsZero()}, value)
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return next, nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	var page []store.Record
	from, to := durable.KeyRange(prefix, after)
	err := s.do(ctx, func(ctx context.Context) error {
		rows, err := s.readers.QueryContext(ctx,
			"SELECT key, version, expires, value FROM records WHERE key >= ?2 AND key < ?3 AND "+live+" ORDER BY key",
			now(), from, to)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		page = nil
		// SQLite reads a row only when asked, so stopping is the limit.
		for size := 0; len(page) < limit && size < store.PageBytes && rows.Next(); {
			record, err := scan(rows.Scan)
			if err != nil {
				return err
			}
			page = append(page, record)
			size += len(record.Value)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return page, nil
}

func (s *Store) sweep(ctx context.Context) (deleted int64, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		// Looking first spares an idle store the write lock.
		var due bool
		err := s.readers.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM records WHERE expires <= ?)", now()).Scan(&due)
		if err != nil || !due {
			return err
		}
		result, err := s.writer.ExecContext(ctx,
			"DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)", now(), durable.SweepBatch)
		if err != nil {
			return err
		}
		deleted, err = result.RowsAffected()
		return err
	})
	return deleted, err
}

// write runs change in a transaction that holds the write lock from its start.
func (s *Store) write(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// do runs attempt within the timeout, and again for as long as the file is locked.
func (s *Store) do(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	locked := false
	for {
		err := attempt(ctx)
		switch {
		case err == nil, errors.Is(err, store.ErrConflict):
			return err
		case ctx.Err() != nil && (locked || code(err) == codes.SQLITE_BUSY):
			return s.explain(fmt.Errorf("the file is locked by another program, or a stalled instance: %w", ctx.Err()))
		case ctx.Err() != nil:
			return s.explain(ctx.Err())
		case code(err) == codes.SQLITE_NOTADB:
			return s.explain(errNotDatabase)
		case code(err) != codes.SQLITE_BUSY:
			return s.explain(err)
		}
		locked = true
		// SQLite does not wait where two might deadlock, as when both turn on WAL.
		time.Sleep(rand.N(2 * time.Millisecond))
	}
}

func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite store %q: %w", s.path, err)
}

// code returns SQLite's primary result code in err, or zero.
func code(err error) int {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func scan(into func(...any) error) (store.Record, error) {
	var record store.Record
	var expires sql.NullInt64
	if err := into(&record.Key, &record.Version, &expires, &record.Value); err != nil {
		return store.Record{}, err
	}
	if expires.Valid {
		record.Expires = time.UnixMicro(expires.Int64)
	}
	return record, nil
}

func now() int64 { return time.Now().UnixMicro() }

func micros(t time.Time) int64 { return durable.Clamp(t).UnixMicro() }
