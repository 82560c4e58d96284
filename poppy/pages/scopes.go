package pages

import (
	"context"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	// describeTimeout bounds the wait for Companies' documents, which are nearly always at hand.
	describeTimeout     = time.Second
	maxScopeDescription = 200
)

// A Scope is access to an account. Description is in the Company's words, if it gives any.
type Scope struct{ Name, Description string }

// A scopeList is scopes that are yet to be described, and their Company.
type scopeList struct {
	company string
	scopes  []Scope
}

// scopes returns names as Scopes, for [visit.describeScopes] to complete.
func (v *visit) scopes(company string, names []string) (scopes []Scope) {
	for _, name := range names {
		scopes = append(scopes, Scope{Name: name})
	}
	if len(scopes) > 0 && !v.alone {
		v.undescribed = append(v.undescribed, scopeList{company, scopes})
	}
	return scopes
}

func (v *visit) describeScopes() {
	ctx, cancel := context.WithTimeout(v.r.Context(), describeTimeout)
	defer cancel()
	var lookups sync.WaitGroup
	for _, list := range v.undescribed {
		lookups.Go(func() {
			company, err := v.agent.Discover(ctx, list.company)
			for i := 0; i < len(list.scopes) && err == nil; i++ { // Otherwise the names have to do.
				list.scopes[i].Description = plaintext.Shorten(plaintext.Line(company.Scopes[list.scopes[i].Name].Description), maxScopeDescription)
			}
		})
	}
	lookups.Wait()
}
