package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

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

// everywhere returns what is under way at each Company that the model may use, and all
// the User's baskets, whose IDs have to be hidden. A damaged record sets *damaged.
func (c *Companies) everywhere(ctx context.Context, damaged *bool) (all []companyErrands, known baskets.List, err error) {
	connections, connectionsErr := sound(c.user.Connections(ctx), damaged)
	conversations, conversationsErr := sound(conversation.List(ctx, c.user), damaged)
	known, basketsErr := baskets.Everywhere(ctx, c.user)
	if err := cmp.Or(connectionsErr, conversationsErr, basketsErr); err != nil {
		return nil, nil, err
	}
	waiting := pendingApprovals(ctx, c.user)
	for _, connection := range connections {
		for _, domain := range connection.Domains {
			account, usable, err := c.accountAt(ctx, connection, domain)
			if err != nil {
				return nil, nil, err
			}
			talks := slices.DeleteFunc(slices.Clone(conversations), func(s conversation.Saved) bool {
				return s.Company != domain || s.Anonymous || s.Account != account.Label
			})
			open := slices.DeleteFunc(known.Open(), func(b baskets.Basket) bool { return b.Company != domain })
			here := underWay{domain, account, talks, open, waiting.at(domain, account.Label, false)}
			if usable && (account.SignedIn || !here.isEmpty()) {
				all = append(all, companyErrands{here, connection.Identifier})
			}
		}
	}
	return all, known, nil
}

type companyErrands struct {
	underWay
	identifier string
}

func (c *Companies) gatherErrands(ctx context.Context) (*Result, error) {
	if c.isClosed() {
		return nil, ErrClosed
	}
	var damaged bool
	all, known, err := c.everywhere(ctx, &damaged)
	if err != nil {
		return nil, err
	}
	values, parts, size := []json.RawMessage{}, []string{errandsNote}, 0
	var onlyNamed []string
	for _, here := range all {
		secrets, err := hook.Of(c.user).SecretsAt(ctx, here.identifier, here.account.Label)
		if err != nil && !errors.Is(err, poppy.ErrDamaged) {
			return nil, err
		}
		w := &writer{company: here.domain, limit: c.opts.MaxResultBytes, scrubber: scrubber{baskets: known}}
		w.add(secrets)
		values = append(values, w.value(toJSON(here.show(math.MaxInt))))
		text := w.words(readable(toJSON(here.show(errandsEach))), nil)
		size += len(text)
		if size <= c.opts.MaxResultBytes {
			parts = append(parts, text)
		}
		if size > c.opts.MaxResultBytes || max(len(here.conversations), len(here.baskets)) > errandsEach {
			onlyNamed = append(onlyNamed, here.domain)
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
