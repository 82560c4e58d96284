package guard

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// MaxHostBytes bounds the work of IDNA, which is quadratic. A name's 253
// characters take fewer bytes than this.
const MaxHostBytes = 1024

// inNoHost is what url.Parse lets through in a host, and what could end a link
// early in a page or a terminal, so that it leads to another.
const inNoHost = `<>"'!$&()*+,;=~`

// ParseHTTPS parses an absolute HTTPS URL that has a host, and no userinfo or
// control character (§3). Its errors match [ErrNotHTTPS], and hold neither query
// nor userinfo.
func ParseHTTPS(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	// url.Parse lets control characters through in a fragment, and those beyond ASCII anywhere.
	if err != nil || strings.ContainsFunc(raw, unicode.IsControl) {
		// url.Parse quotes its input, and in a malformed URL any part may be a secret.
		return nil, errMalformed
	}
	if err := checkHTTPS(u); err != nil {
		return nil, err
	}
	return u, nil
}

var errMalformed = fmt.Errorf("%w: it is malformed (look for spaces, a stray %% or a bad port)", ErrNotHTTPS)

func checkHTTPS(u *url.URL) error {
	var fault error
	switch {
	case u == nil:
		return fmt.Errorf("%w: it is missing", ErrNotHTTPS)
	case u.Scheme != "https":
		fault = errors.New("it must begin with https://")
	case u.Opaque != "" || u.Hostname() == "":
		fault = errors.New("it has no host")
	case len(u.Host) > MaxHostBytes:
		fault = errors.New("its host is too long")
	case strings.ContainsAny(u.Host, inNoHost):
		fault = errors.New("its host has punctuation that no name has")
	case u.User != nil:
		fault = errors.New("it must not hold a user name or password")
	case !validPort(u.Port()):
		fault = errors.New("its port is out of range")
	default:
		return nil
	}
	return fmt.Errorf("%s is %w: %w", display(u), ErrNotHTTPS, fault)
}

func validPort(port string) bool {
	if port == "" {
		return true
	}
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

// IsLoopbackRedirect reports whether u is a loopback redirect URI (RFC 8252 §7.3).
func IsLoopbackRedirect(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return err == nil && addr.IsLoopback() && u.Scheme == "http" && u.User == nil
}

// display returns what an error may say of u.
func display(u *url.URL) string {
	safe := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	if u.Host == "" && strings.Contains(u.Path, "@") {
		safe.Path = "" // userinfo, but for a mistyped slash
	}
	return plaintext.Quote(safe.String())
}

// Authority returns u's host in lower case, with its port unless that is 443
// (§3.1). It allocates nothing if the host is in lower case already.
func Authority(u *url.URL) string { return authority(u.Host) }

func authority(host string) string {
	if bare, ok := strings.CutSuffix(host, ":443"); ok {
		return LowerASCII(bare)
	}
	return LowerASCII(strings.TrimSuffix(host, ":"))
}

// LowerASCII is the only normalisation that §3.1 allows. Unicode's lower case can
// be another host: strings.ToLower turns İ into i, and IDNA does not.
func LowerASCII(s string) string {
	var lower []byte
	for i := range len(s) {
		if c := s[i]; 'A' <= c && c <= 'Z' {
			if lower == nil {
				lower = []byte(s)
			}
			lower[i] = c + 'a' - 'A'
		}
	}
	if lower == nil {
		return s
	}
	return string(lower)
}

// Place returns u's host and path, alike for URLs that a lax server takes for one page.
func Place(u *url.URL) string { return Authority(u) + strings.ToLower(path.Clean("/"+u.Path)) }

// Within reports whether host is domain or a name below it. Both are in the form
// that [Authority] gives, in either case, so their ports must match (§3.1).
func Within(host, domain string) bool {
	below, ok := strings.CutSuffix(authority(host), authority(domain))
	if !ok || domain == "" {
		return false
	}
	return below == "" || len(below) > 1 && strings.HasSuffix(below, ".") && !isAddress(host)
}

// isAddress reports whether host is an IP address, which is below nothing.
func isAddress(host string) bool {
	if strings.ContainsAny(host, "[%") || strings.Count(host, ":") > 1 {
		return true
	}
	name, _, _ := strings.Cut(host, ":")
	return strings.Trim(name, "0123456789.") == ""
}
