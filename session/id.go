package session

import "crypto/rand"

// NewID returns a random ID of at least 128 bits, fit for a User ID, an Agent
// ID, a sid or a request ID (§5.1, §5.2, §8.2). It says nothing about the User,
// so make one for each Company and store it.
func NewID() string { return rand.Text() }
