package grants

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// probePause is how long a probe that has not been seen to help rules out another.
const probePause = 5 * time.Minute

// A probe is a refresh for a 401 that gave no reason. Such a 401 may be about a stale
// token, or about a login of the API's own, for which no refresh helps.
type probe struct {
	At time.Time `json:"at"`
	// Route is a digest of the request that was refused.
	Route string `json:"route"`
}

func (p probe) holds() bool { return time.Since(p.At) < probePause && !clock.Ahead(p.At) }

// Probe replaces a token that route has refused with no reason, unless that has lately
// been tried in vain, on any instance. It reports whether rejected is out of use.
func (a *Account) Probe(ctx context.Context, issuer Issuer, resource, route string, rejected *Credential) (bool, error) {
	at, client := tokenTarget{resource, issuer.TokenOwner()}, issuer.Issuer()
	if held, _ := a.state.Load().credential(at); held == nil {
		return false, nil // The token was not the account's.
	}
	job := "probe " + at.key()
	ctx, leave, err := appcode.Enter(ctx, a.jobKey(job))
	if err != nil {
		return false, err
	}
	defer leave()
	flight := a.detached(ctx, job, func(ctx context.Context) error {
		var claimed bool
		_, err := a.update(ctx, func(r *record) bool {
			claimed = r.claimProbe(at, route, rejected)
			return claimed
		})
		if err != nil || !claimed {
			return err
		}
		return a.refresh(ctx, client, at, rejected)
	})
	if err := a.awaitRefresh(ctx, flight, client, nil); err != nil {
		return false, err
	}
	held, _ := a.state.Load().credential(at)
	return held == nil || !held.is(rejected), nil
}

func (r *record) claimProbe(at tokenTarget, route string, rejected *Credential) bool {
	g := r.grantFor(at.resource)
	if g == nil || g.Tokens[at.key()].Value != rejected.Token.Value().Reveal() || g.Probes[at.key()].holds() {
		return false
	}
	maps.DeleteFunc(g.Probes, func(_ string, p probe) bool { return !p.holds() })
	if g.Probes == nil {
		g.Probes = map[string]probe{}
	}
	g.Probes[at.key()] = probe{At: time.Now(), Route: route}
	return true
}

// NoteAccepted ends the pause after a probe, once the route that began it takes a token.
// route is called only while there is such a pause.
func (a *Account) NoteAccepted(ctx context.Context, route func() string) error {
	helped := func(_ string, p probe) bool { return p.holds() && p.Route == route() }
	s := a.state.Load()
	if s == nil || !slices.ContainsFunc(s.record.Grants, func(g *grant) bool { return g.hasProbe(helped) }) {
		return nil
	}
	_, err := a.update(ctx, func(r *record) bool {
		var changed bool
		for _, g := range r.Grants {
			changed = changed || g.hasProbe(helped)
			maps.DeleteFunc(g.Probes, helped)
		}
		return changed
	})
	return err
}

func (g *grant) hasProbe(matches func(string, probe) bool) bool {
	for key, p := range g.Probes {
		if matches(key, p) {
			return true
		}
	}
	return false
}
