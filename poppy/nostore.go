package poppy

import (
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrNoStore means that an Agent without [Config.Store] was to sign a User in, or to
// ask for their approval. A restart would forget a grant that has to be revoked, or
// an action that may have been performed. Nothing was shown or sent.
var ErrNoStore = problem.Application.New("this Agent has no Config.Store")

func (a *Agent) needStore(what string) error {
	if a.hasStore {
		return nil
	}
	return fmt.Errorf(`%s needs a store, and %w: make the Agent with local.Open(ctx, "state", config), from package poppy/local, `+
		`or for a test add Store: store.NewMemory()`, what, ErrNoStore)
}
