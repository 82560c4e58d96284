package destination

import (
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// PartyOf returns all the names by which company can be blocked.
func PartyOf(company *discovery.Company) guard.Party {
	party := guard.Party{Domain: company.Domain, Identifier: company.Identifier}
	if company.Issuer != nil {
		party.Resources = company.Issuer.ProtectedResources
	}
	return party
}
