package tools

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

const (
	errandsID   = "list_errands"
	errandsName = ownPrefix + errandsID
	// errandsEach bounds a Company's conversations, and its baskets, in a list of all Companies.
	errandsEach = 5

	errandsNote = "As last seen, the latest first. To go on, use " + ownPrefix + "read_conversation with history, " +
		ownPrefix + "get_cart or " + ownPrefix + "get_checkout."
	unreadErrandsNote = "Some records cannot be read, and are left out."
)

var errandsTool = &ownTool{
	id: errandsID, channel: poppy.ChannelTool, hints: reads, schema: objectSchema(""), run: listErrands,
	description: "List the user's earlier conversations, carts and checkouts that are still open, to resume or continue one, and whether they are signed in.",
}

func (s *Set) errandTools() []*ownTool {
	if s.chatTools() == nil && !ucp.Offered(s.session.Company()) {
		return nil
	}
	return []*ownTool{errandsTool}
}

// errands are what a User has under way at one Company.
type errands struct {
	Domain        string             `json:"domain"`
	SignedIn      bool               `json:"signed_in"`
	Scopes        []string           `json:"scopes,omitempty"`
	Approvals     int                `json:"approvals_waiting_for_user,omitempty"`
	Conversations []openConversation `json:"conversations,omitempty"`
	Baskets       []openBasket       `json:"carts_and_checkouts,omitempty"`
}

type openConversation struct {
	ID         string `json:"conversation_id"`
	ParentID   string `json:"parent_conversation_id,omitempty"`
	StartedAt  string `json:"started_at"`
	UpdatedAt  string `json:"updated_at"`
	WaitsFor   string `json:"waits_for,omitempty"`
	WithPerson bool   `json:"with_person,omitempty"`
}

// An openBasket has a handle for its ID.
type openBasket struct {
	CartID     string `json:"cart_id,omitempty"`
	CheckoutID string `json:"checkout_id,omitempty"`
	Contents   string `json:"contents"`
	UpdatedAt  string `json:"updated_at"`
}

func minuteOf(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// underWay is what the store has of a User at one Company.
type underWay struct {
	domain        string
	account       poppy.Account
	conversations []conversation.Saved
	baskets       baskets.List
	approvals     pending
}

func (u underWay) isEmpty() bool { return len(u.conversations)+len(u.baskets)+len(u.approvals) == 0 }

func (u underWay) waitsFor(saved conversation.Saved) string {
	switch {
	case saved.Authorization != nil && u.account.SignedIn:
		return "a read, as it asked for the account"
	case saved.Authorization != nil:
		return "a sign-in"
	case u.approvals.in(saved) != nil:
		return "the user's approval of terms"
	case slices.ContainsFunc(u.conversations, func(direct conversation.Saved) bool { return direct.ParentID == saved.ID }):
		return "the end of the user's direct conversation"
	case saved.Invitation != nil:
		return "the user's answer to an invitation"
	case saved.State.HandoffPending:
		return "a person at the company"
	}
	return ""
}

// show has up to limit conversations, and as many baskets.
func (u underWay) show(limit int) errands {
	e := errands{Domain: u.domain, SignedIn: u.account.SignedIn, Scopes: u.account.Scopes, Approvals: len(u.approvals)}
	for _, saved := range u.conversations[:min(len(u.conversations), limit)] {
		e.Conversations = append(e.Conversations, openConversation{
			ID: saved.ID, ParentID: saved.ParentID, StartedAt: minuteOf(saved.StartedAt), UpdatedAt: minuteOf(saved.UpdatedAt),
			WaitsFor: u.waitsFor(saved), WithPerson: saved.State.Responder == conversation.Human,
		})
	}
	for _, b := range u.baskets[:min(len(u.baskets), limit)] {
		shown := openBasket{CartID: b.Handle(), Contents: baskets.HideHosted(b.Contents), UpdatedAt: minuteOf(b.UpdatedAt)}
		if b.Kind != "cart" {
			shown.CartID, shown.CheckoutID = "", b.Handle()
		}
		e.Baskets = append(e.Baskets, shown)
	}
	return e
}

// sound gathers a list. A damaged record sets *damaged, and does not hide the others.
func sound[T any](list iter.Seq2[T, error], damaged *bool) (all []T, failure error) {
	for item, err := range list {
		switch {
		case errors.Is(err, poppy.ErrDamaged):
			*damaged = true
		case err != nil:
			return nil, err
		default:
			all = append(all, item)
		}
	}
	return all, nil
}

func listErrands(ctx context.Context, s *Set, _ json.RawMessage) (output, error) {
	account, err := s.session.Account(ctx)
	if err != nil {
		return output{}, err
	}
	known, err := baskets.At(ctx, s.session)
	if err != nil {
		return output{}, err
	}
	var conversations []conversation.Saved
	var damaged bool
	if client, notOffered := conversation.New(s.session, nil); notOffered == nil {
		if conversations, err = sound(client.List(ctx), &damaged); err != nil {
			return output{}, err
		}
	}
	spec := hook.Of(s.session).Spec()
	waiting := pendingApprovals(ctx, s.session.User()).at(s.domain(), spec.Account, spec.Anonymous)
	here := underWay{s.domain(), account, conversations, known.Open(), waiting}
	out := output{Value: toJSON(here.show(math.MaxInt)), Note: errandsNote}
	if here.isEmpty() {
		out.Note = "The user has nothing open here."
	}
	if damaged {
		out.Note += " " + unreadErrandsNote
	}
	return out, nil
}
