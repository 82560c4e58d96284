package poppytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// usesOperations reports whether the caller has declared its version's Operations.
func (x *exchange) usesOperations() bool {
	return !x.opts.NoOperations && x.caller.Extensions["operations"] == cmp.Or(x.edition().operations, "3")
}

// checkDraftApproval wants just the two strings of Operations 2 §6. Only the User
// can approve there, so it says so in a.
func (x *exchange) checkDraftApproval(a *Approval) error {
	switch x.edition().operations {
	case "1":
		return errors.New("in Operations 1 no request carries one")
	case "2":
		if *a != (Approval{OperationID: a.OperationID, Revision: a.Revision}) {
			return errors.New("in Operations 2 it has only operation_id and revision")
		}
		a.Approver = "user"
	}
	return nil
}

// summary is required before Operations 3.
func (t Terms) summary(e edition) string {
	if e.draft {
		return cmp.Or(t.Summary, "On these terms: "+t.meaning())
	}
	return t.Summary
}

// A confirmable is an operation of Operations 1 (§3). Company.mu guards it.
type confirmable struct {
	id                     string
	act                    *action
	user, account, session string

	revision, surcharge int
	terms               Terms
	expires             time.Time

	state                string
	confirmation, result map[string]any
	busyUntil            time.Time // it passes for in progress until then
}

func operationsURL(o *Options) string { return o.Issuer.endpoint("/operations") }

func (s *drafts) operationRoutes(o *Options) []*route {
	serve := func(step func(*exchange, *confirmable) *refusal) func(*exchange) {
		return func(x *exchange) {
			op, f := s.find(x)
			if f == nil {
				f = step(x, op)
			}
			if f != nil {
				x.refuse(f)
				return
			}
			x.co.mu.Lock()
			wire, busy := op.wire(), time.Until(op.busyUntil)
			x.co.mu.Unlock()
			if wire["state"] == "in_progress" {
				x.w.Header().Set("Retry-After", strconv.Itoa(int(wholeSeconds(busy).Seconds())))
			}
			writeJSON(x.w, http.StatusOK, wire)
		}
	}
	return []*route{
		{method: http.MethodGet, url: operationsURL(o) + "/{id}", place: placeService, serve: serve(func(*exchange, *confirmable) *refusal { return nil })},
		{method: http.MethodPost, url: operationsURL(o) + "/{id}/confirm", place: placeService, serve: serve((*exchange).confirm)},
		{method: http.MethodPost, url: operationsURL(o) + "/{id}/cancel", place: placeService, serve: serve((*exchange).cancelOperation)},
	}
}

// proposeToConfirm is decide for Operations 1: whatever the channel, nothing is done yet (§4).
func (x *exchange) proposeToConfirm(act *action) actionResult {
	terms, err := act.terms(0)
	if err != nil {
		return actionResult{refusal: refusalOf(err)}
	}
	c, caller := x.co, x.caller
	op := &confirmable{id: c.newID("op"), act: act, user: caller.user(), account: caller.Account, session: caller.SessionID, state: "proposed"}
	op.revise(x, terms)
	c.mu.Lock()
	defer c.mu.Unlock()
	all := stateOf[*drafts](c).operations
	if len(all)%1024 == 0 {
		maps.DeleteFunc(all, func(_ string, old *confirmable) bool { return time.Since(old.expires) > time.Hour })
	}
	all[op.id] = op
	return actionResult{proposal: &proposal{OperationID: op.id, Summary: op.terms.Summary, confirmable: op.wire()}}
}

func (op *confirmable) revise(x *exchange, terms Terms) {
	terms.Summary = terms.summary(x.edition())
	op.revision, op.terms, op.expires = op.revision+1, terms, time.Now().Add(x.opts.OperationLifetime)
}

func (op *confirmable) wire() map[string]any {
	if op.state == "proposed" && time.Now().After(op.expires) {
		op.end("expired", "It was not confirmed in time.", nil)
	}
	wire := map[string]any{
		"operation_id": op.id, "revision": op.revision, "state": op.state, "summary": op.terms.Summary,
		"terms": json.RawMessage(op.terms.meaning()), "expires_at": op.expires.UTC().Format(time.RFC3339),
		"user_approval_required": op.terms.UserApprovalRequired, "confirmation": op.confirmation, "result": op.result,
	}
	if time.Now().Before(op.busyUntil) {
		wire["state"], wire["result"] = "in_progress", nil
	}
	return wire
}

