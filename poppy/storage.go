package poppy

import (
	"context"

	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store"
)

func openVault(config Config) (*vault.Vault, error) {
	opts := vault.Options{
		Unsealed: config.InsecureUnsealedStore, Timeout: config.Limits.StoreTimeout,
		Owner: vault.Owner{ClientID: config.ClientID, NamedIn: sessions.ClientIDIn}, Adopt: adoptFolder,
	}
	for _, key := range config.SealingKeys {
		opts.Keys = append(opts.Keys, key.bytes())
	}
	if config.Store == nil {
		config.Store = store.NewMemory()
	}
	return vault.New(config.Store, opts)
}

// Reseal rewrites under the first of [Config.SealingKeys] every record that is
// under another, and returns how many there were. It is safe beside running
// instances, and can be run again after an interruption.
func (a *Agent) Reseal(ctx context.Context) (int, error) { return a.vault.Reseal(ctx) }
