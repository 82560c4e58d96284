package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// A call is one request on its way along the path. It is also the context of
// its retries, which is how the retry layer's callbacks find it.
type call struct {
	context.Context
	*Transport
	request *http.Request // the caller's, never changed
	method  string
	body    []byte
	repeat  Repeat
	scope   vault.Scope // is the Context, and here to save an allocation

	// For the present round of recovery:
	view       *sessions.View
	to         destination.Destination
	credential *grants.Credential
	stamp      string
	attempts   int
	signed     http.Header // of the last attempt

	// translatedFor is the version that a [Translator] wrote the request for, and
	// chose its destination in.
	translatedFor string

	// inDoubt means that some attempt may have been acted on.
	inDoubt bool
	recovery
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// RoundTrip sends req in the Session.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := &call{Transport: t, request: req, method: cmp.Or(req.Method, http.MethodGet)}
	c.classify()
	if c.repeat != Read {
		req = aheadOfTimeout(req)
		c.request = req
	}
	c.scope = vault.Scope{Context: req.Context(), Folder: t.Session.Folder()}
	c.Context = &c.scope
	resp, err := c.run()
	switch held := errors.Is(err, ErrHeld); {
	case held && c.inDoubt:
		// A caller that saw ErrHeld would propose the write, and so might repeat it.
		return nil, c.mark(errors.New("another attempt would need the User's confirmation"))
	case held && !t.Options.Proposes:
		return t.Prompter.Approve(req, c.kept(), nil)
	case err != nil:
		return nil, c.mark(err)
	}
	if c.inDoubt && t.Options.OnDoubt != nil {
		t.Options.OnDoubt()
	}
	// The request that was sent holds the token.
	resp.Request = c.origin(resp)
	if resp.StatusCode != http.StatusForbidden || !c.takesTerms() {
		return resp, nil
	}

	reply, err := operations.ReadReply(resp)
	if err == nil && reply.Operation == nil {
		return resp, nil
	}
	_ = resp.Body.Close()
	if err != nil {
		return nil, c.mark(fmt.Errorf("%s asked for approval of a %w", c.view.Company.Domain, err))
	}
	return t.Prompter.Approve(req, c.kept(), reply.Operation)
}

func (c *call) kept() *operations.Request {
	return &operations.Request{Method: c.method, URL: c.request.URL.String(), Header: headers.WithoutOwn(c.request.Header), Body: c.body}
}

func (c *call) run() (_ *http.Response, err error) {
	// The body is kept, since recovery and approval both send it again.
	if c.request.Body != nil && c.request.Body != http.NoBody {
		c.body, err = bounded.Request(c.request, c.Path.MaxBody)
		if err != nil {
			return nil, err
		}
	}
	if c.request.URL == nil {
		return nil, errors.New("the request has no URL")
	}
	if err := c.Path.Blocks.AdmitForNow(c.Context, destination.PartyOf(c.Session.View().Company)); err != nil {
		c.noteRedirectedWrite()
		return nil, err
	}
	c.view = c.Session.Reviewed(c.Context)
	return c.rounds()
}

// rounds sends the request until it is answered, or refused with no way to recover.
func (c *call) rounds() (*http.Response, error) {
	for ; ; c.view = c.Session.View() {
		if err := c.address(); err != nil {
			return nil, err
		}
		if c.repeat != Read {
			moved, err := c.Session.Recheck(c.Context, c.view, operations.Extension())
			if err != nil {
				return nil, err
			}
			if moved {
				continue
			}
		}
		if translator, ok := c.view.Protocol.(Translator); ok && c.translatedFor == "" {
			resp, err := c.translate(translator)
			if errors.Is(err, errRetranslate) && countTry(&c.versions, 1) {
				continue
			}
			return resp, err
		}
		if err := c.authorize(); err != nil {
			if c.waitOutIssuer(err) {
				continue
			}
			if err = c.recoverFrom(err, nil); err == nil {
				continue
			}
			return nil, err
		}
		if err := c.admit(); err != nil {
			// The User is asked nothing about a Company that is blocked.
			return nil, cmp.Or(c.Path.Blocks.Admit(c.Context, destination.PartyOf(c.view.Company)), err)
		}
		resp, err := c.sendWithRetries()
		if err != nil {
			return nil, err
		}
		if resp.StatusCode < http.StatusBadRequest {
			c.noteAccepted()
			return resp, nil
		}
		refusal := c.readRefusal(resp)
		if refusal == nil && c.probeToken(resp) {
			_ = resp.Body.Close()
			continue
		}
		if refusal == nil {
			return resp, nil
		}
		_ = resp.Body.Close()
		if err := c.recoverFrom(refusal, resp.Header); err != nil {
			return nil, err
		}
	}
}

