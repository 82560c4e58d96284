package baskets

import (
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// hiddenLink stands in for a link that gives whoever has it a basket (UCP §7).
const hiddenLink = "[a link for the user]"

// shortestKey is the length from which an ID, or a part of one, can guard anything.
// Replacing a shorter one would spoil prices and words.
const shortestKey = 12

var (
	// uriPattern leaves out the punctuation that ends a sentence.
	uriPattern = regexp.MustCompile(`(?i)\b[a-z]+://[^\s"'<>()\[\]\\]*[^\s"'<>()\[\]\\.,;:!?` + "`" + `]`)
	// keyPattern finds the parts of an ID or a link that may be random: its last
	// segment, and a parameter that is named like a key.
	keyPattern = regexp.MustCompile(`(?i)/([\w-]+)(?:\?|$)|(?:key|token|secret)=([\w%-]+)`)

	hostedID   = regexp.MustCompile(`(?i)^gid://[^/]+/(cart|checkout)/`)
	hostedLink = regexp.MustCompile(`(?i)^https://[^?]+/(cart|checkouts?)/[^?]+\?(.*&)?key=`)
)

// keys returns the random parts of b's ID and link. The IDs of its lines repeat some.
func (b Basket) keys() (keys []string) {
	for _, text := range []string{b.ID, b.Link} {
		for _, match := range keyPattern.FindAllStringSubmatch(text, -1) {
			part := strings.ReplaceAll(match[1]+match[2], "%3D", "")
			// A number may be a variant's, and small letters alone are words.
			isNumber, isWords := strings.Trim(part, "0123456789") == "", strings.Trim(part, "abcdefghijklmnopqrstuvwxyz_-") == ""
			if len(part) >= shortestKey && !isWords && (!isNumber || match[2] != "") {
				keys = append(keys, part)
			}
		}
	}
	return keys
}

// Hide returns text with handles for the IDs of the baskets, and without their links and keys.
func (l List) Hide(text string) string {
	if len(l) == 0 {
		return text
	}
	links := map[string]bool{}
	var ids, keys []string
	// The longest come first, as one ID can be the start of another.
	for _, b := range slices.SortedFunc(slices.Values(l), func(a, b Basket) int { return len(b.ID) - len(a.ID) }) {
		links[b.Link] = true
		if len(b.ID) >= shortestKey {
			ids = append(ids, b.ID, b.Handle())
		}
		for _, key := range b.keys() {
			keys = append(keys, key, redact.Redacted)
		}
	}
	replacer := strings.NewReplacer(slices.Concat(ids, keys)...)
	text = uriPattern.ReplaceAllStringFunc(text, func(uri string) string {
		if links[uri] || strings.HasPrefix(uri, "https://") && replacer.Replace(uri) != uri {
			return hiddenLink
		}
		return uri
	})
	return replacer.Replace(text)
}

// HideHosted is [List.Hide] for baskets that were never noted, by the form that the
// largest platform gives their IDs and links.
func HideHosted(text string) string {
	return uriPattern.ReplaceAllStringFunc(text, func(uri string) string {
		if kind := hostedID.FindStringSubmatch(uri); kind != nil {
			return Basket{Kind: strings.ToLower(kind[1]), ID: uri}.Handle()
		}
		if hostedLink.MatchString(uri) {
			return hiddenLink
		}
		return uri
	})
}
