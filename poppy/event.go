package poppy

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/operations"
)

// An Event says that something has changed for a User. It holds no secret and none
// of a Company's words: read its Subject for those, and for how that stands now.
type Event struct {
	// ID is the same each time that the event is delivered.
	ID string `json:"id"`
	// Cursor is where to go on after it, in the feed that it was read from.
	Cursor string    `json:"cursor"`
	Kind   EventKind `json:"kind"`
	// User is the name that [Agent.User] takes.
	User string    `json:"user"`
	At   time.Time `json:"at"`
	// Company is the Company's domain, and Account the label from [SessionOptions].
	Company string `json:"company,omitempty"`
	Account string `json:"account,omitempty"`
	// Subject is the ID of an [Approval] or a [SignInRequest], or what [News] names.
	Subject string `json:"subject,omitempty"`
	// Origin is from [WithOrigin], or else from [SessionOptions].
	Origin  string             `json:"origin,omitempty"`
	Outcome operations.Outcome `json:"outcome,omitempty"`
	Reason  Reason             `json:"reason,omitempty"`
	// Pending is set for [EventCallReady] alone. Give it to Resume, in package tools.
	Pending string `json:"pending,omitempty"`
}

// An EventKind says what an [Event] tells of. Later releases and extensions may add more.
type EventKind string

const (
	// EventApprovalWaiting means that terms or a confirmation were stored for the User to answer.
	EventApprovalWaiting = EventKind(observe.ApprovalWaiting)
	// EventApprovalPermitted means that a standing permission approved in the User's place.
	EventApprovalPermitted = EventKind(observe.ApprovalPermitted)
	// EventApprovalSettled has an approval's Outcome and Reason. It comes again if
	// those change, as by [User.Resolve].
	EventApprovalSettled = EventKind(observe.ApprovalSettled)
	// EventApprovalExpired means that no one answered in time.
	EventApprovalExpired = EventKind(observe.ApprovalExpired)
	// EventDoubtUnresolved means that a person has to find out what came of an
	// approval, and call [User.Resolve].
	EventDoubtUnresolved = EventKind(observe.DoubtUnresolved)

	// EventSignInNeeded means that a [SignInRequest] waits. None comes where the User
	// is not to be asked (§5.5).
	EventSignInNeeded = EventKind(observe.SignInNeeded)
	// EventSignInEnded says what came of that request: [ReasonDone], [ReasonDeclined],
	// [ReasonCancelled] or [ReasonExpired]. One that was declined can still be done.
	EventSignInEnded = EventKind(observe.SignInEnded)
	// EventSignedIn means that an account was signed in, with a request or without.
	EventSignedIn = EventKind(observe.SignedIn)
	// EventSignInLost means that an account is no longer signed in: [ReasonSignedOut],
	// [ReasonRevoked] or [ReasonRefreshLost].
	EventSignInLost = EventKind(observe.SignInLost)

	// EventCallReady means that a parked tool call can go on. Each such call has its own.
	EventCallReady = EventKind(observe.CallReady)

	// EventMessage means that a message came in the conversation that Subject names.
	EventMessage EventKind = "message"
	// EventInvitation means that a Company asks to talk with the User there.
	EventInvitation EventKind = "invitation"
	// EventOrderChanged means that the order that Subject names has changed.
	EventOrderChanged EventKind = "order_changed"
)

// The reasons that only a sign-in has. It shares [ReasonDeclined], which is then the
// User's no, and [ReasonExpired].
const (
	// ReasonDone means that the User signed in.
	ReasonDone = Reason(signins.Done)
	// ReasonCancelled means that the request was withdrawn, as by [User.CancelSignIn].
	ReasonCancelled = Reason(signins.Cancelled)
	// ReasonSignedOut means that the User signed out here.
	ReasonSignedOut = Reason(grants.SignedOut)
	// ReasonRevoked means that the Company ended the sign-in, perhaps at the User's wish.
	ReasonRevoked = Reason(observe.Revoked)
	// ReasonRefreshLost means that the answer to a refresh was lost, and the sign-in
	// with it. No one chose that, so the User may be offered a new one.
	ReasonRefreshLost = Reason(grants.RefreshLost)
)

// ErrCursorExpired means that events after a cursor are no longer kept. Read what
// waits, and start again with no cursor.
var ErrCursorExpired = feed.ErrCursorExpired

// WithOrigin returns a context whose calls have origin in place of
// [SessionOptions.Origin], such as the ID of a chat thread. Approvals, sign-in
// requests, watches and their events carry it. No Company sees it.
func WithOrigin(ctx context.Context, origin string) context.Context {
	return parked.WithOrigin(ctx, origin)
}

func event(e feed.Event) *Event {
	return &Event{
		ID: e.ID, Cursor: e.Cursor, Kind: EventKind(e.Kind), User: e.User, At: e.At, Company: e.Company, Account: e.Account,
		Subject: e.Subject, Origin: e.Origin, Outcome: operations.Outcome(e.Outcome), Reason: Reason(e.Reason), Pending: e.Pending,
	}
}
