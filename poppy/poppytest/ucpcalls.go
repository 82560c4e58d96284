package poppytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/dunglas/httpsfv"
)

// A ucpOperation is one of UCP's calls.
type ucpOperation struct {
	name, argument string // on MCP
	method, path   string // on REST
	capability     string
	write          bool
	// perform runs with the store's lock held.
	perform func(*ucpStore, *ucpCall) (ucpObject, *refusal)
}

func ucpOperations() []*ucpOperation {
	const get, post, put = http.MethodGet, http.MethodPost, http.MethodPut
	return []*ucpOperation{
		{"search_catalog", "catalog", post, "/catalog/search", ucpSearch, false, (*ucpStore).search},
		{"lookup_catalog", "catalog", post, "/catalog/lookup", ucpLookup, false, (*ucpStore).lookup},
		{"get_product", "catalog", post, "/catalog/product", ucpLookup, false, (*ucpStore).product},
		{"create_cart", "cart", post, "/carts", ucpCart, true, (*ucpStore).create},
		{"get_cart", "", get, "/carts/{id}", ucpCart, false, (*ucpStore).get},
		{"update_cart", "cart", put, "/carts/{id}", ucpCart, true, (*ucpStore).update},
		{"cancel_cart", "", post, "/carts/{id}/cancel", ucpCart, true, (*ucpStore).cancel},
		{"create_checkout", "checkout", post, "/checkout-sessions", ucpCheckout, true, (*ucpStore).create},
		{"get_checkout", "", get, "/checkout-sessions/{id}", ucpCheckout, false, (*ucpStore).get},
		{"update_checkout", "checkout", put, "/checkout-sessions/{id}", ucpCheckout, true, (*ucpStore).update},
		{"complete_checkout", "checkout", post, "/checkout-sessions/{id}/complete", ucpCheckout, true, (*ucpStore).complete},
		{"cancel_checkout", "", post, "/checkout-sessions/{id}/cancel", ucpCheckout, true, (*ucpStore).cancel},
		{"get_order", "", get, "/orders/{id}", ucpOrder, false, (*ucpStore).order},
		{"ask_business", "ask", post, "/ask", ucpAsk, false, (*ucpStore).ask},
	}
}

// A ucpCall is a request to the store, on either transport.
type ucpCall struct {
	*exchange
	op                          *ucpOperation
	transport, profile, id, key string
	payload                     json.RawMessage

	version  string
	active   map[string]bool
	products []Product
	// placed are the orders to record once the store's lock is released.
	placed []Performed
}

// A ucpReplay is the answer that an idempotency key got.
type ucpReplay struct {
	request string
	answer  json.RawMessage
	expires time.Time
}

var ucpUUID = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// admitToUCP verifies the Session if there is one. UCP works without (UCP §4).
func (x *exchange) admitToUCP() bool {
	if x.r.Header.Get("Poppy-Session") != "" {
		return x.admitAs(placeService)
	}
	x.refuseToken()
	answered := x.disturb()
	x.caller = &Caller{}
	return !answered
}

// bad records a violation, and returns its refusal.
func (q *ucpCall) bad(status int, code, format string, args ...any) *refusal {
	return q.reject(BadUCPRequest, &refusal{status: status, code: code, description: fmt.Sprintf(format, args...)})
}

func (q *ucpCall) invalid(format string, args ...any) *refusal {
	return q.bad(http.StatusBadRequest, "invalid_request", q.op.name+" "+format, args...)
}

func (q *ucpCall) read(request any) *refusal {
	if err := json.Unmarshal(q.payload, request); err != nil {
		return q.invalid("has a malformed payload: %v", err)
	}
	return nil
}

// ucpProfileHeader returns the URL in UCP-Agent, or "".
func (x *exchange) ucpProfileHeader() string {
	d, err := httpsfv.UnmarshalDictionary(x.r.Header.Values("UCP-Agent"))
	if err != nil {
		return ""
	}
	member, _ := d.Get("profile")
	item, _ := member.(httpsfv.Item)
	profile, _ := item.Value.(string)
	return profile
}

func (s *ucpStore) serveREST(x *exchange, op *ucpOperation) {
	if !x.admitToUCP() {
		return
	}
	q := &ucpCall{exchange: x, op: op, transport: "rest", profile: x.ucpProfileHeader(), id: x.r.PathValue("id"), key: x.r.Header.Get("Idempotency-Key")}
	if len(x.body) > 0 {
		q.payload = x.body
	}
	var answer json.RawMessage
	var f *refusal
	switch {
	case !ucpUUID.MatchString(x.r.Header.Get("Request-Id")):
		f = q.invalid("has no Request-Id that is a UUID")
	case op.write && q.key == "":
		f = q.invalid("has no Idempotency-Key")
	default:
		answer, f = s.answer(q)
	}
	switch {
	case f != nil:
		x.refuse(f)
	case op.name == "create_cart" || op.name == "create_checkout":
		writeJSON(x.w, http.StatusCreated, answer)
	default:
		writeJSON(x.w, http.StatusOK, answer)
	}
}

