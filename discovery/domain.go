package discovery

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// hostNames maps names as browsers do, which allows "r3--a.example".
var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.CheckHyphens(false))

// finalDot matches every character that IDNA takes for a dot.
var finalDot = regexp.MustCompile(`[.。．｡]$`)

// ParseDomain turns what a person typed or pasted into a Company's domain:
// lower case, in ASCII, with its port unless that is 443. It takes
// "Shop.Example", "https://shop.example/cart", stray spaces and
// internationalised names, and never adds or strips "www.".
// Its errors match [ErrBadDomain].
func ParseDomain(input string) (string, error) {
	authority, defaultPort := strings.TrimFunc(input, isPadding), 443
	if scheme, rest, ok := strings.Cut(authority, "://"); ok && !strings.ContainsAny(scheme, "/?#@") {
		authority = rest
		switch strings.ToLower(scheme) {
		case "https":
		case "http":
			defaultPort = 80
		default:
			return "", badDomain("a %s address is not a website's", plaintext.Quote(scheme))
		}
	}
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	switch {
	case authority == "":
		return "", badDomain("it names no host")
	case len(authority) > guard.MaxHostBytes:
		return "", badDomain("it is too long for a host name")
	case strings.Contains(authority, "@"):
		// Not quoted, since what precedes the @ may be a password.
		return "", badDomain("it holds an @, like an email address or a login")
	}

	host, port := authority, ""
	if i := strings.LastIndexByte(authority, ':'); i >= 0 && !strings.HasSuffix(authority, "]") {
		n, err := strconv.ParseUint(authority[i+1:], 10, 16)
		if err != nil || n == 0 {
			return "", badDomain("%s has no port number after its colon", plaintext.Quote(authority))
		}
		host = authority[:i]
		if n != 443 && int(n) != defaultPort {
			port = ":" + strconv.FormatUint(n, 10)
		}
	}
	name, ok := parseHost(host)
	if !ok {
		return "", badDomain("%s is not a host name", plaintext.Quote(host))
	}
	return name + port, nil
}

func parseHost(host string) (string, bool) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		addr, err := netip.ParseAddr(host[1 : len(host)-1])
		return "[" + addr.String() + "]", err == nil && addr.Is6() && addr.Zone() == ""
	}
	// IDNA would encode bytes that are not UTF-8 as if they were a letter.
	name, err := hostNames.ToASCII(finalDot.ReplaceAllLiteralString(host, ""))
	if err != nil || !utf8.ValidString(host) {
		return "", false
	}
	labels := strings.Split(name, ".")
	if strings.Trim(labels[len(labels)-1], "0123456789") == "" {
		// Resolvers disagree on short forms such as "127.1".
		_, err := netip.ParseAddr(name)
		return name, err == nil
	}
	return name, !slices.ContainsFunc(labels, func(label string) bool {
		return strings.HasPrefix(label, "-") || strings.HasSuffix(label, "-")
	})
}

// isPadding matches what comes along when an address is copied out of a message.
func isPadding(r rune) bool {
	return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(`"'<>“”`, r)
}

func badDomain(format string, args ...any) error {
	return fmt.Errorf("%w: %s; give a name such as shop.example", ErrBadDomain, fmt.Sprintf(format, args...))
}

func hasPort(domain string) bool {
	_, _, err := net.SplitHostPort(domain)
	return err == nil
}
