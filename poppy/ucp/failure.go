package ucp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

// A failureBody is a REST error's body, or a JSON-RPC error's data.
type failureBody struct {
	Code        string    `json:"code"`
	Content     string    `json:"content"`
	ContinueURL string    `json:"continue_url"`
	Messages    []Message `json:"messages"`
}

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

// rpcDiscoveryFailed is UCP's code for a profile that it cannot use. MCP's
// TypeScript SDK gives it to a timeout, which has no code of UCP's with it.
const rpcDiscoveryFailed = -32001

// maxReason is how many characters of a Company's explanation are kept.
const maxReason = 1000

// readFailure reads what it can of an error, in either transport's form or in any other.
func (c *Client) readFailure(ctx context.Context, call call, status int, data []byte) *ProtocolError {
	e := &ProtocolError{Company: c.domain(), Operation: call.tool, Status: status}
	var message struct {
		Error *rpcError `json:"error"`
	}
	var reasons []string
	if strictjson.Unmarshal(data, &message) == nil && message.Error != nil && message.Error.Code != 0 {
		e.RPCCode, reasons, data = message.Error.Code, []string{message.Error.Message}, message.Error.Data
	}
	var body failureBody
	_ = strictjson.Unmarshal(data, &body) // What is not in UCP's form is quoted whole.
	for _, m := range body.Messages {
		if m.Type == MessageError {
			body.Code, body.Content = cmp.Or(body.Code, m.Code), list(body.Content, m.Content)
		}
	}
	if body.Content != "" {
		reasons = []string{body.Content}
	} else if foreign := foreignReason(data, call.secrets); foreign != "" {
		reasons = append(reasons, foreign)
	}

	clean := func(text string) string { return c.session.Redact(ctx, call.secrets.outOfProse(text)) }
	e.Code = clean(body.Code)
	e.ContinueURL = httpsOnly(c.session.Redact(ctx, call.secrets.outOfValue(body.ContinueURL)))
	at := baskets.List{{Kind: call.basketKind(), ID: call.id, Link: e.ContinueURL}}
	e.Content = plaintext.Shorten(at.Hide(baskets.HideHosted(clean(strings.Join(reasons, ": ")))), maxReason)
	return e
}

// foreignReason returns the words of a body that is not UCP's: JSON, a page or plain text.
func foreignReason(data []byte, hidden secrets) string {
	var tree any
	if strictjson.Unmarshal(data, &tree) != nil {
		if bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
			return textOfHTML(string(data))
		}
		return strings.TrimSpace(strings.ToValidUTF8(string(data), ""))
	}
	if text, ok := tree.(string); ok || tree == nil {
		return text
	}
	text, _ := plaintext.Marshal(hidden.outOfTree(tree, "")) // It was JSON.
	return string(text)
}

// errorSaying returns an answer's "messages" for a reason that came some other way.
func errorSaying(reason string) []byte {
	data, _ := json.Marshal(map[string][]Message{"messages": {{Type: MessageError, Content: reason}}}) // It holds only strings.
	return data
}

// withForeignBody adds to the error for a malformed answer what the Company said, if
// that was no resource at all. It may be the only reason that anyone is given.
func (c *Client) withForeignBody(ctx context.Context, call call, malformed error, data []byte) error {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(data, &members) // What is no object has none.
	if members["ucp"] != nil || members["result"] != nil || members["id"] != nil && members["error"] == nil {
		return malformed
	}
	said := c.readFailure(ctx, call, http.StatusOK, data)
	if said.Content == "" {
		return malformed
	}
	return fmt.Errorf("%w; %w", malformed, said)
}

// refusal is for pipeline.Options.Refusal.
func (x *exchange) refusal(ctx context.Context, resp *http.Response) *session.RefusalError {
	refusal := refusalOf(x.client.readFailure(ctx, x.call, resp.StatusCode, bounded.Peek(resp)))
	if refusal != nil && refusal.Code == session.CodeInvalidSession {
		refusal.ClockSkew = clock.Skew(resp.Header)
	}
	return refusal
}

// noAccess starts the JSON-RPC errors with which the largest stores turn an agent away.
var noAccess = regexp.MustCompile(`(?i)^(authentication ?(failed|required)|unauthori[sz]ed|(you are )?forbidden|access (denied|disabled)|(invalid params: )?tool not found)`)

// deniesAccess reports that the Company does not let this agent make the call.
func (e *ProtocolError) deniesAccess() bool {
	refused := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	return refused && e.Code == "" || e.RPCCode != 0 && noAccess.MatchString(e.Content)
}

// mark says what a failure means for a write. A conflict can mean that an
// earlier request with the same key is still running.
func (x *exchange) mark(e *ProtocolError) error {
	refused := outcome.Refuses(e.Status) && e.Status != http.StatusConflict
	if e.Status/100 == 2 {
		refused = outcome.RefusesCall(int64(e.RPCCode)) || e.RPCCode == rpcDiscoveryFailed && e.Code != "" ||
			e.deniesAccess() || e.RPCCode == 0 && outcome.RefusesArguments(e.Content)
	}
	if refused {
		return outcome.NotPerformed(e)
	}
	return x.doubt(e)
}

// refusalOf finds a refusal that the request path can mend (UCP §4, §9). UCP's
// version_unsupported is none: it is not about Poppy's version.
func refusalOf(e *ProtocolError) *session.RefusalError {
	refusal := &session.RefusalError{Company: e.Company, Status: e.Status, Code: e.Code, Description: e.Content}
	switch {
	case e.Code == session.CodeSessionEnded || e.Code == session.CodeInvalidSession || e.Status == http.StatusTooManyRequests:
	case e.Status == http.StatusUnauthorized && e.Code == "identity_required",
		e.Status == http.StatusForbidden && e.Code == session.CodeInsufficientScope:
		refusal.Code = session.CodeInsufficientScope
	default:
		return nil
	}
	return refusal
}
