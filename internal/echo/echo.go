// Package echo finds a request's secrets in what a server says back, so that
// none gets into an error, a log or a model (§10.2).
package echo

import "strings"

// In reports whether text holds one of secrets, or width bytes in a row of one.
// Empty secrets are skipped.
func In(text string, width int, secrets ...string) bool {
	for _, secret := range secrets {
		width := min(len(secret), width)
		for i := 0; width > 0 && i+width <= len(text); i++ {
			if strings.Contains(secret, text[i:i+width]) {
				return true
			}
		}
	}
	return false
}
