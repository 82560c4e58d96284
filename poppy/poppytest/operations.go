package poppytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Terms are what a User is asked to approve (Operations §3).
type Terms struct {
	// Values is the operation's terms object.
	Values map[string]any
	// Summary is the same in plain language. It is optional.
	Summary string
	// UserApprovalRequired bars standing permissions. Only versions 0.1 and 0.2 can say so.
	UserApprovalRequired bool
}

// An Error is the refusal of an action, such as for an order that does not exist.
type Error struct {
	// Status defaults to 400.
	Status        int
	Code, Message string
}

// Error returns the code and the message.
func (e *Error) Error() string { return e.Code + ": " + e.Message }

func (e *Error) refusal() *refusal {
	return &refusal{status: cmp.Or(e.Status, http.StatusBadRequest), code: e.Code, description: e.Message}
}

func refusalOf(err error) *refusal {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.refusal()
	}
	f := badRequest("invalid_request", "%v", err)
	if own, ok := errors.AsType[handlerRefusal](err); ok {
		f.verbatim = own.ResponseRecorder
	}
	return f
}

// Performed is an action that the Company really performed.
type Performed struct {
	Time time.Time
	// Action is the operationId, such as "cancelOrder".
	Action string
	// Channel is where it was asked for, such as "api".
	Channel string
	Caller  Caller
	// Terms are those that it was performed on, as encoding/json decodes them with UseNumber.
	Terms map[string]any
	// Approval is nil if Operations was not in use.
	Approval *Approval
}

// Performed returns the latest actions that have terms, oldest first, each as
// often as it was performed.
func (c *Company) Performed() []Performed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.record.performed)
}

// TimesPerformed returns how often an action, such as "cancelOrder", was performed.
func (c *Company) TimesPerformed(action string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record.times[action]
}

// An action is a request, on any channel, for something that needs approval.
type action struct {
	name    string
	channel string // an approval counts only on the channel that drew it
	request any    // what is asked for, compared by meaning
	scopes  []string
	// terms are the terms now. surcharge is the cents that ChangeTerms has added.
	terms func(surcharge int) (Terms, error)
	// perform does it. Its result is kept for retries.
	perform func(surcharge int) (any, error)
}

// An actionResult is what became of an action. Exactly one field is set.
type actionResult struct {
	done       *outcome
	proposal   *proposal
	decline    *decline
	refusal    *refusal
	retryAfter time.Duration // while it is being performed; negative is at once
}

type outcome struct {
	result any
	replay bool // it was performed for an earlier request
}

// A proposal is one revision of an operation, as it goes on the wire.
type proposal struct {
	OperationID string          `json:"operation_id"`
	Revision    string          `json:"revision"`
	Summary     string          `json:"summary,omitempty"`
	Terms       json.RawMessage `json:"terms"`
	ExpiresAt   time.Time       `json:"expires_at"`

	confirmable map[string]any // the whole of it, in Operations 1
}

type decline struct {
	OperationID string         `json:"operation_id"`
	Revision    string         `json:"revision"`
	Reason      string         `json:"reason"`
	Alternative map[string]any `json:"alternative"`
}

type revision struct {
	proposal
	idempotencyKey string // of the request that drew it
	needsUser      bool   // it answered an agent's own approval
	declined       bool
	declineHeard   bool // a decline was sent and not lost
}

// An operation is guarded by Company.mu.
type operation struct {
	id, user, account string
	channel, request  string
	session           string
	revisions         []*revision
	surcharge         int

	running   bool
	done      *outcome
	busyUntil time.Time // it passes for running until then
	forgetAt  time.Time
}

type operations struct {
	byID       map[string]*operation
	references map[string]reference // by User and reference
}

// A reference is what an approval's reference was first used for.
type reference struct {
	revision string
	forgetAt time.Time
}

func (s *operations) sweep(now time.Time) {
	maps.DeleteFunc(s.byID, func(_ string, op *operation) bool { return op.forgotten(now) })
	dropExpired(s.references, now, func(r reference) time.Time { return r.forgetAt })
}

// forgotten is true as early as Operations §7 allows.
func (op *operation) forgotten(now time.Time) bool {
	return !op.running && now.After(op.forgetAt) && now.After(op.busyUntil)
}

func offerOperations(*Company) *offering {
	return &offering{describe: func(o *Options, d document) {
		if !o.NoOperations {
			d.addExtension("operations", "3")
		}
	}}
}

