package pipeline

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// probeToken meets a 401 that gives no reason, as gateways send for a stale token, by
// one refresh. It reports whether to send the request again. Such a 401 may be the
// API's own, sent after it has acted, so only what is safe to repeat is sent again.
func (c *call) probeToken(resp *http.Response) bool {
	account := c.view.Account
	if resp.StatusCode != http.StatusUnauthorized || c.credential == nil || account == nil || c.refreshes > 0 {
		return false
	}
	c.refreshes++
	var replaced bool
	resource, err := c.view.Resource(c.Context, c.to)
	if err == nil {
		replaced, err = account.Probe(c.Context, c.view, resource, c.route(), c.credential)
	}
	if err != nil {
		c.Path.Observer.Logger.WarnContext(c.Context, "a token that drew a 401 was not replaced", "company", c.view.Company.Domain, "error", err)
	}
	return replaced && c.repeat != ByMethod
}

// noteAccepted tells the account that its token has worked for this request.
func (c *call) noteAccepted() {
	if c.credential != nil && c.view.Account != nil {
		_ = c.view.Account.NoteAccepted(c.Context, c.route) // The pause also ends by itself.
	}
}

// route names a request. One URL can serve many operations, as MCP's does, and one
// that works says nothing of the others.
func (c *call) route() string {
	message := strictjson.Members(c.body)
	operation := message.Text("method") + " " + strictjson.Members(message["params"]).Text("name")
	sum := sha256.Sum256([]byte(c.method + " " + c.request.URL.Host + c.request.URL.Path + " " + operation))
	return hex.EncodeToString(sum[:8])
}
