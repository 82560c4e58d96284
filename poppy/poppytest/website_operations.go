package poppytest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A websiteOperation is approved at the endpoint, and performed later, by the
// browser's next request for it (Operations §6). Company.mu guards it.
type websiteOperation struct {
	*operation
	act *action
	// approval and approved are set once an approval is recorded.
	approval *Approval
	approved *revision
}

// decideInBrowser performs act if a recorded approval covers it, and otherwise
// returns the reference of a new operation.
func (v *visit) decideInBrowser(act *action) (_ actionResult, ref string) {
	c, w := v.co, v.site
	c.mu.Lock()
	w.sweep(v.arrived)
	candidates := slices.DeleteFunc(slices.Clone(w.recorded), func(op *websiteOperation) bool {
		return op.user != v.caller.user() || op.account != v.caller.Account || op.request != act.meaning() || v.arrived.After(op.approved.ExpiresAt)
	})
	c.mu.Unlock()

	for _, op := range candidates {
		if terms, surcharge, ok := v.useUp(op, act); ok {
			return v.performRecorded(op, act, terms, surcharge), ""
		}
	}
	terms, err := act.terms(0)
	if err != nil {
		return actionResult{refusal: refusalOf(err)}, ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	op := &websiteOperation{operation: c.operations.byID[v.propose(act, nil, nil, terms).OperationID], act: act}
	op.revisions[0].needsUser = slices.ContainsFunc(candidates, func(old *websiteOperation) bool { return old.approval.Approver == "agent" })
	ref = op.id + "." + rand.Text()
	w.operations[ref] = op
	return actionResult{}, ref
}

// useUp takes op's approval if its terms are still those of act.
func (v *visit) useUp(op *websiteOperation, act *action) (_ Terms, surcharge int, ok bool) {
	c := v.co
	c.mu.Lock()
	surcharge = op.surcharge
	c.mu.Unlock()
	terms, err := act.terms(surcharge)
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(v.site.recorded, op)
	if err != nil || i < 0 || string(op.approved.Terms) != terms.meaning() {
		return Terms{}, 0, false
	}
	v.site.recorded, op.running = slices.Delete(v.site.recorded, i, i+1), true
	return terms, surcharge, true
}

func (v *visit) performRecorded(op *websiteOperation, act *action, terms Terms, surcharge int) actionResult {
	result, err := v.perform(act, terms, surcharge, op.approval)
	v.co.mu.Lock()
	defer v.co.mu.Unlock()
	op.running = false
	if err != nil {
		return actionResult{refusal: refusalOf(err)}
	}
	op.done = &outcome{result: result}
	if f, ok := v.takeFaultLocked(Performing); ok {
		op.busyUntil = time.Now().Add(f.Duration)
		return actionResult{retryAfter: f.Duration}
	}
	return actionResult{done: op.done}
}

// serveOperation is the endpoint of Operations §4 and §6.
func (w *website) serveOperation(x *exchange) {
	x.w.Header().Set("Cache-Control", "no-store")
	approval, f := x.approvalFromHeader()
	var op *websiteOperation
	if f == nil {
		op, f = w.findByReference(x, approval)
	}
	switch {
	case f != nil:
		x.refuse(f)
	case approval == nil:
		w.describeOperation(x, op)
	default:
		w.recordApproval(x, op, approval)
	}
}

func (w *website) findByReference(x *exchange, approval *Approval) (*websiteOperation, *refusal) {
	var body struct{ Ref string }
	readable := x.readJSONBody(&body)
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	op, unusable := w.operations[body.Ref], badRequest("invalid_request", "The reference cannot be used in this Session.")
	switch {
	case !readable || !strings.HasPrefix(body.Ref, x.co.idPrefix("op")):
		return nil, x.reject(BadApproval, badRequest("invalid_request", "the body is not JSON with a reference that this Company issued (Operations §4)"))
	case op == nil || op.forgotten(time.Now()):
		return nil, unusable
	case op.user == x.caller.user() && op.account != "" && x.caller.Account == "":
		return nil, x.caller.need(nil)
	case op.user != x.caller.user() || op.account != x.caller.Account:
		x.violate(BadApproval, "the operation is another User's, or was issued for the account %q and asked about for %q (Operations §3)", op.account, x.caller.Account)
		return nil, unusable
	case approval != nil && approval.OperationID != op.id:
		return nil, x.reject(BadApproval, badRequest("invalid_request", "the approval is not of the reference's operation (Operations §6)"))
	}
	return op, nil
}

// describeOperation answers with the terms, or the status once it is approved.
func (w *website) describeOperation(x *exchange, op *websiteOperation) {
	x.co.mu.Lock()
	status, latest := "approved", op.revisions[len(op.revisions)-1].proposal
	switch v, settled := op.settled(); {
	case op.approval == nil:
		status = ""
	case v.done != nil:
		status = "performed"
	case settled:
		status = "performing"
	}
	x.co.mu.Unlock()
	if status == "" {
		writeJSON(x.w, http.StatusForbidden, map[string]any{"error": "approval_required", "operation": latest})
		return
	}
	writeJSON(x.w, http.StatusOK, map[string]any{"operation_id": op.id, "status": status})
}

// recordApproval makes the checks of any channel, and performs nothing.
func (w *website) recordApproval(x *exchange, op *websiteOperation, approval *Approval) {
	found, surcharge, settled := x.findOperation(op.act, approval)
	var v actionResult
	switch {
	case settled != nil:
		v = *settled
	case found == nil:
		v.refusal = badRequest("invalid_request", "The operation has expired.")
	default:
		terms, err := op.act.terms(surcharge)
		x.co.mu.Lock()
		var passes bool
		v, passes = x.judge(op.act, found, approval, terms, err)
		if passes {
			if op.approval == nil {
				op.approval, op.approved, w.recorded = approval, op.revision(approval.Revision), append(w.recorded, op)
			}
			op.running, v.done = false, &outcome{}
		}
		x.co.mu.Unlock()
	}
	x.writeResult(v, func(any) { x.w.WriteHeader(http.StatusNoContent) })
}

// holdForApproval is the browser's answer when there is an operation.
func (v *visit) holdForApproval(ref string) {
	v.w.Header().Set("Poppy-Operation", fmt.Sprintf("sid=%q, ref=%q", v.caller.SessionID, ref))
	if v.r.Header.Get("Accept") == "application/json" {
		v.w.Header().Set("Cache-Control", "no-store")
		writeJSON(v.w, http.StatusForbidden, map[string]any{"error": "approval_required"})
		return
	}
	v.show(http.StatusForbidden, "waiting", "Waiting for approval", map[string]any{"Path": v.r.URL.Path, "Form": v.form})
}
