package serve

import (
	"context"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// linkKept outlasts a link's question.
const linkKept = 10 * 24 * time.Hour

// A handoff is what a question keeps of a [tools.Handoff]. Its link can open a checkout for
// anyone, so that is stored apart, where no export has it.
type handoff struct {
	Host   string `json:"host"`
	Notice string `json:"notice,omitempty"`
	LinkID string `json:"link_id"`
}

type storedLink struct {
	URL string `json:"url"`
}

func linksOf(ctx context.Context, user *poppy.User) (vault.Path, error) {
	return hook.Of(user).SecretRecords(ctx, "handoff")
}

func (h *handoff) link(ctx context.Context, user *poppy.User) (string, error) {
	links, err := linksOf(ctx, user)
	if err != nil {
		return "", err
	}
	stored, err := vault.Get[storedLink](ctx, links.Named(h.LinkID))
	if err != nil {
		return "", err
	}
	if stored == nil {
		return "", poppy.ErrNotFound
	}
	return stored.URL, nil
}

func storeHandoff(ctx context.Context, user *poppy.User, given *tools.Handoff) (*handoff, error) {
	link, err := url.Parse(given.URL)
	if err != nil {
		return nil, errBadLink
	}
	links, err := linksOf(ctx, user)
	if err != nil {
		return nil, err
	}
	h := &handoff{Host: link.Host, Notice: given.Notice, LinkID: parked.DerivedID(given.URL)}
	return h, vault.Put(ctx, links.Named(h.LinkID), &storedLink{given.URL}, time.Now().Add(linkKept))
}

// errBadLink stands for the parser's error, which would quote the link.
const errBadLink = notAskedError("The company's link is broken, and the user has been shown nothing.")

// handOff has the call wait until the User has gone to a page, or declined to.
func (c *call) handOff(ctx context.Context, r reply, ticket string, given *tools.Handoff) reply {
	h, err := storeHandoff(ctx, c.user, given)
	if err != nil {
		return c.notAsked(ctx, r, err)
	}
	q := &question{Kind: forPayment, Handoff: h}
	if given.Page {
		q.Kind = forPage
	}
	return c.put(ctx, r, ticket, given.Company, q)
}
