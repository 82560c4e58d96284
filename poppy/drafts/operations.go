package drafts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/operations"
	"github.com/dunglas/httpsfv"
)

// The states of an operation in Operations 1 (§3).
const (
	stateProposed   = "proposed"
	stateInProgress = "in_progress"
	stateSucceeded  = "succeeded"
	stateFailed     = "failed"
	stateCancelled  = "cancelled"
	stateExpired    = "expired"
)

// noTerms stands for an operation that cannot be trusted, and is refused as malformed.
var noTerms = json.RawMessage("{}")

// terms returns an operation in the form of Operations 3.
func (t translator) terms(raw json.RawMessage) json.RawMessage {
	op := parse(raw)
	if strings.TrimSpace(op.text("summary")) == "" || ambiguous(raw) {
		return noTerms
	}
	// A permission has to cover every term, and no check can tell that from prose.
	inProse := op["terms"] == nil || string(op["terms"]) == "null"
	if inProse {
		op["terms"] = noTerms
	}
	if inProse || t.operations == resentOperations {
		op.set("user_approval_required", true)
	}
	if t.operations == confirmedOperations {
		revision, err := strconv.ParseUint(string(op["revision"]), 10, 63)
		if err != nil || op.text("state") != stateProposed {
			return noTerms
		}
		op.set("revision", strconv.FormatUint(revision, 10))
	}
	return encode(op)
}

// termsIn returns the terms in the object that carries an operation, or nil if it
// asks for no approval. whole is the JSON that holder is part of.
func (t translator) termsIn(holder object, whole []byte) json.RawMessage {
	op := holder.object("operation")
	switch state := op.text("state"); {
	case op["operation_id"] == nil:
		return nil // It is something of the API's own.
	case ambiguous(whole):
		return noTerms
	case t.operations == confirmedOperations && (state == stateInProgress || state == stateSucceeded):
		return nil // It was confirmed earlier, and is shown as it stands (Operations 1 §4).
	}
	return t.terms(holder["operation"])
}

// approval returns the two strings of Operations 2 §6 from an approval of version 3.
func (t translator) approval(raw json.RawMessage) (object, error) {
	a := parse(raw)
	switch {
	case t.operations == confirmedOperations:
		// It would be ignored, and the request would draw a new proposal or be performed.
		return nil, lacks(t.company, "take an approval on the request itself", "use User.Approve")
	case a.text("approver") == string(operations.ByAgent):
		return nil, lacks(t.company, "take an approval that rests on an earlier instruction", "ask the User")
	case !plaintext.IsID(a.text("operation_id")) || !plaintext.IsID(a.text("revision")):
		return nil, errors.New("an approval needs the ID and the revision of its operation")
	}
	return object{"operation_id": a["operation_id"], "revision": a["revision"]}, nil
}

// route translates a request to an API.
func (t translator) route(x *pipeline.Exchange) (*http.Response, error) {
	req, err := t.withApprovalHeader(x.Request)
	if err != nil {
		return nil, err
	}
	resp, err := x.Send(req, x.Body, x.To)
	if err != nil || !t.usesOperations {
		return resp, err
	}
	var body []byte
	switch {
	case t.operations == resentOperations && resp.StatusCode == http.StatusForbidden:
		body = bounded.Peek(resp)
		if parse(body).text("error") != "approval_required" {
			return resp, nil
		}
	case t.operations == confirmedOperations && resp.StatusCode == http.StatusAccepted:
		// It looks like success, so the caller must not see it unread.
		bounded.Within(resp, t.limits.ResponseTimeout)
		body, err = bounded.Body(resp, t.limits.ResponseBytes, "the answer of "+t.company.Domain)
		_ = resp.Body.Close()
		if err != nil {
			return nil, err
		}
		if len(body) > 0 && strings.Contains(resp.Header.Get("Content-Type"), "application/json") && !json.Valid(plaintext.Decode(body)) {
			return nil, fmt.Errorf("the 202 of %s may be a %w: it is not JSON in UTF-8", t.company.Domain, operations.ErrMalformed)
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
	}
	terms := t.termsIn(parse(body), body)
	if terms == nil {
		return resp, nil
	}
	return restate(resp, http.StatusForbidden, encode(map[string]any{"error": "approval_required", "operation": terms})), nil
}

func (t translator) withApprovalHeader(req *http.Request) (*http.Request, error) {
	var lines []string
	for name, values := range req.Header {
		if strings.EqualFold(name, operations.Header) {
			lines = append(lines, values...)
		}
	}
	if lines == nil {
		return req, nil
	}
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return nil, fmt.Errorf("the header %s is malformed: %w", operations.Header, err)
	}
	members := map[string]string{}
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		members[name], _ = item.Value.(string)
	}
	approval, err := t.approval(encode(members))
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return strings.EqualFold(name, operations.Header) })
	// An ID is written alike in JSON and in a header.
	req.Header.Set(operations.Header, fmt.Sprintf("operation_id=%q, revision=%q", approval.text("operation_id"), approval.text("revision")))
	return req, nil
}

// tool translates a request to an MCP server. A tool's result can come on any of
// its streams, as after one is resumed.
func (t translator) tool(x *pipeline.Exchange) (*http.Response, error) {
	body := x.Body
	if bytes.Contains(body, []byte(operations.MetaKey)) {
		call := parse(body)
		params := call.object("params")
		if meta := params.object("_meta"); meta[operations.MetaKey] != nil {
			approval, err := t.approval(meta[operations.MetaKey])
			if err != nil {
				return nil, err
			}
			meta.set(operations.MetaKey, approval)
			params.set("_meta", meta)
			call.set("params", params)
			body = encode(call)
		}
	}
	resp, err := x.Send(x.Request, body, x.To)
	if err != nil || !t.usesOperations {
		return resp, err
	}
	return t.rewrite(resp, t.toolResult, func(f sse.Event) []sse.Event {
		if f.IsMessage() {
			f.Data = t.toolResult(f.Data)
		}
		return []sse.Event{f}
	}), nil
}

// toolResult marks a proposal as an error, which in Operations 1 it is not (§4.2).
func (t translator) toolResult(data []byte) []byte {
	message := parse(data)
	result := message.object("result")
	structured := result.object("structuredContent")
	terms := t.termsIn(structured, data)
	if terms == nil || t.operations == resentOperations && string(result["isError"]) != "true" {
		return data
	}
	structured["operation"] = terms
	result.set("structuredContent", structured)
	result.set("isError", true)
	message.set("result", result)
	return encode(message)
}
