package approvals

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/operations"
)

const (
	// longestPending bounds an absurd expires_at.
	longestPending = 30 * 24 * time.Hour
	// unansweredKept is how long the ledger shows terms that no one answered.
	unansweredKept = 30 * 24 * time.Hour
)

// A Reason says why an action was not performed.
type Reason string

// The reasons.
const (
	Denied   Reason = "denied"
	Expired  Reason = "expired"
	Declined Reason = "declined"
	Refused  Reason = "refused"
	NewTerms Reason = "new_terms"
	Checked  Reason = "checked"

	Vetoed      Reason = "vetoed"
	OverCap     Reason = "over_cap"
	CostUnknown Reason = "cost_unknown"
)

// An Entry is a line of the ledger: one revision of one action's terms, who
// approved it and what came of it. It is stored.
type Entry struct {
	ID string `json:"id"`
	Source
	Channel    string `json:"channel"`
	Action     string `json:"action"`
	Repeatable bool   `json:"repeatable,omitempty"`
	Scope      string `json:"scope,omitempty"`
	Keys       keys   `json:"keys"`

	// OperationID and Revision are empty for a confirmation of our own.
	OperationID string    `json:"operation_id,omitempty"`
	Revision    string    `json:"revision,omitempty"`
	Summary     string    `json:"summary,omitempty"`
	Terms       []byte    `json:"terms"` // not a RawMessage, which encoding would alter
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	// Description is the Company's, of what a confirmation calls.
	Description string `json:"description,omitempty"`
	// AskUser keeps standing permissions from applying. NeedsUser means that the terms demand that.
	AskUser   bool `json:"ask_user,omitempty"`
	NeedsUser bool `json:"needs_user,omitempty"`
	// IssuedUnder is the stamp of the sign-in under which terms came, if any.
	IssuedUnder string `json:"issued_under,omitempty"`
	// RenewBy is set while the request is to be kept past the expiry. LateYes means that
	// the User said yes after that.
	RenewBy time.Time `json:"renew_by,omitzero"`
	LateYes bool      `json:"late_yes,omitempty"`
	// SaidYes means that the User said yes in time, whether or not that could be sent.
	SaidYes bool `json:"said_yes,omitempty"`
	// Woken are the parked calls that were told of its expiry.
	Woken []string `json:"woken,omitempty"`
	// Renewal marks the request for fresh terms. It shows the expired ones, and carries no approval.
	Renewal bool `json:"renewal,omitempty"`
	// Bytes and RequestBytes are what it and its request take in the store.
	Bytes        int64 `json:"bytes,omitempty"`
	RequestBytes int64 `json:"request_bytes,omitempty"`
	// Kind is set for a confirmation, to what the User may always allow of it.
	Kind string `json:"kind,omitempty"`
	// Repeat is what is known of the same action. It does not change while the entry is open.
	Repeat Repeat `json:"repeat,omitempty"`

	Decision *Decision `json:"decision,omitempty"`
	// Sends counts the attempts that may have sent the approval.
	Sends int          `json:"sends,omitempty"`
	Lease *lease.Lease `json:"lease,omitempty"`
	// Settles counts a worker's tries that left it in doubt.
	Settles int `json:"settles,omitempty"`

	// Outcome becomes Unknown before anything is sent, so that it is true
	// whenever the sender dies.
	Outcome   operations.Outcome  `json:"outcome"`
	Reason    Reason              `json:"reason,omitempty"`
	Decline   *operations.Decline `json:"decline,omitempty"`
	SettledAt time.Time           `json:"settled_at,omitzero"`
	// Previous and Next link the revisions of one action.
	Previous string `json:"previous,omitempty"`
	Next     string `json:"next,omitempty"`

	// CompanyAsks is set by a [Connect], if the Session declares Operations now.
	CompanyAsks bool `json:"-"`
	// lapsed means that it has expired, though its record says that it is pending.
	lapsed bool
}

// A Source is where terms were received, and so where their approval goes.
type Source struct {
	Session     sessions.Spec `json:"session"`
	Identifier  string        `json:"identifier"`
	CompanyName string        `json:"company_name"`
	SignedOut   bool          `json:"signed_out,omitempty"`
	Origin      string        `json:"origin,omitempty"`
	// CallOrigin is that of the one call, if it had its own. Call is the ID by which a
	// tool call waits for the entry, if one made it.
	CallOrigin string `json:"call_origin,omitempty"`
	Call       string `json:"call,omitempty"`
	// Tool is that call's tool, for the User's activity.
	Tool string `json:"tool,omitempty"`
	// Stamp is that of the sign-in under which a confirmation was shown, if any.
	Stamp string `json:"stamp,omitempty"`
	// SID is that of the Session in which it was shown.
	SID string `json:"sid,omitempty"`
	// Carrier is that of the version in which terms came. It can be missing.
	Carrier Carrier `json:"carrier,omitempty"`
}

