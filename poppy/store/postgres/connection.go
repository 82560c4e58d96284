package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The server's error codes.
const (
	readOnlyTransaction  = "25006"
	serializationFailure = "40001"
)

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// withConnection runs work, and once more on a new connection if the first was
// dead or read-only. A restart or a failover leaves the whole pool so.
func (s *Store) withConnection(ctx context.Context, work func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var unusable bool
	try := func(pooled *pgxpool.Conn) error {
		conn := pooled.Conn()
		err := work(ctx, conn)
		readOnly := hasCode(err, readOnlyTransaction)
		if readOnly {
			// The pool closes a connection that is left in a transaction, and PgBouncer
			// then closes its own to the server, which is the one that is read-only.
			_, _ = conn.Exec(ctx, "BEGIN")
		}
		unusable = readOnly || err != nil && conn.IsClosed()
		return err
	}
	err := s.pool.AcquireFunc(ctx, try)
	if unusable && ctx.Err() == nil {
		s.pool.Reset()
		err = s.pool.AcquireFunc(ctx, try)
	}
	if err != nil {
		return explain(err)
	}
	return nil
}

// A statement is SQL with its arguments, whose Go types give their SQL types.
type statement struct {
	sql  string
	args []any
}

// send runs statements as one transaction in one round trip, and returns the last
// one's result. It prepares none, whatever the pool's default: behind PgBouncer,
// the next transaction can reach another connection to the server.
func (s *Store) send(ctx context.Context, conn *pgx.Conn, statements ...statement) (*pgconn.Result, error) {
	binary := []int16{pgx.BinaryFormatCode}
	var batch pgconn.Batch
	for _, st := range statements {
		var oids []uint32
		var values [][]byte
		for _, arg := range st.args {
			sqlType, _ := conn.TypeMap().TypeForValue(arg)
			value, err := conn.TypeMap().Encode(sqlType.OID, pgx.BinaryFormatCode, arg, []byte{})
			if err != nil {
				return nil, err
			}
			oids = append(oids, sqlType.OID)
			values = append(values, value)
		}
		batch.ExecParams(strings.ReplaceAll(st.sql, recordsTable, s.table), values, oids, binary, binary)
	}
	results, err := conn.PgConn().ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[len(results)-1], nil
}
