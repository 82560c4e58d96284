package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/storetest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return store.NewMemory() })
}

func Example() {
	ctx := context.Background()
	s := store.NewMemory()

	first, err := s.Swap(ctx, "greeting", 0, []byte("hello"), time.Time{})
	if err != nil {
		log.Fatal(err)
	}

	// Two writers read the same version. Only the first gets its way.
	for _, text := range []string{"good morning", "good night"} {
		_, err := s.Swap(ctx, "greeting", first, []byte(text), time.Now().Add(time.Hour))
		fmt.Printf("%s: conflict %v\n", text, errors.Is(err, store.ErrConflict))
	}

	record, err := s.Get(ctx, "greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("stored: %s\n", record.Value)
	// Output:
	// good morning: conflict false
	// good night: conflict true
	// stored: good morning
}