// A Decision is a yes.
type Decision struct {
	Approver  operations.Approver `json:"approver"`
	At        time.Time           `json:"at"`
	InputType string              `json:"input_type,omitempty"`
	// Always asks for a permission for the entry's kind, before it is sent.
	Always bool `json:"-"`
	// The rest is for a standing permission, with what was reserved of its cap.
	PermissionID string `json:"permission_id,omitempty"`
	Instruction  string `json:"instruction,omitempty"`
	Amount       int64  `json:"amount,omitempty"`
	Currency     string `json:"currency,omitempty"`
}

// keys are digests by which one action is recognised in another entry.
type keys struct {
	Channel   string `json:"channel"`
	Action    string `json:"action"`
	Request   string `json:"request"`
	Operation string `json:"operation,omitempty"`
	Terms     string `json:"terms,omitempty"`
	// The rest are an HTTP request's: its [normalIdentity], all its headers, and those
	// of them by which a User can tell it from another action.
	Normal  string `json:"normal,omitempty"`
	Headers string `json:"headers,omitempty"`
	Variant string `json:"variant,omitempty"`
}

// sameAction errs towards yes: it only ever holds back an action that is like
// one in doubt. On one channel, equal terms can belong to opposite actions, which
// their names tell apart.
func (k keys) sameAction(other keys) bool {
	return k.Request == other.Request || cmp.Or(k.Normal, k.Request) == cmp.Or(other.Normal, other.Request) ||
		k.Operation != "" && k.Operation == other.Operation ||
		k.Terms != "" && k.Terms == other.Terms && (k.Channel != other.Channel || k.Action == other.Action)
}

// sameProposal reports whether one entry takes the other's place.
func (k keys) sameProposal(other keys) bool {
	if k.Operation != "" {
		return k.Operation == other.Operation && k.Channel == other.Channel
	}
	return other.Operation == "" && k.Request == other.Request && k.Headers == other.Headers
}

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(strconv.Itoa(len(part)) + ":"))
		h.Write([]byte(part))
	}
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:18])
}

// digestBytes is digest(who, head+string(body)), with no copy of body.
func digestBytes(who, head string, body []byte) string {
	h := sha256.New()
	h.Write([]byte(strconv.Itoa(len(who)) + ":" + who + strconv.Itoa(len(head)+len(body)) + ":" + head))
	h.Write(body)
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:18])
}

// Canonical returns JSON without its spacing and member order, and anything
// else unchanged.
func Canonical(data []byte) string {
	if !json.Valid(data) {
		return string(data)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return string(data)
	}
	canonical, _ := json.Marshal(value) // It was decoded, so it encodes.
	return string(canonical)
}

// approval returns what goes to the Company, which is nil for a confirmation and a renewal.
func (e *Entry) approval() *operations.Approval {
	if e.OperationID == "" || e.Renewal {
		return nil
	}
	return &operations.Approval{
		OperationID: e.OperationID, Revision: e.Revision, Approver: e.Decision.Approver,
		ApprovedAt: e.Decision.At, InputType: e.Decision.InputType, Reference: e.ID,
	}
}

func (d *Decision) byAgent() bool { return d != nil && d.Approver == operations.ByAgent }

// Open reports whether the entry still needs someone: it is pending or in doubt.
func (e *Entry) Open() bool {
	return e.Outcome == operations.Pending || e.Outcome == operations.Unknown
}

// asOfNow applies an expiry, which needs no write to take effect. It waits for a
// lease to end, whose holder may be putting e in doubt this moment. e may be nil.
func (e *Entry) asOfNow() *Entry {
	if e != nil && e.Outcome == operations.Pending && time.Now().After(e.ExpiresAt) && !e.Lease.Live() {
		e.Outcome, e.Reason, e.SettledAt = operations.NotPerformed, Expired, e.ExpiresAt
		e.lapsed = true
	}
	return e
}

// succeed makes e the revision after previous, in the ledger's order too, even if
// the clock has not moved on or is another instance's.
func (e *Entry) succeed(previous *Entry) {
	e.Previous = previous.ID
	e.AskUser = e.AskUser || previous.AskUser
	if !e.CreatedAt.After(previous.CreatedAt) {
		e.CreatedAt = previous.CreatedAt.Add(time.Nanosecond)
	}
}

func (e *Entry) end(outcome operations.Outcome, reason Reason) {
	e.Outcome, e.Reason, e.SettledAt = outcome, reason, time.Now()
}

// keptUntil is the expiry of e's record. What someone decided is kept for good, unless
// there is a Retention. That starts no sooner than the terms end, or they could come again as new.
func (m *Manager) keptUntil(e *Entry) time.Time {
	switch {
	case !e.answered():
		return e.ExpiresAt.Add(min(unansweredKept, cmp.Or(m.Retention, unansweredKept)))
	case m.Retention == 0 || e.Open():
		return time.Time{}
	case e.SettledAt.After(e.ExpiresAt):
		return e.SettledAt.Add(m.Retention)
	}
	return e.ExpiresAt.Add(m.Retention)
}

// ConversationScope is the [Entry.Scope] of the terms that come in a conversation.
func ConversationScope(endpoint, id string) string { return "conversation " + endpoint + " " + id }
