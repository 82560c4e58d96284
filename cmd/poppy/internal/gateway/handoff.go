package gateway

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A handoffOffer is the words with which the person is sent to a Company's page.
type handoffOffer struct {
	title, message, notice string
	// refused and unshown are for the model. unshown gets the reason, if a window is part of it.
	refused string
	unshown func(lead string) step
}

// handOff shows the page on which to pay. Its link gives whoever has it the cart (UCP §7).
func (c *call) handOff(ctx context.Context, r *tools.Result) step {
	h := r.Handoff
	offer := handoffOffer{
		title:   "Pay at " + h.Company,
		message: "Your assistant has prepared an order at " + h.Company + ". Check it and pay on the company's own page, if you want it.",
		refused: "Not done: the user chose not to go to the company's page. Do not try again unless they ask.",
		unshown: func(lead string) step {
			state := "The user has not been given the link, and you cannot have it."
			if lead == pageIsOpen {
				state = "The user has yet to go on to the company's page, and you cannot have its link. Do not hand it over again: ask them when they have paid."
			}
			return say(true, state+" Nothing is bought until they pay there.",
				lead+askToRun(c.command("call", h.Company, "poppy_hand_off", "ARGUMENTS"))+" Put the JSON arguments that you gave, in quotes, for ARGUMENTS.")
		},
	}
	if h.Notice != "" {
		offer.notice = "To change any of this, or to refuse a use of your data, decline and tell your assistant:"
	}
	return c.offerLink(ctx, r, offer)
}

// openPage offers the person a page of a Company's website. Unlike a payment's, its link is no secret.
func (c *call) openPage(ctx context.Context, r *tools.Result) step {
	what := "a page of " + r.Handoff.Company
	if u, err := url.Parse(r.Handoff.URL); err != nil || !strings.HasSuffix("."+u.Host, "."+r.Handoff.Company) {
		what = "a page on another site, which " + r.Handoff.Company + " links to"
	}
	return c.offerLink(ctx, r, handoffOffer{
		title:   "Open a page?",
		message: "Your assistant asks you to open " + what + ". It cannot see what you do there.",
		refused: "Not done: the user chose not to open the page. Do not try again unless they ask.",
		unshown: func(lead string) step {
			if lead == "" {
				lead = "This host did not show the user the page. "
			}
			return say(false, lead+"Give them its address yourself, and tell them what to do there. "+
				"Their browser has none of what you filled in, and you will not see what they do: ask them.")
		},
	})
}

// offerLink never opens a Company's page by itself: the person has their own logins in that browser.
func (c *call) offerLink(ctx context.Context, r *tools.Result, offer handoffOffer) step {
	h := r.Handoff
	given := func() step { return c.finish(r, "The user has been given the link.") }
	switch {
	case !c.links && c.mayOpen():
		return c.askInBrowser(ctx, r, browserQuestion{
			key: h.URL + " " + h.Notice, subject: "link " + h.Company, run: c.linkPage(h, offer), waiting: offer.unshown,
			answered: func(_ context.Context, err error) step {
				switch {
				case err == nil:
					return given()
				case errors.Is(err, errAnsweredNo):
					return say(true, offer.refused)
				}
				return offer.unshown("")
			},
		})
	case !c.mayAsk():
		return offer.unshown("")
	}
	page := link{url: h.URL, message: offer.message}
	if offer.notice != "" {
		page.message += "\n\n" + offer.notice + "\n\n" + literal(h.Notice)
	}
	return step{question: c.visit(page, "I have opened the page"), then: func(_ context.Context, answer *mcp.ElicitResult) step {
		switch {
		case acceptedVisit(answer):
			return given()
		case action(answer) == declined:
			return say(true, offer.refused)
		}
		return offer.unshown("")
	}}
}

func (g *Gateway) linkPage(h *tools.Handoff, offer handoffOffer) func(context.Context, func(link)) error {
	question := screen{Title: offer.title, Lead: offer.message + " " + offer.notice, Quote: h.Notice, Buttons: yesOrNoButtons("Continue", "Decline")}
	if h.Page {
		question.Quote = h.URL
	} else if u, err := url.Parse(h.URL); err == nil {
		question.Quote = strings.TrimSpace(h.Notice + "\n\nThe page is at " + u.Host)
	}
	return g.dialog("", func(ctx context.Context, d *dialog) error {
		if _, err := d.ask(ctx, question); err != nil {
			return err
		}
		return d.showLink(ctx, screen{Title: offer.title, Lead: offer.message, Link: h.URL, follow: true})
	})
}
