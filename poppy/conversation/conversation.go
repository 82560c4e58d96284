package conversation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// A Conversation is one conversation, and a place in its events. It has no
// goroutine, and needs no closing.
//
// It is safe for concurrent use, but only one call at a time can read it: Events,
// Ask, Reply and Await fail with [ErrBusy] during another of them. Requests that
// are sent at the same time have no order.
type Conversation struct {
	client                 *Client
	id, endpoint, parentID string
	startedAt              time.Time

	reading atomic.Bool
	place   *place
	// readerName is from [Conversation.ReadAs].
	readerName string

	// saving orders the writes of the record.
	saving       sync.Mutex
	savedChanges int64
	// isNew means that it has no Direct Conversation unless it has a record, and
	// listed that it is among its parent's.
	isNew, listed bool
}

// ID returns the Company's ID for the conversation, which [Client.Resume] takes.
func (c *Conversation) ID() string { return c.id }

// ParentID returns the ID of a Direct Conversation's parent, and "" for any other.
func (c *Conversation) ParentID() string { return c.parentID }

// State returns where the conversation stood when it was last read.
func (c *Conversation) State() State { return c.place.snapshot().State }

// Format writes the Company and the ID for every verb.
func (c *Conversation) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "conversation(%s at %s)", c.id, c.client.domain())
}

// Send sends a message, and returns its ID once the Company has accepted it,
// which is before it has acted on it. If the answer is lost, the message is sent
// again under the same ID.
//
// The error is an [*UnconfirmedError] if the Company may have the message. Any
// other means that it has not, and matches [operations.ErrNotPerformed].
//
// At a Company without Operations, a message that an AI wrote waits for the User's
// confirmation before it is sent signed in. So does any message that follows one
// that an AI wrote signed out. The errors are then poppy's three about approvals, and
// [ErrClosed] once the User has said no to what was written signed out.
func (c *Conversation) Send(ctx context.Context, m Outgoing) (messageID string, err error) {
	req, err := c.client.messageRequest(c.request(actionMessage), m, c.place.at())
	if err != nil {
		return "", err
	}
	if err := c.post(ctx, req); err != nil {
		return "", err
	}
	return req.ID, nil
}

// Handoff asks for a person at the Company (§8.9). A [*StateChange] tells what
// comes of it, and messages can go on meanwhile.
func (c *Conversation) Handoff(ctx context.Context) error { return c.command(ctx, actionHandoff) }

// CancelHandoff withdraws that request. A person may join all the same.
func (c *Conversation) CancelHandoff(ctx context.Context) error {
	return c.command(ctx, actionCancelHandoff)
}

// Close closes the conversation and its Direct Conversation. The Company may drop
// what it has not acted on yet, so read its reply first (§8.12). Closing twice is
// harmless, and the events can still be read.
func (c *Conversation) Close(ctx context.Context) error { return c.command(ctx, actionClose) }

// StartDirect starts a Direct Conversation, in which the User talks with the
// Company themselves (§8.10): send their words with [FromUser]. Until it closes,
// this conversation refuses messages with [ErrDirectOpen].
func (c *Conversation) StartDirect(ctx context.Context, m Outgoing) (*Conversation, error) {
	req, err := c.client.messageRequest(Request{Endpoint: c.endpoint, ParentID: c.id}, m, "")
	if err != nil {
		return nil, err
	}
	return c.client.open(ctx, req)
}

// Accept starts the Direct Conversation that the Company asked for. The Company
// speaks first: read that with [Conversation.Await] or [Conversation.Events].
// Accepting an invitation again returns the same conversation.
func (c *Conversation) Accept(ctx context.Context, invitation *Invitation) (*Conversation, error) {
	if invitation == nil || !plaintext.IsID(invitation.EventID) {
		return nil, outcome.NotPerformed(errors.New("there is no invitation to accept: use StartDirect"))
	}
	req := &Request{ID: newRequestID(), Endpoint: c.endpoint, ParentID: c.id}
	req.Body, _ = req.encode(nil, invitation.EventID) // Strings always encode.
	direct, err := c.client.open(ctx, req)
	if err == nil {
		c.answered(ctx, invitation)
	}
	return direct, err
}

