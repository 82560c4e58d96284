package storetest_test

import (
	"testing"

	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/storetest"
)

// The suite is called from a test of your own.
func ExampleRun() {
	_ = func(t *testing.T) {
		storetest.Run(t, func(*testing.T) store.Store {
			return store.NewMemory() // in its place, a new and empty store of yours
		})
	}
}
