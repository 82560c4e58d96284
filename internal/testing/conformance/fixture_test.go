package conformance

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// A fixture is Alice's Session at a Company, in memory and in fake time.
type fixture struct {
	agenttest.Fixture
	s *poppy.Session
}

func withFixture(t *testing.T, opts poppytest.Options, test func(fixture), plugins ...poppy.Plugin) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		f := agenttest.Start(t, &opts)
		agent := f.Instance(func(c *poppy.Config) { c.Plugins = plugins })
		test(fixture{f, agenttest.Open(t, agent.User("alice"), f.Company, nil)})
	})
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// caller returns who the Company at co takes s for.
func (x fixture) caller(s *poppy.Session, co *poppytest.Company) *poppytest.Caller {
	x.Helper()
	agenttest.Get(x, s, co.APIURL("/cart"))
	requests := co.RequestsTo(http.MethodGet, "/v1/cart")
	return requests[len(requests)-1].Caller
}
