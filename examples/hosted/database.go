package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

// A database has poppy's store and the application's threads. It is made for one run, since
// the keys and the test Company are.
type database struct {
	store   store.Store
	threads *sql.DB
	closers []func() error
}

// openDatabase uses a new schema at postgresURL, or if that is empty SQLite in a temporary folder.
func openDatabase(ctx context.Context, postgresURL string) (*database, error) {
	d := &database{}
	var err error
	if postgresURL == "" {
		err = d.openSQLite(ctx)
	} else {
		err = d.openPostgres(ctx, postgresURL)
	}
	if err == nil {
		_, err = d.threads.ExecContext(ctx, threadsTable)
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *database) openSQLite(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "poppy-hosted")
	if err != nil {
		return err
	}
	d.closers = append(d.closers, func() error { return os.RemoveAll(dir) })
	records, err := sqlite.Open(ctx, filepath.Join(dir, "agent.db"), nil)
	if err != nil {
		return err
	}
	d.store, d.closers = records, append(d.closers, records.Close)
	// Package sqlite has registered the driver.
	if d.threads, err = sql.Open("sqlite", filepath.Join(dir, "threads.db")); err != nil {
		return err
	}
	d.threads.SetMaxOpenConns(1)
	d.closers = append(d.closers, d.threads.Close)
	return nil
}

func (d *database) openPostgres(ctx context.Context, url string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return errors.New("-postgres is not a PostgreSQL URL") // The parser's error could quote the password.
	}
	schema := "hosted_" + strings.ToLower(rand.Text())
	config.ConnConfig.RuntimeParams["search_path"] = schema
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, func() error {
		pool.Close()
		return nil
	})
	if _, err := pool.Exec(ctx, "create schema "+schema); err != nil {
		return err
	}
	d.closers = append(d.closers, func() error {
		_, err := pool.Exec(context.WithoutCancel(ctx), "drop schema "+schema+" cascade")
		return err
	})
	records, err := postgres.New(ctx, pool, nil)
	if err != nil {
		return err
	}
	d.store, d.threads = records, stdlib.OpenDBFromPool(pool)
	d.closers = append(d.closers, records.Close, d.threads.Close)
	return nil
}

// close removes all that was stored.
func (d *database) close() (err error) {
	for i := len(d.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, d.closers[i]())
	}
	return err
}
