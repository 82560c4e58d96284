package signin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
)

// everyForm is value in all the ways that it could be printed, logged or encoded,
// and so for each error that it wraps.
func everyForm(value any) string {
	var b bytes.Buffer
	hidden := struct{ value any }{value}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&b, verb+verb, value, hidden)
	}
	slog.New(slog.NewTextHandler(&b, nil)).Info("", "value", value)
	slog.New(slog.NewJSONHandler(&b, nil)).Info("", "value", value)
	_ = json.NewEncoder(&b).Encode(value)
	switch err := value.(type) {
	case interface{ Unwrap() error }:
		b.WriteString(everyForm(err.Unwrap()))
	case interface{ Unwrap() []error }:
		for _, wrapped := range err.Unwrap() {
			b.WriteString(everyForm(wrapped))
		}
	}
	return b.String()
}

func wantNoSecret(t *testing.T, value any, more ...string) {
	t.Helper()
	text := strings.ToLower(everyForm(value))
	for _, secret := range append(more, accessToken, oldRefresh, newRefresh, authCode, deviceCode, signInID, password, url.QueryEscape(password), oneTimeCode) {
		if part := secret[:min(len(secret), 10)]; part != "" && strings.Contains(text, strings.ToLower(part)) {
			t.Errorf("%T shows %q: %.300s", value, secret, text)
		}
	}
}

func TestNoPublicValueShowsASecret(t *testing.T) {
	for p := range eachPending(t) {
		wantNoSecret(t, p, p.code.Reveal(), p.key.Export().Reveal())
		wantNoSecret(t, *p, p.code.Reveal(), p.key.Export().Reveal())
		wantNoSecret(t, p.Export(), p.code.Reveal())
	}
	g := must(script(t, ok(tokens)).direct(readOrders))(t)
	for _, value := range []any{g, *g, g.Token, *g.Token} {
		wantNoSecret(t, value, g.DPoPKey.Export().Reveal())
	}
}

func TestNoErrorHoldsASecretThatTheIssuerRepeats(t *testing.T) {
	quoted := func(s string) string { data, _ := json.Marshal(s); return string(data) }
	echoes := map[string]func(secret string) reply{
		"description": func(s string) reply {
			return answers(400, `{"error":"invalid_grant","error_description":`+quoted("bad: "+s)+`}`)
		},
		"description, in part and in capitals": func(s string) reply {
			return answers(400, `{"error":"invalid_grant","error_description":`+quoted(strings.ToUpper(s[:min(len(s), 11)])+"…")+`}`)
		},
		"description, escaped": func(s string) reply {
			return answers(400, `{"error":"invalid_client","error_description":`+quoted(url.QueryEscape(s))+`}`)
		},
		"code":           func(s string) reply { return answers(400, `{"error":`+quoted(strings.ToLower(s))+`}`) },
		"page":           func(s string) reply { return answers(404, "<p>"+s) },
		"broken JSON":    func(s string) reply { return ok(`{` + quoted(s) + `:1,` + quoted(s) + `:2,"error":"x"}`) },
		"redirect":       func(s string) reply { return answers(307, "", "Location", "https://other.example/%zz?"+s) },
		"malformed HTTP": func(s string) reply { return fails(fmt.Errorf("malformed HTTP response %q", s)) },
	}
	type path struct {
		before []reply
		call   func(*scripted) error
		params string
	}
	paths := map[string]path{
		"code exchange":        {nil, calls()["code exchange"], "code code_verifier"},
		"pushed request":       {nil, calls()["pushed request"], "state"},
		"device authorization": {nil, calls()["device authorization"], ""},
		"credentials":          {nil, calls()["mediated"], "password"},
		"refresh":              {nil, calls()["refresh"], "refresh_token"},
		"revocation":           {nil, calls()["revocation"], "token"},
		"poll": {[]reply{deviceAnswer(map[string]any{"expires_in": 8})}, func(s *scripted) error {
			return errorOf(s.SignIn(s.t.Context(), showing, readOrders))
		}, "device_code"},
		"one-time code": {[]reply{answers(400, codeNeeded)}, func(s *scripted) error {
			return errorOf(s.SignIn(s.t.Context(), typing(oneTimeCode), readOrders))
		}, "one_time_code sign_in_id password"},
	}
	for pathName, p := range paths {
		for echoName, echo := range echoes {
			t.Run(pathName+"/"+echoName, func(t *testing.T) {
				for _, param := range strings.Fields(p.params + " client_assertion") {
					synctest.Test(t, func(t *testing.T) {
						secret := password
						err := p.call(script(t, append(p.before, func(r *http.Request) (*http.Response, error) {
							if param != "password" {
								secret = r.PostForm.Get(param)
							}
							return echo(secret)(r)
						})...))
						// A revocation's answer is its status alone.
						if pathName != "revocation" || echoName != "broken JSON" {
							wantError(t, err, nil)
						}
						wantNoSecret(t, err, secret)
					})
				}
			})
		}
	}
}

func TestTokensInAnUnusableAnswerReachNoError(t *testing.T) {
	for _, r := range []reply{
		answers(500, tokens), ok(tokens + "}"), tokensWith(`"token_type":"x"`),
		ok(`{"access_token":"` + accessToken + `","token_type":"` + newRefresh + `"}`),
		tokensWith(`"error":"server_error","error_description":"lost ` + accessToken + `"`),
	} {
		_, err := script(t, r).direct(readOrders)
		wantError(t, err, nil)
		wantNoSecret(t, err)
	}
}

func TestSentToCannotShowThePasswordBack(t *testing.T) {
	leak := answers(400, `{"error":"code_required","sign_in_id":"i","sent_to":"owner of `+password+`"}`)
	s := script(t, leak)
	_, p, err := s.StartMediated(t.Context(), typing(), readOrders)
	wantNoSecret(t, must(p, err)(t).SentTo())
	wantError(t, errorOf(s.FinishMediated(t.Context(), typing("0"), p)), ErrInvalidGrant)
	wantNoSecret(t, p.SentTo())
}
