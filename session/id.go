package session

import "crypto/rand"

// NewID returns a random ID of at least 128 bits, fit for a User ID, an Agent
// ID, a sid or a request ID (§5.1, §5.2, §8.2). It says nothing about the User,
// so make one for each Company and store it.
func NewID() string { return rand.Text() }

const maxIDLength = 256

// validID reports whether id has the syntax of §8.2.
func validID(id string) bool {
	for i := range len(id) {
		switch c := id[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_':
		default:
			return false
		}
	}
	return id != "" && len(id) <= maxIDLength
}
