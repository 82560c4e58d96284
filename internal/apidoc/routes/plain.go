package routes

import (
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// maxDecodings is how many layers of encoding [Plain] looks beneath.
const maxDecodings = 4

// Plain reports whether every server would take u for the path that it
// appears to have. It is false for userinfo, an opaque URL, an empty segment,
// a control character, and a dot segment however it is disguised: encoded once
// or more, in look-alike characters, or behind an encoded slash, a backslash
// or a semicolon.
func Plain(u *url.URL) bool {
	if u.User != nil || u.Opaque != "" || !rooted(u.Path) || !rooted(u.RawPath) {
		return false
	}
	for p := pathOf(u); !p.done(); {
		var segment string
		segment, p = p.next()
		if segment == "" && !p.done() {
			return false
		}
	}
	// Each proxy and framework on the way may decode or normalise once more.
	text := u.Path
	for range maxDecodings {
		if hasOddBytes(text) || hasDotSegment(text) {
			return false
		}
		again := decodeAgain(text)
		if again == text {
			return true
		}
		text = again
	}
	return false
}

// hasOddBytes finds control characters and overlong UTF-8.
func hasOddBytes(s string) bool {
	for i := range len(s) {
		c, next := s[i], byte(0)
		if i+1 < len(s) {
			next = s[i+1]
		}
		continued := next&0xc0 == 0x80
		if c < ' ' || c == 0x7f || c == 0xc0 || c == 0xc1 || continued && (c == 0xe0 && next < 0xa0 || c == 0xf0 && next < 0x90) {
			return true
		}
	}
	return false
}

func hasDotSegment(s string) bool {
	dots, other := false, false
	for i := range len(s) {
		switch s[i] {
		case '/', '\\', ';', '?', '#':
			if dots && !other {
				return true
			}
			dots, other = false, false
		case '.':
			dots = true
		case ' ': // some servers trim it
		default:
			other = true
		}
	}
	return dots && !other
}

// decodeAgain undoes what is valid as %XX or %uXXXX, and folds compatibility
// characters such as the full-width dot.
func decodeAgain(s string) string {
	if strings.Contains(s, "%") {
		var b strings.Builder
		for i := 0; i < len(s); i++ {
			if s[i] != '%' {
				b.WriteByte(s[i])
			} else if c, ok := hexAt(s, i+1, 2); ok {
				b.WriteByte(byte(c))
				i += 2
			} else if r, ok := hexAt(s, i+2, 4); ok && s[i+1]|0x20 == 'u' {
				b.WriteRune(r)
				i += 5
			} else {
				b.WriteByte('%')
			}
		}
		s = b.String()
	}
	if apidoc.IsASCII(s) || norm.NFKC.QuickSpanString(s) == len(s) {
		return s
	}
	return norm.NFKC.String(s)
}

func hexAt(s string, at, digits int) (rune, bool) {
	if at+digits > len(s) {
		return 0, false
	}
	n, err := strconv.ParseUint(s[at:at+digits], 16, 16)
	return rune(n), err == nil
}

func rooted(path string) bool { return path == "" || path[0] == '/' }
