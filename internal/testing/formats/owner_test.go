package formats

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
)

func TestOwner_UnrecordedInFormat1(t *testing.T) {
	atTheFixturesTime(t, fromSQLite(t, "testdata/format1"), func(w fixture) {
		other := agenttest.New(w, w.company, func(c *poppy.Config) {
			c.ClientID = "https://brand.example/agent.json"
			c.Store = w.store
			c.SealingKeys = []poppy.SealingKey{must(poppy.ParseSealingKey(strings.Repeat("5a", 32)))}
		})
		if _, err := other.User("alice").Open(w.Context(), w.company.Domain(), nil); err == nil || !strings.Contains(err.Error(), agenttest.ClientID) {
			w.Errorf("the first to open it is another agent, and gets %v", err)
		}
		if doubts := agenttest.All(w, w.agent.InDoubt(w.Context())); len(doubts) != 1 {
			w.Errorf("its own agent then finds %d doubts", len(doubts))
		}
	})
}
