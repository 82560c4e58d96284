package session_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"

	"github.com/poppygo/poppy-go/session"
)

func refusing(status int, body string, challenges ...string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Www-Authenticate": challenges}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestARefusalIsToldFromTheAPIsOwnError(t *testing.T) {
	for _, c := range []struct {
		status     int
		body       string
		challenges []string
		want       string
	}{
		{401, "", []string{`Bearer scope="a b"`}, "insufficient_scope [a b]"},
		{401, "", []string{`Bearer`}, "insufficient_scope []"},
		{401, "", []string{`Bearer realm="x", DPoP algs="ES256", error="invalid_token"`}, "invalid_token []"},
		{401, "", []string{`Basic realm="x"`, `dpop ERROR = use_dpop_nonce`}, "use_dpop_nonce []"},
		{401, "", []string{`Negotiate YWJj==, Bearer error=invalid_token`}, "invalid_token []"},
		{403, "", []string{`Bearer realm="a \", error=\"invalid_token", error="insufficient_scope", scope=a`}, "insufficient_scope [a]"},
		{400, "\ufeff" + `{"error":"session_ended","more":1}`, nil, "session_ended []"},
		{400, `{"error":"invalid_session","error_description":7}`, nil, "invalid_session []"},
		{403, `{"error":"extension_required"}`, []string{`Bearer realm="x"`}, "extension_required []"},
		{401, "", []string{`Basic realm="Bearer", error="invalid_token"`}, ""},
		{401, `{"error":"invalid_token"}`, nil, ""},
		{400, "", []string{`Bearer error="invalid_request"`}, ""},
		{400, `{"error":{"code":"session_ended"}}`, nil, ""},
		{200, "", []string{`Bearer error="insufficient_scope"`}, ""},
		{500, `{"error":"session_ended"}`, nil, ""},
	} {
		resp, got := refusing(c.status, c.body, c.challenges...), ""
		if refusal := session.ReadRefusal("shop.example", resp); refusal != nil {
			got = fmt.Sprint(refusal.Code, " ", refusal.Scopes)
		}
		if body, _ := io.ReadAll(resp.Body); got != c.want || string(body) != c.body {
			t.Errorf("%d %s %q: got %q, want %q, and the body is now %q", c.status, c.body, c.challenges, got, c.want, body)
		}
	}
}

func TestARefusalDoesNotRepeatTheRequestsToken(t *testing.T) {
	for description, want := range map[string]string{"Invalid access token: AT9fK2xQ7m": "", "It expired": "It expired"} {
		resp := refusing(http.StatusUnauthorized, "", `Bearer error="invalid_token", error_description="`+description+`"`)
		resp.Request = &http.Request{Header: http.Header{"Authorization": {"Bearer AT9fK2xQ7m"}}}
		if got := session.ReadRefusal("shop.example", resp).Description; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzAQuotedParameterStaysOneValue(f *testing.F) {
	f.Add(`", error="invalid_token`)
	f.Add(`a\", Basic b=\`)
	f.Fuzz(func(t *testing.T, value string) {
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
		challenge := "Basic realm=" + quoted + ", DPoP resource_metadata=" + quoted + ", error=use_dpop_nonce"
		got := session.ReadRefusal("shop.example", refusing(http.StatusUnauthorized, "", challenge))
		if got == nil || got.Code != session.CodeUseDPoPNonce || got.ResourceMetadata != value || len(got.Scopes) > 0 {
			t.Errorf("%s: got %#v", challenge, got)
		}
	})
}

func FuzzReadRefusal(f *testing.F) {
	f.Add(`Bearer error="insufficient_scope", scope="a`+"\x1b"+`[2J", DPoP algs="ES256`, "")
	f.Add(`=,"\`, `{"error":"extension_required","extension":"a\nb","error_description":"\u001b"}`)
	f.Fuzz(func(t *testing.T, challenge, body string) {
		refusal := session.ReadRefusal("shop.example", refusing(http.StatusUnauthorized, body, challenge))
		if refusal != nil && strings.ContainsFunc(refusal.Error(), unicode.IsControl) {
			t.Errorf("the error has a control character: %q", refusal.Error())
		}
	})
}
