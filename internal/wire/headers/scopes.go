package headers

import (
	"net/url"
	"slices"
	"strings"
)

// scopeSeparators are what servers join scopes with in place of a space.
var scopeSeparators = []string{",", ";", "|", "+", "%20", "%2C"}

// SplitScopes returns the scopes in a list whose entries may each hold several. Any
// separator but white space can also be part of a scope (RFC 6749 §3.3), so a name is
// split only if it is not known, and one of its parts is.
func SplitScopes(list []string, known func(scope string) bool) []string {
	var scopes []string
	for _, entry := range list {
		for name := range strings.FieldsSeq(entry) {
			scopes = append(scopes, splitName(name, scopeSeparators, known)...)
		}
	}
	return scopes
}

func splitName(name string, separators []string, known func(string) bool) []string {
	if known(name) {
		return []string{name}
	}
	// Some repeat the request's parameter without decoding it.
	if decoded, err := url.PathUnescape(name); err == nil && known(decoded) {
		return []string{decoded}
	}
	for i, separator := range separators {
		var parts []string
		for part := range strings.SplitSeq(name, separator) {
			if !known(part) {
				part = strings.Trim(part, `[]"'`) // A list may have been printed whole.
			}
			if part != "" {
				parts = append(parts, splitName(part, separators[i+1:], known)...)
			}
		}
		if slices.ContainsFunc(parts, known) {
			return parts
		}
	}
	return []string{name}
}