// Decline tells the Company that the User will not talk with it directly (§8.10).
// Declining an invitation again says nothing more. Errors are those of [Conversation.Send].
func (c *Conversation) Decline(ctx context.Context, invitation *Invitation) error {
	if invitation == nil || !plaintext.IsID(invitation.EventID) {
		return outcome.NotPerformed(errors.New("there is no invitation to decline"))
	}
	m := FromAgent("The user has declined to talk with you directly.")
	m.ID = c.answerID(invitation.EventID)
	req, err := c.client.messageRequest(c.request(actionMessage), m, "")
	if err != nil {
		return err
	}
	req.followsUp = true
	if err := c.post(ctx, req); err != nil {
		return err
	}
	c.answered(ctx, invitation)
	return nil
}

func (c *Conversation) answered(ctx context.Context, invitation *Invitation) {
	if open := c.place.invited(); open != nil && open.EventID == invitation.EventID {
		c.place.setInvitation(nil)
		c.save(ctx)
	}
}

// answerID returns the ID of our fixed answer to an event. Every instance comes to the
// same one, so the Company takes the answer once (§8.3). The User ID makes it unguessable.
func (c *Conversation) answerID(eventID string) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{hook.Of(c.client.session).View().UserID(), c.endpoint, c.id, eventID}, "\n")))
	return fmt.Sprintf("req_%x", sum[:16])
}

// Direct returns this conversation's Direct Conversation with an ID, as from
// [DirectOpened] or [Error], even if the store does not have it.
func (c *Conversation) Direct(ctx context.Context, id string) (*Conversation, error) {
	if !plaintext.IsID(id) {
		return nil, fmt.Errorf("%s is not the ID of a conversation", plaintext.Quote(id))
	}
	return c.client.resumeOrAdopt(ctx, c.endpoint, id, c.id)
}

func (c *Conversation) request(action string) Request {
	return Request{Endpoint: c.endpoint, ConversationID: c.id, Action: action, directOf: c.parentID}
}

// root returns the ID under which the conversation's [unconfirmedMessages] are kept.
func (c *Conversation) root() string { return cmp.Or(c.parentID, c.id) }

func (c *Conversation) command(ctx context.Context, action string) error {
	req := c.request(action)
	req.ID = newRequestID()
	req.Body, _ = req.encode(nil, "") // Strings always encode.
	return c.post(ctx, &req)
}

func (c *Conversation) post(ctx context.Context, req *Request) error {
	need := c.place.unmet()
	c.place.noteSent(req.ID)
	_, err := c.client.submit(ctx, req)
	if err == nil && req.Action == actionMessage && need != nil {
		c.place.replaceNeed(need.EventID, nil) // If the need remains, the Company says so again.
	}
	// One that the Company no longer knows could otherwise never leave the list.
	closed := req.Action == actionClose && (err == nil || errors.Is(err, poppy.ErrNotFound))
	if closed || errors.Is(err, ErrClosed) {
		c.place.setState(State{Responder: c.State().Responder, Closed: true})
		c.save(ctx)
	} else if !outcome.IsNotPerformed(err) && req.Action != actionClose {
		c.watch(ctx)
	}
	return err
}

// Events yields the events from the conversation's place on, its own messages
// among them, and waits for more. It ends when the conversation is closed and
// read to its end, or with one error, such as that of ctx. Ranging again goes on
// after the last event that was yielded.
//
// It prompts for no approval: terms are put in the ledger, and their [Message] has
// the ID for [poppy.User.Approve]. Nor does it act on an [*Authorization]: one that
// is unmet comes first, and so again, if the User has signed in since.
//
// The place is stored within a second of moving, and when the loop ends. So after
// a crash the events of the last second can come again.
func (c *Conversation) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if !c.reading.CompareAndSwap(false, true) {
			yield(nil, problem.At(c.client.domain(), ErrBusy))
			return
		}
		defer c.reading.Store(false)
		if need := c.Saved().Authorization; c.signedInSince(ctx, need) && !yield(new(*need), nil) {
			return
		}
		r := c.reader(c.place, func(e Event) bool { return yield(e, nil) })
		r.checkpoint = func() { c.save(ctx) }
		err := r.follow(ctx)
		c.save(ctx)
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// History yields the recorded events that the Company still keeps, from the first
// to the latest. It does not move the conversation's place.
func (c *Conversation) History(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r := c.reader(newPlace(Saved{}), func(e Event) bool {
			_, passing := e.(*Working)
			return passing || yield(e, nil)
		})
		if err := r.catchUp(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}
