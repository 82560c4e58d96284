package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

const (
	maxPublicSegment = 128
	hiddenBytes      = 16
)

// A Path names a record, and the folder of those below it. It is small and
// comparable. Paths come from [Vault.User] and [Vault.Shared].
type Path struct {
	vault      *Vault
	key        string
	generation generation
	// user is the name of the User whom the record is for, or "".
	user string
	memo *memo
}

// Kind returns the child with a fixed, public name such as "grant", or a random
// ID of ours. An ID may come back from outside, so any text is safe: what is not
// a short run of letters, digits, '-', '_' and '.' is hashed.
func (p Path) Kind(kind string) Path {
	if !isPublicSegment(kind) {
		return p.hidden('k', kind)
	}
	p.key += "/" + kind
	return p
}

// Named returns the child for a name that must not show. Its segment is an HMAC
// of the whole path so far and name, so one Company looks different under each User.
func (p Path) Named(name string) Path { return p.hidden('n', name) }

// HiddenSegment returns the last segment of a Path from [Path.Named], as a public name.
func (p Path) HiddenSegment() string { return p.key[strings.LastIndexByte(p.key, '~')+1:] }

// Hidden returns the child that has a [Path.HiddenSegment].
func (p Path) Hidden(segment string) Path {
	p.key += "/~" + segment
	return p
}

// Key returns the record's key in the store.
func (p Path) Key() string { return p.key }

// User returns the name of the User in whose folder p is.
func (p Path) User() string { return p.user }

// Shared returns the folder of [Vault.Shared], made [Path.For] p.
func (p Path) Shared() Path {
	p.key = sharedFolder
	return p
}

func (p Path) hidden(use byte, name string) Path {
	mac := hmac.New(sha256.New, p.vault.indexKey.Load()[:])
	// No key holds a NUL, so no other path and name give the same input.
	input := make([]byte, 0, len(p.key)+2+len(name)+sha256.Size)
	input = append(append(append(input, p.key...), 0, use), name...)
	mac.Write(input)
	sum := mac.Sum(input[:0])
	// No public segment holds a '~'.
	p.key += "/~" + base64.RawURLEncoding.EncodeToString(sum[:hiddenBytes])
	return p
}

func isPublicSegment(s string) bool {
	return s != "" && len(s) <= maxPublicSegment && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	})
}
