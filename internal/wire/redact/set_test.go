package redact

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
)

func jwtOfType(typ string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(`{"typ":"`+typ+`","alg":"ES256"}`)) + ".Y2xhaW1z.c2lnbmF0dXJl"
}

func TestOnlyJWTsOfTheSessionOrOfAFurtherTypeAreRemoved(t *testing.T) {
	var s Set
	for typ, want := range map[string]bool{"poppy-session+jwt": true, "poppy-delegation+jwt": true, "dpop+jwt": true, "further": true, "at+jwt": false, "JWT": false} {
		if got := s.Text("saw "+jwtOfType(typ)+"!", "further"); (got == "saw "+Redacted+"!") != want {
			t.Errorf("%s: %s", typ, got)
		}
	}
}

func TestReplace_OneSecretInsideAnother(t *testing.T) {
	var s Set
	s.Add(ShortestToken, "12345678", "", "short")
	s.Add(ShortestToken, "head-12345678-tail")
	if got := s.Replace("short: head-12345678-tail, 12345678"); got != "short: [redacted], [redacted]" {
		t.Error(got)
	}
}

func FuzzNoSpellingOfATokenIsLeft(f *testing.F) {
	f.Add("a/b+c=defgh", "Bearer ", " was refused")
	f.Add("aaaaaaaa", "aaa", jwtOfType("dpop+jwt"))
	f.Fuzz(func(t *testing.T, token, before, after string) {
		if len(token) < ShortestToken || strings.Contains(token, "[") || strings.Contains(token, "]") || strings.Contains(Redacted, token) {
			return // The last three could be made of what replaces them.
		}
		var s Set
		s.Add(ShortestToken, token)
		for _, spelling := range []string{token, url.QueryEscape(token), strings.ReplaceAll(token, "/", `\/`)} {
			if got := s.Text(before + spelling + after); strings.Contains(got, spelling) || strings.Contains(got, token) {
				t.Errorf("%q is still in %q", spelling, got)
			}
		}
	})
}
