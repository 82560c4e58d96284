package signin

import (
	"errors"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/session"
)

func TestIssuerError_ReadAtAnyStatus(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		wantError(t, call(script(t, answers(429, `{"error":"invalid_client"}`))), ErrAgentRefused)
		for _, limit := range []reply{
			refuses("slow_down"),
			answers(429, `{"error":"too_many_attempts"}`),
			answers(429, `{"error":"invalid_grant"}`, "Retry-After", "3"),
		} {
			err := call(script(t, limit))
			if _, ok := errors.AsType[*session.RateLimitError](err); !ok {
				t.Errorf("got %v, want a rate limit", err)
			}
		}
	})
}

func TestGrant_ScopesWithOtherSeparators(t *testing.T) {
	for granted, want := range map[string]string{
		`"a:r,a:w"`:             "a:r a:w",
		`"a:r, a:w, x+y"`:       "a:r a:w x+y",
		`"openid;a:w"`:          "a:w",
		`"a:r+a:w"`:             "a:r a:w",
		`"a:r%20a:w"`:           "a:r a:w",
		`"x+y,a:r"`:             "a:r x+y",
		`"[a:r, a:w]"`:          "a:r a:w",
		`["a:r a:w","x+y|all"]`: "a:r a:w x+y",
		`"a:r a:w,own"`:         "a:r", // The Company lists a scope of that name.
	} {
		s := script(t, ok(`{"access_token":"access-one","refresh_token":"refresh-one","token_type":"Bearer","scope":`+granted+`}`))
		s.Company.Scopes = map[string]discovery.Scope{"a:w,own": {}}
		grant := must(s.direct(Request{Scopes: []string{"a:r", "a:w", "x+y"}}))(t)
		equal(t, granted, joined(grant.Scopes), want)
	}
}
