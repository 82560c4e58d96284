package headers

import (
	"net/http"
	"strings"
)

// Product is the User-Agent of a request that is to name no agent.
const Product = "poppy-go"

// UserAgent names an agent as crawlers name themselves, in a comment (RFC 9110 §5.6.5).
func UserAgent(clientID string) string {
	return Product + " (+" + strings.NewReplacer("(", `\(`, ")", `\)`, `\`, `\\`).Replace(clientID) + ")"
}

// SetUserAgent gives h a User-Agent, unless it has one that says more than [Product].
// h keeps value, which must have no spare capacity.
func SetUserAgent(h http.Header, value []string) {
	own, present := h["User-Agent"]
	if !present || len(own) == 1 && own[0] == Product {
		h["User-Agent"] = value
	}
}
