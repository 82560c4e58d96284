// Package ownheaders names the request headers that only a Session sets.
package ownheaders

import (
	"net/http"
	"slices"
	"strings"
)

var names = [...]string{
	"Authorization", "DPoP", "Poppy-Session", "Poppy-Version", "Poppy-Extensions",
	"Signature", "Signature-Input", "Signature-Agent",
}

// Has reports whether name, in any letter case, is one of them.
func Has(name string) bool {
	return slices.ContainsFunc(names[:], func(own string) bool {
		return len(own) == len(name) && strings.EqualFold(own, name)
	})
}

// Without returns a new Header with the rest of h, under canonical names. The
// values are shared with h, and appending to one leaves h as it is.
func Without(h http.Header) http.Header {
	rest := make(http.Header, len(h))
	for name, values := range h {
		if Has(name) {
			continue
		}
		name = http.CanonicalHeaderKey(name)
		if earlier, ok := rest[name]; ok {
			values = slices.Concat(earlier, values)
		}
		rest[name] = slices.Clip(values)
	}
	return rest
}
