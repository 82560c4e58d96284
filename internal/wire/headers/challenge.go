package headers

import (
	"net/http"
	"strings"
)

// TokenChallenges returns the parameters of each Bearer and DPoP challenge, by
// lower-case name.
func TokenChallenges(header http.Header) []map[string]string {
	var challenges []map[string]string
	for _, rest := range header.Values("WWW-Authenticate") {
		var params map[string]string // nil within a challenge of another scheme
		for {
			rest = strings.TrimLeft(rest, " \t,")
			if rest == "" {
				break
			}
			var name string
			name, rest = cutBefore(rest, " \t,=")
			name = strings.ToLower(name)
			after, isParam := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
			switch {
			case isParam:
				var value string
				value, rest = cutValue(strings.TrimLeft(after, " \t"))
				if params != nil {
					params[name] = value
				}
			case name == "bearer" || name == "dpop":
				params = map[string]string{}
				challenges = append(challenges, params)
			default:
				params = nil
			}
		}
	}
	return challenges
}

func cutBefore(s, delimiters string) (before, rest string) {
	if i := strings.IndexAny(s, delimiters); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// cutValue reads a token or a quoted string from the start of s.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutBefore(s, " \t,")
	}
	var text strings.Builder
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return text.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text.WriteByte(s[i])
	}
	return text.String(), ""
}