type ucpRPC struct {
	JSONRPC string
	ID      json.RawMessage
	Method  string
	Params  struct {
		Name      string
		Arguments map[string]json.RawMessage
	}
}

// serveMCP takes single calls. It needs no handshake, and keeps nothing of one.
func (s *ucpStore) serveMCP(x *exchange) {
	if !x.admitToUCP() {
		return
	}
	var rpc ucpRPC
	switch err := json.Unmarshal(x.body, &rpc); {
	case err != nil || rpc.JSONRPC != "2.0":
		x.refuse(x.reject(BadUCPRequest, badRequest("invalid_request", "the body is no JSON-RPC request")))
	case rpc.ID == nil:
		x.w.WriteHeader(http.StatusAccepted)
	case rpc.Method == "initialize":
		x.writeUCPMessage(http.StatusOK, "result", ucpObject{
			"protocolVersion": "2025-11-25", "capabilities": ucpObject{"tools": ucpObject{}}, "serverInfo": ucpObject{"name": x.opts.Name, "version": "1"},
		})
	case rpc.Method == "tools/call":
		s.callTool(x, &rpc)
	default:
		x.writeUCPMessage(http.StatusOK, "error", ucpObject{"code": -32601, "message": "Method not found"})
	}
}

func (s *ucpStore) callTool(x *exchange, rpc *ucpRPC) {
	operations, arguments := ucpOperations(), rpc.Params.Arguments
	i := slices.IndexFunc(operations, func(op *ucpOperation) bool { return op.name == rpc.Params.Name })
	if i < 0 {
		x.refuse(x.reject(BadUCPRequest, badRequest("invalid_request", ucpUnknownTool+"%s", rpc.Params.Name)))
		return
	}
	var meta struct {
		Agent struct{ Profile string } `json:"ucp-agent"`
		Key   string                   `json:"idempotency-key"`
	}
	_ = json.Unmarshal(arguments["meta"], &meta) // What is missing is refused below.
	op := operations[i]
	q := &ucpCall{exchange: x, op: op, transport: "mcp", profile: meta.Agent.Profile, key: meta.Key, payload: arguments[op.argument]}
	_ = json.Unmarshal(arguments["id"], &q.id)

	var answer json.RawMessage
	var f *refusal
	switch header := x.r.Header.Get("Idempotency-Key"); {
	case x.r.Header.Get("UCP-Agent") != "" && x.ucpProfileHeader() != q.profile:
		f = q.bad(http.StatusBadRequest, "invalid_profile_url", "UCP-Agent and meta name different profiles (UCP §4)")
	case header != "" && header != q.key:
		f = q.invalid("has different idempotency keys in its header and its meta")
	case q.key == "" && op.write && (op.argument == "" || op.name == "complete_checkout"):
		f = q.invalid("has no idempotency-key")
	default:
		answer, f = s.answer(q)
	}
	if f != nil {
		x.refuse(f)
		return
	}

	result := ucpObject{"content": []any{ucpObject{"type": "text", "text": string(answer)}}}
	s.mu.Lock()
	s.mcpResults++
	if !x.opts.UCP.TextResults || s.mcpResults%2 == 1 {
		result["structuredContent"] = answer
	}
	s.mu.Unlock()
	if x.opts.UCP.Hosted {
		var outcome struct{ UCP struct{ Status string } }
		_ = json.Unmarshal(answer, &outcome) // It was encoded here.
		result["isError"] = outcome.UCP.Status == "error"
	}
	x.writeUCPMessage(http.StatusOK, "result", result)
}

func (x *exchange) writeUCPMessage(status int, member string, value any) {
	var rpc ucpRPC
	_ = json.Unmarshal(x.body, &rpc) // An unreadable request is answered with a null ID.
	message := ucpObject{"jsonrpc": "2.0", "id": rpc.ID, member: value}
	if !x.opts.UCP.EventStreams || status != http.StatusOK {
		writeJSON(x.w, status, message)
		return
	}
	x.w.Header().Set("Content-Type", "text/event-stream")
	note := ucpObject{"jsonrpc": "2.0", "method": "notifications/message", "params": ucpObject{"level": "info", "data": "working"}}
	_, _ = fmt.Fprintf(x.w, "event: message\ndata: %s\n\nevent: message\ndata: %s\n\n", meaning(note), meaning(message))
}

// ucpFailure returns a refusal in UCP's form (UCP §9).
func ucpFailure(f *refusal) ucpObject {
	code := cmp.Or(f.code, "identity_required")
	if code == "invalid_token" {
		code = "identity_required"
	}
	return ucpObject{"code": code, "content": cmp.Or(f.description, code)}
}