// decide is the whole of Operations §6 and §7, for every channel. approval is
// nil if the request has none. The caller does not hold c.mu.
func (x *exchange) decide(act *action, approval *Approval) actionResult {
	if !x.usesOperations() {
		return x.decideUndeclared(act, approval)
	}
	if x.edition().sessionTokens {
		return x.proposeToConfirm(act)
	}
	var op *operation
	surcharge := 0
	if approval != nil {
		var v *actionResult
		op, surcharge, v = x.findOperation(act, approval)
		if v != nil {
			return *v
		}
	}
	terms, err := act.terms(surcharge)

	c := x.co
	c.mu.Lock()
	v, proceed := x.judge(act, op, approval, terms, err)
	c.mu.Unlock()
	if !proceed {
		return v
	}

	result, err := x.perform(act, terms, surcharge, approval)
	c.mu.Lock()
	defer c.mu.Unlock()
	op.running = false
	if err != nil {
		return actionResult{refusal: refusalOf(err)}
	}
	op.done = &outcome{result: result, replay: true}
	if f, ok := x.takeFaultLocked(Performing); ok {
		op.busyUntil = time.Now().Add(f.Duration)
		return actionResult{retryAfter: f.Duration}
	}
	return actionResult{done: &outcome{result: result}}
}

func (x *exchange) decideUndeclared(act *action, approval *Approval) actionResult {
	if approval != nil {
		f := badRequest("invalid_request", "an approval came in a Session that does not use Operations")
		if x.edition().draft { // From 0.4 on, readVersions has seen to it.
			f = x.rejectUnlessStale(BadApproval, f)
		}
		return actionResult{refusal: f}
	}
	if x.opts.RequireOperations && !x.opts.NoOperations {
		return actionResult{refusal: &refusal{status: http.StatusForbidden, code: "extension_required", extra: map[string]any{"extension": "operations"}}}
	}
	terms, err := act.terms(0)
	if err != nil {
		return actionResult{refusal: refusalOf(err)}
	}
	result, err := x.perform(act, terms, 0, nil)
	if err != nil {
		return actionResult{refusal: refusalOf(err)}
	}
	return actionResult{done: &outcome{result: result}}
}

// findOperation makes check 1. It returns no operation if the request is to be
// handled as one without an approval, and a result if that is already settled.
func (x *exchange) findOperation(act *action, approval *Approval) (_ *operation, surcharge int, _ *actionResult) {
	c, caller := x.co, x.caller
	c.mu.Lock()
	defer c.mu.Unlock()
	x.noteApproval(approval)
	op := c.operations.byID[approval.OperationID]
	switch {
	case !strings.HasPrefix(approval.OperationID, c.idPrefix("op")):
		x.violate(BadApproval, "this Company never issued the operation %q", approval.OperationID)
	case op == nil || op.forgotten(time.Now()):
	case x.edition().draft && op.account == "" && op.session != caller.SessionID: // Operations 2 §3
	case op.user != caller.user():
		x.violate(BadApproval, "the operation is another User's (Operations §3)")
	case op.channel != act.channel:
		x.violate(BadApproval, "the operation came from %s, and the approval went to %s (Operations §6)", op.channel, act.channel)
	case op.account != "" && caller.Account == "":
		return nil, 0, &actionResult{refusal: caller.need(act.scopes)}
	case op.account != caller.Account:
		x.violate(BadApproval, "the operation was issued for the account %q, and approved for %q (Operations §3)", op.account, caller.Account)
	case op.request != act.meaning():
		x.violate(BadApproval, "the approved request differs from the one that drew the terms (Operations §6)")
	default:
		x.checkAgainstRevision(op, approval)
		if v, settled := op.settled(); settled {
			return nil, 0, &v
		}
		if rev := op.revision(approval.Revision); rev != nil && !rev.declined {
			if _, ok := x.takeFaultLocked(ChangeTerms); ok {
				op.surcharge += 100
			}
		}
		return op, op.surcharge, nil
	}
	return nil, 0, nil
}

func (act *action) meaning() string { return act.name + " " + meaning(act.request) }

func (op *operation) revision(id string) *revision {
	i := slices.IndexFunc(op.revisions, func(r *revision) bool { return r.Revision == id })
	if i < 0 {
		return nil
	}
	return op.revisions[i]
}

// settled makes check 2.
func (op *operation) settled() (actionResult, bool) {
	switch left := time.Until(op.busyUntil); {
	case op.running:
		return actionResult{retryAfter: time.Second}, true
	case left > 0:
		return actionResult{retryAfter: left}, true
	}
	return actionResult{done: op.done}, op.done != nil
}

