package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// An action is a request to a website that waits for a yes. It is stored.
type action struct {
	Request *operations.Request `json:"request"`
	// InBrowser means that only a browser in the Session can send it, signed in or
	// out as it was when the User was asked.
	InBrowser bool `json:"in_browser,omitempty"`
	SignedIn  bool `json:"signed_in,omitempty"`
	// HiddenInQuery names the hidden fields that a GET form puts in its URL.
	HiddenInQuery []string `json:"hidden_in_query,omitempty"`
	// InTab means that it goes with the stored cookies of the Session's Tab. Tokens are
	// then those of its form, to redact from the answer.
	InTab  bool     `json:"in_tab,omitempty"`
	Tokens []string `json:"tokens,omitempty"`

	// isOperation means that the site has held it. It is sent again only where the
	// site would still hold it to the approved terms.
	isOperation bool
}

// proposal starts a's proposal. identity tells it from other actions at its URL.
func (a *action) proposal(identity string) poppy.Proposal {
	stored, _ := json.Marshal(a) // It holds only strings and bytes.
	return poppy.Proposal{Channel: poppy.ChannelWeb, Action: a.Request.String(), Request: stored, Identity: a.Request.Method + " " + identity}
}

// requestProposal starts the proposal for a request that is no form. unasked
// says that the agent did not make it.
func (a *action) requestProposal(unasked bool) poppy.Proposal {
	p := a.proposal("")
	p.HTTPRequest = a.Request
	if unasked {
		p.AskUser = true
		p.Action += " (sent by the page or the User, not by the agent)"
	}
	return p
}

// encodeTerms leaves characters such as & as they are, for the User to read.
func encodeTerms(terms any) json.RawMessage {
	shown, _ := plaintext.Marshal(terms) // They hold only strings and bytes.
	return shown
}

// perLoad matches the names of hidden fields that differ each time a page is
// loaded, and so cannot tell one action from another.
var perLoad = regexp.MustCompile(`(?i)csrf|xsrf|nonce|^_?token$|authenticity|verificationtoken|form_?key|viewstate|eventvalidation`)

// confirmation completes a with the form's request, and returns the proposal
// that shows the User all of it.
func (s site) confirmation(ctx context.Context, f *filledForm, a *action) (_ poppy.Proposal, err error) {
	to, entries := f.sendsTo(), f.entries()
	if a.Request, err = f.request(); err != nil {
		return poppy.Proposal{}, err
	}
	for _, u := range []*url.URL{f.page, to.url} {
		if err := s.admit(u); err != nil {
			return poppy.Proposal{}, err
		}
	}
	if err := s.refuseSignIn(ctx, a); err != nil {
		return poppy.Proposal{}, err
	}
	if limit := s.session.Limits().RequestBytes; int64(len(a.Request.Body)+len(a.Request.URL)) > limit {
		return poppy.Proposal{}, bounded.Exceeded("the form", limit)
	}

	terms := struct {
		Method   string  `json:"method"`
		URL      string  `json:"url"`
		SignedIn bool    `json:"signed_in"`
		Fields   []entry `json:"fields"`
	}{a.Request.Method, a.Request.URL, a.SignedIn, asReceived(entries, f.charset)}

	place := a.Request.URL
	if to.method == http.MethodGet {
		place = withoutQuery(place)
		for _, e := range entries {
			if e.Hidden {
				a.HiddenInQuery = append(a.HiddenInQuery, e.Name)
			}
		}
	}
	lasting := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Hidden && perLoad.MatchString(e.Name) })
	for i := range lasting {
		lasting[i].Value += lasting[i].SHA256
	}
	p := a.proposal(place + "\n" + encodeQuery(lasting))
	p.Terms = encodeTerms(terms)
	p.Summary = "Send a form from " + withoutQuery(printable(f.page))
	if f.button != nil && f.button.label != "" {
		p.Summary += fmt.Sprintf(", by its button %q", f.button.label)
	}
	p.Summary += "."
	if len(f.files) > 0 {
		p.Summary += " It uploads a file."
	}
	return p, nil
}

// A delivery sends an approved action, and keeps the page that came of it.
type delivery struct {
	site
	visit *Visit // nil if this instance has none
	page  *Page
}

// propose takes p as far as it can go now. The Page is the site's last answer,
// which can come with an error.
func (d *delivery) propose(ctx context.Context, p poppy.Proposal) (*Page, error) {
	result, err := d.session.Propose(ctx, p, d.send)
	if d.page == nil && result.Response != nil {
		d.page, _ = ReadResponse(result.Response) // Another caller sent it, and its page may be gone.
	}
	if d.page == nil && err == nil {
		d.page = &Page{}
	}
	return d.page, err
}

// send is the channel's one [poppy.Sender]. It goes through s, which checks at
// each attempt that the yes still holds.
func (d *delivery) send(ctx context.Context, s *poppy.Session, sending poppy.Delivery) (operations.Reply, error) {
	d.session = s
	var a action
	if err := json.Unmarshal(sending.Request, &a); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	d.page = nil
	if a.InTab && d.jar == nil {
		detach, err := d.attachTab(ctx, &a)
		if err != nil {
			return operations.Reply{}, outcome.NotPerformed(err)
		}
		defer detach()
	}
	if sending.Approval != nil {
		return d.sendApproval(ctx, &a, sending)
	}
	// A prompt may have named the page since the User was asked.
	if err := d.refuseSignIn(ctx, &a); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if a.InBrowser {
		return d.sendInBrowser(ctx, &a)
	}
	return d.sendWithoutBrowser(ctx, &a)
}

// answered returns what a site's answer shows of a form. status is that of the
// request itself, before any redirect. A site has no signal of success: its 200
// can be the form again, with a complaint.
func (d *delivery) answered(ctx context.Context, a *action, status int, doc *Document) operations.Reply {
	reply := operations.Reply{Outcome: operations.Sent, Response: d.keep(ctx, a, status, doc)}
	switch {
	case status >= http.StatusInternalServerError:
		reply.Outcome = operations.Unknown
	case outcome.Refuses(status):
		reply.Outcome = operations.NotPerformed
	}
	return reply
}

// keep reads doc, which may be nil, and returns it as the ledger holds it.
func (d *delivery) keep(ctx context.Context, a *action, status int, doc *Document) *operations.Response {
	response := &operations.Response{Status: status, Incomplete: true}
	if doc == nil {
		return response
	}
	page, err := d.read(ctx, doc)
	if err != nil {
		return response // The outcome stands.
	}
	page.URL = withoutParameters(page.URL, a.HiddenInQuery)
	if d.jar != nil && !d.isOwn(doc.URL) {
		d.keepLanding(ctx, page, doc.URL)
	}
	d.page, response.Incomplete = page, false
	response.Body, _ = json.Marshal(page) // It holds only strings and numbers.
	return response
}

func withoutParameters(rawURL string, names []string) string {
	place, query, _ := strings.Cut(rawURL, "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return slices.Contains(names, name)
	})
	return strings.TrimSuffix(place+"?"+strings.Join(kept, "&"), "?")
}
