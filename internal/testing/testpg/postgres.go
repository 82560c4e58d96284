// Package testpg gives tests a PostgreSQL server. It is apart from testenv so that
// pgx stays out of the go.sum of a program that does not use it.
package testpg

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

// Postgres returns a URL that leads to a new, empty schema on the server named
// by POPPY_TEST_POSTGRES. The schema is dropped when the test ends.
func Postgres(tb testing.TB) string {
	tb.Helper()
	u := postgresServer(tb)
	server := u.String()
	schema := "test_" + strings.ToLower(rand.Text())
	execute(tb, server, "CREATE SCHEMA "+schema)
	tb.Cleanup(func() { execute(tb, server, "DROP SCHEMA "+schema+" CASCADE") })

	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

// PostgresDatabase is like [Postgres], for a test that changes a database's settings
// or ends its connections: the whole database is new.
func PostgresDatabase(tb testing.TB) string {
	tb.Helper()
	u := postgresServer(tb)
	server := u.String()
	database := "test_" + strings.ToLower(rand.Text())
	execute(tb, server, "CREATE DATABASE "+database)
	tb.Cleanup(func() { execute(tb, server, "DROP DATABASE "+database+" WITH (FORCE)") })
	u.Path = "/" + database
	return u.String()
}

func postgresServer(tb testing.TB) *url.URL {
	tb.Helper()
	server := os.Getenv("POPPY_TEST_POSTGRES")
	if server == "" {
		testenv.Missing(tb, "PostgreSQL: export POPPY_TEST_POSTGRES=$(.ci/postgres start)")
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme == "" {
		tb.Fatal("POPPY_TEST_POSTGRES is not a postgres:// URL")
	}
	return u
}

func execute(tb testing.TB, server, statement string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, server)
	if err != nil {
		tb.Fatalf("POPPY_TEST_POSTGRES: %v", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	if err := conn.Exec(ctx, statement).Close(); err != nil {
		tb.Fatalf("%s: %v", statement, err)
	}
}