// checkAgainstRevision records what the agent may not do with a revision.
func (x *exchange) checkAgainstRevision(op *operation, approval *Approval) {
	rev, key := op.revision(approval.Revision), x.r.Header.Get("Idempotency-Key")
	switch {
	case rev == nil:
		x.violate(BadApproval, "the revision %q was never issued for this operation", approval.Revision)
	case rev.declineHeard:
		x.violate(ApprovalAfterDecline, "the approval of %s was declined before (Operations §6)", op.id)
	case rev.needsUser && approval.Approver == "agent":
		x.violate(UserNotAsked, "the agent approved a revision that answered its own approval (Operations §5)")
	case key != "" && (key == rev.idempotencyKey || key == op.revisions[0].idempotencyKey):
		x.violate(ReusedIdempotencyKey, "the approved request has the key of the request that drew the terms (Operations §6)")
	}
}

// judge makes checks 2 and 3 under c.mu, and reports whether to perform.
func (x *exchange) judge(act *action, op *operation, approval *Approval, terms Terms, termsErr error) (actionResult, bool) {
	var rev *revision
	if op != nil {
		if v, settled := op.settled(); settled { // by a concurrent request
			return v, false
		}
		rev = op.revision(approval.Revision)
	}
	switch {
	case rev != nil && rev.declined:
		return x.decline(rev), false
	case termsErr != nil:
		return actionResult{refusal: refusalOf(termsErr)}, false
	case rev == nil || time.Now().After(rev.ExpiresAt) || string(rev.Terms) != terms.meaning():
		return actionResult{proposal: x.propose(act, op, approval, terms)}, false
	}
	switch f, struck := x.takeFaultLocked(Decline, Conflict); {
	case f.Kind == Decline && !x.edition().draft:
		return x.decline(rev), false
	case struck:
		return actionResult{refusal: errConflict.refusal()}, false
	}
	op.running = true
	return actionResult{}, true
}

func (t Terms) meaning() string {
	if t.Values == nil {
		return "{}"
	}
	return meaning(t.Values)
}

// propose issues a new revision of op, or of a new operation if op is nil.
func (x *exchange) propose(act *action, op *operation, approval *Approval, terms Terms) *proposal {
	c := x.co
	needsUser := op != nil && approval.Approver == "agent"
	if op == nil {
		op = &operation{id: c.newID("op"), user: x.caller.user(), account: x.caller.Account, session: x.caller.SessionID, channel: act.channel, request: act.meaning()}
		c.operations.byID[op.id] = op
	}
	op.forgetAt = time.Now().Add(x.opts.OperationLifetime + time.Second - 1).Truncate(time.Second).UTC()
	rev := &revision{
		proposal:       proposal{OperationID: op.id, Revision: c.newID("rev"), Summary: terms.summary(x.edition()), Terms: json.RawMessage(terms.meaning()), ExpiresAt: op.forgetAt},
		idempotencyKey: x.r.Header.Get("Idempotency-Key"),
		needsUser:      needsUser,
	}
	op.revisions = append(op.revisions, rev)
	return &rev.proposal
}

func (x *exchange) decline(rev *revision) actionResult {
	rev.declined = true
	rev.declineHeard = rev.declineHeard || !x.w.lost
	return actionResult{decline: &decline{
		OperationID: rev.OperationID, Revision: rev.Revision, Reason: "Only the account holder can do this.",
		Alternative: map[string]any{
			"instructions": "The account holder can do it on the website.",
			"references":   []any{map[string]any{"type": "web", "url": x.opts.origin() + "/"}},
		},
	}}
}

// perform runs the action, and records it.
func (x *exchange) perform(act *action, terms Terms, surcharge int, approval *Approval) (any, error) {
	result, err := act.perform(surcharge)
	if err != nil {
		return nil, err
	}
	x.recordPerformed(Performed{Time: time.Now(), Action: act.name, Channel: act.channel, Caller: *x.caller, Terms: terms.copied().Values, Approval: approval})
	return result, nil
}

func (x *exchange) recordPerformed(p Performed) {
	c := x.co
	c.mu.Lock()
	c.record.performed.add(p, x.opts.MaxLog)
	if c.record.times == nil {
		c.record.times = map[string]int{}
	}
	c.record.times[p.Action]++
	c.mu.Unlock()
	if x.opts.OnPerformed != nil {
		x.opts.OnPerformed(p)
	}
}
