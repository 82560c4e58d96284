package serve

import (
	"errors"
	"strconv"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func TestToolPool_BoundedAndKeepsWhatIsHeld(t *testing.T) {
	f, pool := agenttest.Start(t, nil), newToolPool([]string{"shop.example"})
	agent := f.Instance()
	var all []*tools.Companies
	for i := range maxPooledUsers + 10 {
		companies, release, err := pool.hold(t.Context(), agent.User(strconv.Itoa(i)))
		f.Must(err)
		all = append(all, companies)
		if i > 0 {
			release()
		}
	}
	_, held := all[0].Resume(t.Context(), "none")
	_, dropped := all[1].Resume(t.Context(), "none")
	if len(pool.byUser) != maxPooledUsers || errors.Is(held, tools.ErrClosed) || !errors.Is(dropped, tools.ErrClosed) {
		t.Errorf("it has %d Users; the held one gives %v, and the oldest other %v", len(pool.byUser), held, dropped)
	}
}
