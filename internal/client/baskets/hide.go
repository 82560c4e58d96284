package baskets

import (
	"net/url"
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
	// uriPattern takes only ASCII, and leaves out the punctuation and the Markdown around a link.
	uriPattern = regexp.MustCompile(`(?i)\b[a-z]+://[\w~:/?#@!$&+,;=%.-]*[\w/=]`)
	// partPattern finds the segments and the values in an ID or a link, each with its name if it has one.
	partPattern = regexp.MustCompile(`(?:([\w-]+)=)?([\w%+-]+)`)
	keyName     = regexp.MustCompile(`(?i)key|token|secret|session|sig`)
	// random matches what no one would write as words or a product's number: letters and
	// digits in one run, a long run of letters, a UUID, or any very long part.
	random = regexp.MustCompile(`(?i)[a-z][a-z\d]{8,}\d|\d[a-z\d]{8,}[a-z]|[a-z][a-z\d]*\d[a-z\d]{8,}|[a-z]{20}|[\da-f]{8}-[\da-f]{4}-|.{40}`)

	hostedID   = regexp.MustCompile(`(?i)^gid://[^/]+/(cart|checkout)/`)
	hostedLink = regexp.MustCompile(`(?i)^https://[^?]+/(cart|checkouts?)/[^?]+\?(.*&)?key=`)
)

// keys returns the random parts of b's ID and link, as they are and unescaped. The IDs of
// its lines repeat some.
func (b Basket) keys() (keys []string) {
	_, afterHost, _ := strings.Cut(strings.TrimPrefix(b.Link, "https://"), "/")
	for _, match := range partPattern.FindAllStringSubmatch(b.ID+" "+afterHost, -1) {
		part := strings.ReplaceAll(match[2], "%3D", "")
		if len(part) < shortestKey || !keyName.MatchString(match[1]) && !random.MatchString(part) {
			continue
		}
		keys = append(keys, part, url.QueryEscape(part))
		if unescaped, err := url.PathUnescape(part); err == nil {
			keys = append(keys, unescaped)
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
		if strings.Contains(b.Link, "?") {
			ids = append(ids, strings.TrimPrefix(b.Link, "https://"), hiddenLink)
		}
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
