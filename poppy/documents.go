package poppy

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/poppygo/poppy-go/internal/lifecycle/documents"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// documentSource returns what lets the caches keep Companies' documents in the store.
func (a *Agent) documentSource(network Network, private map[string][]netip.Prefix) *copies.Source {
	source := &copies.Source{Vet: func(ctx context.Context, host string) error {
		if company := guard.CompanyOf(ctx); network.VetHost != nil && !guard.Within(host, company) {
			return network.VetHost(ctx, company, host)
		}
		return nil
	}}
	if !a.hasStore {
		return source
	}
	// A stored answer has no address or certificate to check, so it serves only under the same rules.
	rules := fmt.Sprint(network.InsecureAllowAnyAddress, network.RootCAs == nil)
	if network.RootCAs != nil {
		rules += fmt.Sprintf("%x", network.RootCAs.Subjects()) //nolint:staticcheck // only the system's roots are left out
	}
	a.storedDocuments = &documents.Store{Vault: a.vault, Logger: a.logger, Rules: func(company string) string {
		return rules + fmt.Sprint(private[company])
	}}
	source.Store = a.storedDocuments
	return source
}

// closeDocuments ends the revalidations that no caller waits for, and finishes saving.
func (a *Agent) closeDocuments(ctx context.Context) {
	a.sessions.Sites.Source.Stop()
	if a.storedDocuments != nil {
		a.storedDocuments.Flush(ctx)
	}
}