func (c *call) classify() {
	c.repeat = c.Options.Repeat
	switch {
	case c.repeat == Write:
		c.repeat = ByMethod
	case c.repeat == ByMethod && outcome.Safe(c.method) && !c.carriesApproval():
		// Whoever sends an approval resends it too, and has to see every doubt.
		c.repeat = Read
	}
}

func (c *call) carriesApproval() bool { return len(c.request.Header[operations.Header]) > 0 }

func (c *call) address() (err error) {
	switch {
	case c.translatedFor != "":
		if c.translatedFor != c.view.Company.Version {
			return errRetranslate
		}
		return nil
	case c.request.Response != nil:
		c.to, err = c.redirectTarget()
	case c.Options.ExtensionURL != "" || c.Options.Extension.Name != "":
		c.to, err = c.findExtension()
	case c.Options.Pages:
		c.to, err = c.view.FindPage(c.request.URL)
	default:
		c.to, err = c.view.Find(c.Context, c.method, c.request.URL, c.Options.Endpoint)
	}
	if err != nil {
		return err
	}
	if c.to.Effect.Consequential && c.repeat == Read {
		c.repeat = ByMethod
	}
	// Another Company's page can lead to one that is blocked.
	if c.to.Kind == destination.Public {
		if err := c.Path.Blocks.Refusal(guard.Party{Domain: guard.Authority(c.request.URL)}); err != nil {
			return err
		}
	}
	if err := c.admitAsRead(); err != nil {
		return err
	}
	return c.admitRedirect()
}

func (c *call) findExtension() (destination.Destination, error) {
	e := c.Options.Extension
	if !c.view.Declares(e) {
		return destination.Destination{}, fmt.Errorf("the endpoint is %w: the Session does not declare the extension %q, version %q, at %s",
			destination.ErrNotListed, e.Name, e.Version, c.view.Company.Domain)
	}
	to, err := c.view.FindExtension(e, c.Options.ExtensionURL, c.request.URL)
	to.Effect.Scopes = c.Options.Scopes
	// A Company can list an endpoint that lies above its API's operations.
	to.Effect.Consequential = err == nil && Gated(c.view) && c.view.Consequential(c.Context, c.method, c.request.URL)
	return to, err
}

// authorize picks the token that the destination gets, if any.
func (c *call) authorize() (err error) {
	c.credential, c.stamp = nil, ""
	signedOut := IsSignedOut(c.Context)
	if account := c.view.Account; account != nil && c.to.TakesToken() && !signedOut {
		state, err := account.State(c.Context)
		if err != nil {
			return err
		}
		c.stamp = state.Stamp()
	}
	if c.credential, err = c.view.Protocol.Credential(c.Context, c.to, signedOut, c.rejected); err == nil {
		c.rejected = nil
	}
	return err
}

func (c *call) takesTerms() bool {
	return c.to.Kind == destination.Route && !c.Options.Proposes && !c.carriesApproval() && c.view.Declares(operations.Extension())
}

// mark says what err means for the action. A read has none to be in doubt about.
func (c *call) mark(err error) error {
	err = problem.At(c.Session.View().Company.Domain, err)
	switch {
	case !c.inDoubt:
		return outcome.NotPerformed(err)
	case c.repeat == Read:
		return err
	}
	return outcome.Unknown(err)
}
