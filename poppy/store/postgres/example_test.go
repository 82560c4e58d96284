package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poppygo/poppy-go/poppy/store/postgres"
)

func ExampleOpen() {
	// A program passes the store to its agent as Config.Store.
	s, err := postgres.Open(context.Background(), os.Getenv("DATABASE_URL"), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = s.Close() }()
}

func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL")) // the application's own
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	s, err := postgres.New(ctx, pool, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = s.Close() }() // leaves the pool open
}
