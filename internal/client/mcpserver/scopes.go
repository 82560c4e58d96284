package mcpserver

import (
	"maps"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
)

// ScopesToOffer meets a service that wants the account and names no scope. A sign-in has
// to name some, and should name only what is needed (§4.7). least are those that change
// nothing, or the Company's only one. If there are none, the person chooses from unheld.
func ScopesToOffer(company *discovery.Company, held []string) (least, unheld []string) {
	listed := maps.Clone(company.Scopes)
	delete(listed, "poppy:browser-sign-in") // It serves no API, and can give all of the account (§4.7).
	delete(listed, "offline_access")        // It gives no access, and is added where an issuer needs it.
	unheld = slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(scope string) bool { return slices.Contains(held, scope) })
	if len(listed) == 1 {
		return slices.Collect(maps.Keys(listed)), unheld
	}
	return slices.DeleteFunc(slices.Clone(unheld), func(scope string) bool {
		return listed[scope].Hints == nil || listed[scope].Hints.Changes != discovery.ChangesNone
	}), unheld
}
