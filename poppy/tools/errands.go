package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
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

func newErrands(domain string, account poppy.Account, conversations []conversation.Saved, open baskets.List) errands {
	e := errands{Domain: domain, SignedIn: account.SignedIn, Scopes: account.Scopes}
	for _, saved := range conversations {
		c := openConversation{
			ID: saved.ID, ParentID: saved.ParentID, StartedAt: minuteOf(saved.StartedAt), UpdatedAt: minuteOf(saved.UpdatedAt),
			WithPerson: saved.State.Responder == conversation.Human,
		}
		switch {
		case saved.Authorization != nil && account.SignedIn:
			c.WaitsFor = "a read, as it asked for the account"
		case saved.Authorization != nil:
			c.WaitsFor = "a sign-in"
		case saved.Invitation != nil:
			c.WaitsFor = "the user's answer to an invitation"
		case saved.State.HandoffPending:
			c.WaitsFor = "a person at the company"
		}
		e.Conversations = append(e.Conversations, c)
	}
	for _, b := range open {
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
	e := newErrands(s.domain(), account, conversations, known.Open())
	out := output{Value: toJSON(e), Note: errandsNote}
	if len(e.Conversations)+len(e.Baskets) == 0 {
		out.Note = "The user has nothing open here."
	}
	if damaged {
		out.Note += " " + unreadErrandsNote
	}
	return out, nil
}

func (c *Companies) errandsTool() Tool {
	return Tool{
		Name: errandsName, InputSchema: objectSchema(""), Hints: reads, call: c.Call,
		Description: "List the user's open conversations, carts and checkouts, and the companies where they are signed in. Use it to go on with something earlier.",
	}
}

// listErrands reads only the store, and tells of no Company that the model may not use.
func (c *Companies) listErrands(ctx context.Context) *Result {
	r, err := c.gatherErrands(ctx)
	if err != nil {
		return new(writer).failure(outcome.NotPerformed(err))
	}
	return r
}

func (c *Companies) gatherErrands(ctx context.Context) (*Result, error) {
	if c.isClosed() {
		return nil, ErrClosed
	}
	var damaged bool
	connections, connectionsErr := sound(c.user.Connections(ctx), &damaged)
	conversations, conversationsErr := sound(conversation.List(ctx, c.user), &damaged)
	known, basketsErr := baskets.Everywhere(ctx, c.user)
	if err := cmp.Or(connectionsErr, conversationsErr, basketsErr); err != nil {
		return nil, err
	}
	values, parts, size := []json.RawMessage{}, []string{errandsNote}, 0
	var onlyNamed []string
	for _, connection := range connections {
		for _, domain := range connection.Domains {
			account, usable, err := c.accountAt(ctx, connection, domain)
			if err != nil {
				return nil, err
			}
			talks := slices.DeleteFunc(slices.Clone(conversations), func(s conversation.Saved) bool {
				return s.Company != domain || s.Anonymous || s.Account != account.Label
			})
			open := slices.DeleteFunc(known.Open(), func(b baskets.Basket) bool { return b.Company != domain })
			if !usable || !account.SignedIn && len(talks)+len(open) == 0 {
				continue
			}
			secrets, err := hook.Of(c.user).SecretsAt(ctx, connection.Identifier, account.Label)
			if err != nil && !errors.Is(err, poppy.ErrDamaged) {
				return nil, err
			}
			w := &writer{company: domain, limit: c.opts.MaxResultBytes, scrubber: scrubber{baskets: known}}
			w.add(secrets)
			values = append(values, w.value(toJSON(newErrands(domain, account, talks, open))))
			latest := newErrands(domain, account, talks[:min(len(talks), errandsEach)], open[:min(len(open), errandsEach)])
			text := w.words(readable(toJSON(latest)), nil)
			size += len(text)
			if size <= c.opts.MaxResultBytes {
				parts = append(parts, text)
			}
			if size > c.opts.MaxResultBytes || max(len(talks), len(open)) > errandsEach {
				onlyNamed = append(onlyNamed, domain)
			}
		}
	}
	if len(values) == 0 {
		parts = []string{"The user has nothing open, and is not signed in, at any company that you may use."}
	}
	if len(onlyNamed) > 0 {
		parts = append(parts, fmt.Sprintf("There is more at %s. To see it, call %s there, through %s.", strings.Join(onlyNamed, ", "), errandsName, callName))
	}
	if damaged {
		parts = append(parts, unreadErrandsNote)
	}
	return &Result{Value: toJSON(values), Text: strings.Join(parts, "\n")}, nil
}

// accountAt returns the account in which the model acts at domain, and whether it may go on with anything there.
func (c *Companies) accountAt(ctx context.Context, connection *poppy.Connection, domain string) (account poppy.Account, usable bool, err error) {
	err = c.admit(ctx, domain)
	if errors.Is(err, discovery.ErrNotAllowed) {
		return account, false, nil
	}
	if err != nil {
		return account, false, err
	}
	var opts *poppy.SessionOptions
	if c.opts.Session != nil {
		if opts, err = c.opts.Session(ctx, domain); err != nil {
			return account, false, applicationError{err}
		}
	}
	opts = cmp.Or(opts, &poppy.SessionOptions{})
	account.Label = opts.Account
	if i := slices.IndexFunc(connection.Accounts, func(a poppy.Account) bool { return a.Label == opts.Account }); i >= 0 {
		account = connection.Accounts[i]
	}
	// A Session that is resumed by its ID may be anonymous, or of any account.
	return account, !opts.Anonymous && opts.ID == "", nil
}

func (c *Companies) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}