func (op *confirmable) end(state, summary string, data any) {
	op.state, op.result = state, map[string]any{"summary": summary}
	if data != nil {
		op.result["data"] = data
	}
}

// find applies §3.2.
func (s *drafts) find(x *exchange) (*confirmable, *refusal) {
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	op, caller := s.operations[x.r.PathValue("id")], x.caller
	switch {
	case op == nil || op.user != caller.user():
	case op.account == "" && op.session == caller.SessionID, op.account != "" && op.account == caller.Account:
		return op, nil
	case op.account != "" && caller.Account == "":
		return nil, caller.need(nil)
	}
	return nil, &refusal{status: http.StatusNotFound, code: "operation_not_found"}
}

// confirm makes the checks of §5.2, and performs the action.
func (x *exchange) confirm(op *confirmable) *refusal {
	var body struct {
		Revision   int    `json:"revision"`
		ApprovedBy string `json:"approved_by"`
	}
	read := x.readJSONBody(&body)
	approver := map[string]string{"user": "user", "standing_permission": "agent"}[body.ApprovedBy]
	if !read || body.Revision < 1 || approver == "" {
		return x.reject(BadApproval, badRequest("invalid_request", "a confirmation is JSON with a whole revision and approved_by"))
	}
	if len(op.act.scopes) > 0 {
		if f := x.caller.need(op.act.scopes); f != nil {
			return f
		}
	}
	c, approval := x.co, &Approval{OperationID: op.id, Revision: strconv.Itoa(body.Revision), Approver: approver}
	c.mu.Lock()
	x.noteApproval(approval)
	if _, change := x.takeFaultLocked(ChangeTerms); change && op.state == "proposed" {
		op.surcharge += 100
	}
	surcharge := op.surcharge
	c.mu.Unlock()
	terms, err := op.act.terms(surcharge)
	if proceed, f := x.admitConfirmation(op, approval, terms, err); !proceed {
		return f
	}

	result, err := x.perform(op.act, terms, surcharge, approval)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		op.end("failed", err.Error(), nil)
		return nil
	}
	op.end("succeeded", "Done: "+op.terms.Summary, resultData(result))
	if f, ok := x.takeFaultLocked(Performing); ok {
		op.busyUntil = time.Now().Add(f.Duration)
	}
	return nil
}

func (x *exchange) admitConfirmation(op *confirmable, approval *Approval, terms Terms, termsErr error) (proceed bool, _ *refusal) {
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	open := op.wire()["state"] == "proposed"
	if open && termsErr == nil && terms.meaning() != op.terms.meaning() {
		op.revise(x, terms)
	}
	switch {
	case approval.Revision != strconv.Itoa(op.revision):
		return false, &refusal{status: http.StatusConflict, code: "terms_changed", extra: map[string]any{"operation": op.wire()}}
	case op.terms.UserApprovalRequired && approval.Approver != "user":
		return false, x.reject(UserNotAsked, &refusal{status: http.StatusForbidden, code: "user_approval_required", description: "a standing permission was used"})
	case !open:
		return false, nil
	}
	op.state = "in_progress"
	op.confirmation = map[string]any{"revision": op.revision, "confirmed_at": x.arrived.UTC().Format(time.RFC3339), "approved_by": "user"}
	if approval.Approver != "user" {
		op.confirmation["approved_by"] = "standing_permission"
	}
	if _, refused := x.takeFaultLocked(Decline, Conflict); refused {
		termsErr = errors.New("only the account holder can do this")
	}
	if termsErr != nil {
		op.end("failed", "Nothing was changed: "+termsErr.Error(), nil)
	}
	return termsErr == nil, nil
}

func resultData(result any) any {
	switch result := result.(type) {
	case *httptest.ResponseRecorder:
		if json.Valid(result.Body.Bytes()) {
			return json.RawMessage(result.Body.Bytes())
		}
		return nil
	case *mcp.CallToolResult:
		return result.StructuredContent
	}
	return result
}

func (x *exchange) cancelOperation(op *confirmable) *refusal {
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	if op.wire()["state"] == "proposed" {
		op.end("cancelled", "Nothing was changed.", nil)
	}
	return nil
}

// MarshalJSON writes the operation in the form of its version.
func (p *proposal) MarshalJSON() ([]byte, error) {
	type current proposal
	if p.confirmable != nil {
		return json.Marshal(p.confirmable)
	}
	return json.Marshal((*current)(p))
}
