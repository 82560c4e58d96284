package agenttest

import (
	"testing"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

// A Fixture is a test with a Company, and the store that the agent's instances share.
// A package's tests embed it, beside the steps of their own channel.
type Fixture struct {
	*testing.T
	Company *poppytest.Company
	Store   store.Store
}

// Start returns a Fixture with a new Company and an empty memory store. opts may be nil.
func Start(t *testing.T, opts *poppytest.Options) Fixture {
	t.Helper()
	return Fixture{t, poppytest.Start(t, opts), store.NewMemory()}
}

// Instance returns another instance of the agent, over f's store.
func (f Fixture) Instance(edits ...func(*poppy.Config)) *poppy.Agent {
	f.Helper()
	shareStore := func(c *poppy.Config) { c.Store = f.Store }
	return New(f.T, f.Company, append([]func(*poppy.Config){shareStore}, edits...)...)
}

// Must ends the test if err is not nil.
func (f Fixture) Must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}
