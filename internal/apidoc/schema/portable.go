package schema

import (
	"regexp"
	"strings"
)

// Each vendor compiles a pattern with an engine of its own, and refuses the whole
// request if that fails. OpenAI's is like Python's.
var (
	// commonEscape is one that RE2, Python and JavaScript all read alike.
	commonEscape = regexp.MustCompile(`\\(?:[dDwWsStnrfv]|x[0-9A-Fa-f]{2}|[[:punct:] ])`)
	// uncommon finds, once a class such as \d has become NUL and other common escapes
	// have gone: another escape, a flag or a named group, a POSIX class, a class that
	// starts with "]", a repeated anchor, and a range that ends in a class.
	uncommon = regexp.MustCompile(`\\|\(\?[^:]|\[:\^?[a-z]+:\]|\[\^?\]|(?:^|[^\[])[$^][*+?{]|\[[^\]]*(?:\x00-[^\]]|[^\[]-\x00)`)
)

// portablePattern reports whether a pattern that Go can use has only what all engines have.
func portablePattern(pattern string) bool {
	return !uncommon.MatchString(commonEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if strings.ContainsRune("dDwWsS", rune(escape[1])) {
			return "\x00"
		}
		return "x"
	}))
}
