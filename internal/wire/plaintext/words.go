package plaintext

import (
	"strings"
	"unicode"
)

// Words splits a name such as "order_id" or "orderID" into its words, in lower case.
func Words(name string) []string {
	var spaced strings.Builder
	var last rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return r == '_' || r == '-' || unicode.IsSpace(r) })
}
