package drafts_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestStoredDocuments_ReadersOwnVersions(t *testing.T) {
	for _, version := range []string{"0.1", "0.2", "0.3"} {
		synctest.Test(t, func(t *testing.T) {
			f := agenttest.Start(t, &poppytest.Options{InMemory: true, Version: version})
			for range 2 {
				agent := f.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{drafts.Plugin(nil)} })
				agenttest.Get(t, agenttest.Open(t, agent.User("alice"), f.Company, nil), f.Company.APIURL("/cart"))
				f.Must(agent.Close(t.Context()))
			}
			if fetches := len(f.Company.RequestsTo("GET", "/.well-known/poppy.json")); fetches != 1 {
				t.Errorf("%s: poppy.json was fetched %d times", version, fetches)
			}
			if _, err := f.Instance().Discover(t.Context(), f.Company.Domain()); !errors.Is(err, discovery.ErrUnsupportedVersion) {
				t.Errorf("%s: an Agent without the drafts got %v", version, err)
			}
		})
	}
}
