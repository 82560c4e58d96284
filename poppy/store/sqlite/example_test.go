package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "errand")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	// A program passes the store to its agent as Config.Store.
	s, err := sqlite.Open(ctx, filepath.Join(dir, "state.db"), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = s.Close() }()

	if _, err := s.Swap(ctx, "greeting", 0, []byte("hello"), time.Time{}); err != nil {
		log.Fatal(err)
	}
	record, err := s.Get(ctx, "greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", record.Value)
	// Output: hello
}
