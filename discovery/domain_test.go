package discovery_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
)

var typedDomains = map[string]string{
	"Shop.Example":                        "shop.example",
	" \u200bshop.example\u00a0\r\n":       "shop.example",
	"<https://shop.example/cart?a=b@c#d>": "shop.example",
	"shop.example/r?to=https://x.example": "shop.example",
	"HTTP://www.shop.example:80":          "www.shop.example",
	"shop.example.:443":                   "shop.example",
	"shop.example:08443":                  "shop.example:8443",
	"Bücher.example":                      "xn--bcher-kva.example",
	"faß.example":                         "xn--fa-hia.example",
	"ｓｈｏｐ。example":                        "shop.example",
	"shop。example。":                       "shop.example",
	"r3--a.example":                       "r3--a.example",
	"127.0.0.1:8443":                      "127.0.0.1:8443",
	"[0::1]:8443":                         "[::1]:8443",

	"": "", "https://": "", "kettle shop": "", "ftp://shop.example": "", "a:hunter2@shop.example": "", `shop.example\x.example`: "",
	"shop..example": "", "shop.example..": "", "-a.example": "", "shop.example:0": "", "shop.example:99999": "", "shop.example:": "",
	"127.1": "", "::1": "", "[fe80::1%eth0]": "", "sh\x1bop.example": "", "sh\xffop.example": "", strings.Repeat("a.", 200) + "example": "",
}

func TestParseDomainTakesWhatPeopleType(t *testing.T) {
	for input, want := range typedDomains {
		got, err := discovery.ParseDomain(input)
		if got != want {
			t.Errorf("%q gave %q, %v, want %q", input, got, err, want)
		} else if want == "" {
			wantOutcome(t, err, discovery.ErrBadDomain)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("a password is shown: %v", err)
			}
		}
	}
}

func FuzzParseDomain(f *testing.F) {
	for input := range typedDomains {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		domain, err := discovery.ParseDomain(input)
		if err != nil {
			return
		}
		if again, err := discovery.ParseDomain(domain); again != domain {
			t.Errorf("%q gave %q, then %q, %v", input, domain, again, err)
		}
		if u, err := url.Parse("https://" + domain + "/"); err != nil || u.Host != domain {
			t.Errorf("%q is not a URL's host: %v", domain, err)
		}
	})
}

func TestCompareVersions(t *testing.T) {
	ordered := []string{"", "01.0", "1", "1.0.0", "0.1", "0.4", "0.10", "1.0", "1.9", "1.10", "2.0"}
	for i, a := range ordered {
		for j, b := range ordered {
			if got, want := discovery.CompareVersions(a, b), slices.Compare([]int{i}, []int{j}); got != want {
				t.Errorf("comparing %q with %q gave %d, want %d", a, b, got, want)
			}
		}
	}
}

func FuzzCompareVersions(f *testing.F) {
	f.Add("1.9", "1.10", "0.4")
	f.Add("1.0", "1.00", "+1.0")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		ab, bc := discovery.CompareVersions(a, b), discovery.CompareVersions(b, c)
		// A version has one spelling, or a Company could list it twice.
		if (ab == 0) != (a == b) || ab != -discovery.CompareVersions(b, a) || ab == bc && ab != discovery.CompareVersions(a, c) {
			t.Errorf("%q, %q and %q are in no order", a, b, c)
		}
	})
}
