package signin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/session"
)

func namesIn(r sent) string {
	return joined(slices.DeleteFunc(slices.Sorted(maps.Keys(r.form)), func(name string) bool { return strings.HasPrefix(name, "client_") }))
}

func TestCredentialsAreAskedForByIssuerAndOnlyListedOnesAreSent(t *testing.T) {
	s := script(t, ok(tokens))
	s.offerMediated(`[{"name":"email","label":"E\u001bmail\n","secret":false},{"name":"password"}]`)
	var prompt CredentialPrompt
	must(s.SignIn(t.Context(), Mediated{Credentials: func(ctx context.Context, p CredentialPrompt) (map[string]session.Secret, error) {
		prompt = p
		values, err := typing().Credentials(ctx, p)
		values["card_pin"] = session.NewSecret("2580")
		return values, err
	}}, readOrders))(t)
	equal(t, "prompt", fmt.Sprint(prompt), "{"+issuerURL+" shop.example Kettle Shop [{email Email false} {password password true}] [orders:read]}")
	r := s.sent[0]
	equal(t, "sent", r.url.Path+" "+namesIn(r), "/token email grant_type password scope")
	equal(t, "grant_type", r.form.Get("grant_type"), "https://personalagentprotocol.org/grant/mediated-sign-in")
	equal(t, "password", r.form.Get("password"), password)
}

func TestAWrongCodeIsAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, answers(400, codeNeeded), answers(400, `{"error":"code_required","sign_in_id":"second"}`), refuses("code_required"), ok(tokens))
		flow := typing("000000", "111111", " "+oneTimeCode+"\r\n")
		var prompts []string
		ask := flow.Code
		flow.Code = func(ctx context.Context, p CodePrompt) (session.Secret, error) {
			prompts = append(prompts, fmt.Sprint(p.Attempt, " ", p.CompanyName, " ", p.Company, " ", p.SentTo, " ", time.Until(p.ExpiresAt)))
			return ask(ctx, p)
		}
		g := must(s.SignIn(t.Context(), flow, readOrders))(t)
		equal(t, "scopes", joined(g.Scopes), "orders:read")
		equal(t, "last prompt", prompts[2], "3 Kettle Shop shop.example Text to …71 5m0s")
		for i, want := range []string{signInID + " 000000", "second 111111", "second " + oneTimeCode} {
			r := s.sent[i+1]
			equal(t, "sent", namesIn(r), "grant_type one_time_code sign_in_id")
			equal(t, "ID and code", r.form.Get("sign_in_id")+" "+r.form.Get("one_time_code"), want)
			equal(t, "proof key", proofKey(t, r), proofKey(t, s.sent[0]))
		}
	})
}

func TestWrongCodesAreBounded(t *testing.T) {
	for limit, want := range map[int]int{0: 5, 2: 2} {
		s, flow := script(t, answers(400, codeNeeded)), typing("000000")
		flow.MaxCodeAttempts = limit
		wantError(t, errorOf(s.SignIn(t.Context(), flow, readOrders)), ErrInvalidGrant, fmt.Sprint("wrong ", want, " times"))
		s.wantRequests(1 + want)
	}
}

func TestCredentialsAreNeverRetried(t *testing.T) {
	for _, r := range []reply{refuses("invalid_grant"), refuses("expired_token"), refuses("code_required"), answers(503, codeNeeded), answers(429, codeNeeded), fails(io.EOF)} {
		s := script(t, r, ok(tokens))
		wantError(t, errorOf(s.SignIn(t.Context(), typing(oneTimeCode), readOrders)), nil)
		s.wantRequests(1)
	}
}

func TestAMissingCredentialSendsNothing(t *testing.T) {
	_, err := script(t).SignIn(t.Context(), Mediated{Credentials: func(context.Context, CredentialPrompt) (map[string]session.Secret, error) {
		return map[string]session.Secret{"email": session.NewSecret("ada@mail.example")}, nil
	}}, readOrders)
	wantError(t, err, nil, `"password"`)
}

func TestReservedOrRepeatedFieldNamesAreRefused(t *testing.T) {
	for _, name := range []string{"grant_type", "scope", "resource", "client_id", "client_assertion", "Client_Assertion_Type", "sign_in_id", "one_time_code", "pin", "", `a\nb`} {
		s := script(t)
		s.offerMediated(`[{"name":"pin"},{"name":"` + name + `"}]`)
		wantError(t, errorOf(s.SignIn(t.Context(), typing(), readOrders)), ErrUnavailable, "reserved, repeated")
	}
}

func TestAMediatedSignInResumesElsewhereWithoutTheCredentials(t *testing.T) {
	s := script(t, answers(400, codeNeeded), answers(429, ""), ok(tokens))
	g, p, err := s.StartMediated(t.Context(), typing(), readOrders)
	if g != nil || err != nil {
		t.Fatal(g, err)
	}
	if stored := p.Export().Reveal(); strings.Contains(stored, "Z4u9") || strings.Contains(stored, "ada@") {
		t.Error("the credentials were stored")
	}
	p = must(ImportPending(p.Export()))(t)
	equal(t, "SentTo", p.SentTo(), "Text to …71")
	_, err = s.FinishMediated(t.Context(), typing(oneTimeCode), p)
	if _, limited := errors.AsType[*session.RateLimitError](err); !limited {
		t.Fatalf("got %v", err)
	}
	must(s.FinishMediated(t.Context(), typing(oneTimeCode), p))(t)
}

func TestACodeThatNeverComesExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, flow, start := script(t, answers(400, codeNeeded)), typing(), time.Now()
		flow.Code = func(ctx context.Context, _ CodePrompt) (session.Secret, error) {
			<-ctx.Done()
			return session.Secret{}, ctx.Err()
		}
		wantError(t, errorOf(s.SignIn(t.Context(), flow, readOrders)), ErrExpired)
		equal(t, "time taken", time.Since(start), 5*time.Minute)
	})
}

func FuzzParseOffer(f *testing.F) {
	f.Add([]byte(`{"scopes":["a"],"fields":[{"name":"pin","label":"PIN","secret":true}]}`))
	f.Add([]byte(`{"fields":[{"name":"scope"},{"name":"\u0073cope"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		offer, _ := parseOffer(data)
		names := slices.Clone(reservedFields)
		for _, field := range offer.fields {
			if slices.Contains(names, field.Name) || field.Label == "" {
				t.Errorf("accepted %+v", field)
			}
			names = append(names, field.Name)
		}
	})
}