// refusePoppyVersion keeps Poppy's version_unsupported in its own form, which tells it from UCP's.
func refusePoppyVersion(x *exchange, f *refusal) bool {
	poppys := f.code == "version_unsupported" && f.status == http.StatusBadRequest
	if poppys {
		writeJSON(x.w, f.status, ucpObject{"error": f.code, "error_description": f.description})
	}
	return poppys
}

func refuseUCPOverREST(x *exchange, f *refusal) {
	if !refusePoppyVersion(x, f) {
		writeJSON(x.w, f.status, ucpFailure(f))
	}
}

func refuseUCPOverMCP(x *exchange, f *refusal) {
	if refusePoppyVersion(x, f) || x.opts.UCP.Hosted && refuseInWords(x, f) {
		return
	}
	status, code := f.status, -32000
	switch f.code {
	case "invalid_profile_url", "profile_unreachable", "profile_malformed", "version_unsupported":
		code = -32001
	case "invalid_request":
		code = -32602
	case "session_ended", "invalid_session":
		if x.opts.UCP.RefuseInside200 {
			status = http.StatusOK
		}
	}
	x.writeUCPMessage(status, "error", ucpObject{"code": code, "message": http.StatusText(f.status), "data": ucpFailure(f)})
}

// answer performs a call, or repeats the answer that its idempotency key got.
func (s *ucpStore) answer(q *ucpCall) (json.RawMessage, *refusal) {
	switch {
	case q.key != "" && !ucpUUID.MatchString(q.key):
		return nil, q.invalid("has an idempotency key that is no UUID")
	case (q.payload != nil) != (q.op.argument != ""):
		return nil, q.invalid("lacks its payload, or has one that it does not take")
	}
	if f := s.negotiate(q); f != nil {
		return nil, f
	}
	if q.opts.UCP.RefuseCheckout && q.op.capability == ucpCheckout {
		return nil, &refusal{status: http.StatusUnauthorized, code: ucpUnauthenticated, description: "Checkout needs a token or a signed request."}
	}
	q.co.mu.Lock()
	q.products = slices.Clone(q.co.shop.products)
	q.co.mu.Unlock()

	data, f := s.perform(q)
	q.recordOrders()
	if f != nil {
		return nil, f
	}
	if edit := q.opts.UCP.EditAnswer; edit != nil {
		var answer ucpObject
		_ = recode(data, &answer) // It was encoded here.
		edit(q.op.name, answer)
		data = json.RawMessage(meaning(answer))
	}
	if report := q.opts.UCP.OnCall; report != nil {
		report(UCPCall{Operation: q.op.name, Transport: q.transport, Version: q.version, ID: q.id, IdempotencyKey: q.key, Request: q.payload, Answer: data})
	}
	return data, nil
}

func (s *ucpStore) perform(q *ucpCall) (json.RawMessage, *refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep(q.arrived)
	key, request := q.profile+" "+q.key, digest(q.caller.user()+" "+q.op.name+" "+q.id+" "+string(q.payload))
	if earlier := s.replays[key]; earlier != nil {
		if earlier.request != request {
			return nil, q.bad(http.StatusConflict, "idempotency_conflict", "an idempotency key came again with another request")
		}
		return earlier.answer, nil
	}

	answer := q.fail("capabilities_incompatible", "The platform profile lacks "+q.op.capability+".")
	if q.active[q.op.capability] {
		var f *refusal
		answer, f = q.op.perform(s, q)
		if f != nil {
			return nil, f
		}
	}
	if answer["ucp"] == nil {
		answer["ucp"] = q.envelope()
	}
	data := json.RawMessage(meaning(answer))
	if q.key != "" {
		s.replays[key] = &ucpReplay{request: request, answer: data, expires: q.arrived.Add(ucpKept)}
	}
	return data, nil
}

func (q *ucpCall) envelope() ucpObject {
	capabilities := ucpObject{}
	for name, extends := range ucpCapabilities(q.opts, q.version) {
		if q.active[name] && (name == q.op.capability || slices.Contains(extends, q.op.capability)) {
			appendTo(capabilities, name, ucpObject{"version": q.version})
		}
	}
	ucp := ucpObject{"version": q.version, "capabilities": capabilities}
	if q.op.capability == ucpCheckout {
		ucp["payment_handlers"] = ucpHandlers(q.version)
	}
	return ucp
}

// fail returns a business error that has no resource.
func (q *ucpCall) fail(code, content string) ucpObject {
	return ucpObject{
		"ucp": ucpObject{"version": q.version, "status": "error"}, "continue_url": q.opts.origin() + "/",
		"messages": []any{ucpError(code, "unrecoverable", "", content)},
	}
}

func ucpError(code, severity, path, content string) ucpObject {
	message := ucpObject{"type": "error", "code": code, "severity": severity, "content": content}
	if path != "" {
		message["path"] = path
	}
	return message
}
