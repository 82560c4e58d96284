package guard

import (
	"errors"
	"net/url"
	"strings"
	"testing"
)

var unusableURLs = map[string]string{
	"":                                   "must begin with https://",
	"http://shop.example/?key=" + secret: "must begin with https://",
	"//shop.example/#" + secret:          "must begin with https://",
	"alice:" + secret + "@shop.example":  "must begin with https://",
	"https:shop.example":                 "no host",
	"https://:443/":                      "no host",
	"https:/alice:" + secret + "@shop.example":         "no host",
	"https://" + secret + "@shop.example":              "user name",
	"https://evil.example>.shop.example":               "punctuation",
	"https://evil.example),.shop.example":              "punctuation",
	"https://shop.example:65536":                       "port",
	"https://alice:" + secret + "/":                    "malformed",
	"https://shop.example/\x1b?key=" + secret:          "malformed",
	"https://shop.example/#\x1b[2J\n":                  "malformed",
	"https://shop.example/\u009b2J":                    "malformed",
	"https://" + strings.Repeat("é.", 400) + "example": "too long",
}

func TestParseHTTPSNamesTheFaultAndNoSecret(t *testing.T) {
	for raw, want := range unusableURLs {
		_, err := ParseHTTPS(raw)
		wantText(t, err, want)
		if !errors.Is(err, ErrNotHTTPS) {
			t.Errorf("%q: %v", raw, err)
		}
	}
}

func TestAuthorityKeepsEveryPortBut443(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTPS://Shop.Example:443/a": "shop.example",
		"https://shop.example:":      "shop.example",
		"https://shop.example:8443":  "shop.example:8443",
		"https://shop.example.":      "shop.example.",
		"https://[::443]":            "[::443]",
		"https://[::A]:443":          "[::a]",
		"https://İ.example":          "İ.example",
	} {
		if got := Authority(must(ParseHTTPS(raw))); got != want {
			t.Errorf("%s: %q, want %q", raw, got, want)
		}
	}
	u := &url.URL{Host: "api.shop.example:443"}
	if n := testing.AllocsPerRun(10, func() { Within(Authority(u), "shop.example") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWithinKeepsToLabelBoundaries(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"shop.example", "Shop.Example"}:               true,
		{"A.b.shop.example", "shop.example"}:           true,
		{"api.shop.example:8443", "shop.example:8443"}: true,
		{"127.0.0.1:8443", "127.0.0.1:8443"}:           true,
		{"myshop.example", "shop.example"}:             false,
		{"shop.example.net", "shop.example"}:           false,
		{"example", "shop.example"}:                    false,
		{".shop.example", "shop.example"}:              false,
		{"shop.example.", "shop.example"}:              false,
		{"shop.example:8443", "shop.example"}:          false,
		{"ſhop.example", "shop.example"}:               false,
		{"::1%.shop.example", "shop.example"}:          false,
		{"127.0.0.1", "0.1"}:                           false,
		{"shop.example.", ""}:                          false,
		{"", ""}:                                       false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q, %q) = %v", pair[0], pair[1], got)
		}
	}
}

func FuzzParseHTTPS(f *testing.F) {
	f.Add("https://Shop.Example:8443/a?b#c")
	for raw := range unusableURLs {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if u, err := ParseHTTPS(raw); err == nil && (u.Scheme != "https" || u.User != nil || Authority(u) == "" || strings.ContainsAny(raw, "\n\x1b\u009b")) {
			t.Errorf("accepted %#v", u)
		}
	})
}
