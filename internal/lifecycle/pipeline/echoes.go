package pipeline

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/session"
)

// echoes reports whether text repeats a secret of the last attempt.
func (c *call) echoes(text string) bool { return redact.OfRequest(text, c.signed) }

// removeEchoes drops whatever in a refusal repeats a secret of the request.
func (c *call) removeEchoes(refusal *session.RefusalError) {
	for _, text := range []*string{&refusal.Description, &refusal.Extension, &refusal.ResourceMetadata} {
		*text = redact.Explanation(*text, c.signed)
	}
	refusal.Scopes = slices.DeleteFunc(refusal.Scopes, c.echoes)
}

// dropUnusableTarget makes a redirect the answer if its target is no URL, which
// net/http would quote in an error, or holds a secret, which no URL may (§5.6).
func (c *call) dropUnusableTarget(resp *http.Response) {
	location := resp.Header.Get("Location")
	if _, err := url.Parse(location); err != nil || c.echoes(location) {
		resp.Header.Del("Location")
	}
}
