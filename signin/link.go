package signin

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// ownLink returns link, ready to show, if it is HTTPS and leads to the issuer's
// host, the Company's domain, or below either (§4.3).
func ownLink(company *discovery.Company, link string) (string, bool) {
	u, err := guard.ParseHTTPS(link)
	// A browser maps some characters beyond ASCII to dots and slashes.
	if err != nil || strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' }) {
		return "", false
	}
	for _, origin := range []string{company.Issuer.URL, "https://" + company.Domain} {
		own, err := guard.ParseHTTPS(origin)
		if err == nil && guard.Within(guard.Authority(u), guard.Authority(own)) {
			return printableURL(u), true
		}
	}
	return "", false
}

// printableURL escapes what [url.URL.String] leaves in a query that could split
// the link, or hide part of it, on a screen.
func printableURL(u *url.URL) string {
	var b strings.Builder
	for _, c := range []byte(u.String()) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"<>\\`", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
