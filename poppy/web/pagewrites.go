package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

var errUnconfirmed = errors.New("the User has not confirmed this request")

// An authority is what a browser's requests can do in the User's name, and who
// is making them.
type authority struct {
	// sid is that of the join which may have signed the browser in, or "".
	sid string
	// lent means that the User has the browser, so its requests are theirs.
	lent bool
	// wasLent means that the User may have logged in at the site itself.
	wasLent bool
}

func (w *browserTransport) currentAuthority() authority {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.authority
}

func (w *browserTransport) setSignedIn(sid string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.authority.sid = sid
}

func (w *browserTransport) setLent(lent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.authority.lent = lent
	w.authority.wasLent = w.authority.wasLent || lent
}

// holds reports whether req has to wait for the User. own is its result, or nil if
// a page made it.
func (w *browserTransport) holds(req *http.Request, own *requestResult) bool {
	if own != nil {
		// A form has been confirmed. A link has not, nor has the page that follows a form.
		return (own.opens || followsAnswer(req)) && w.isMarkedAction(req)
	}
	if w.currentAuthority().lent {
		return false
	}
	return isWrite(req) && w.holdsWrites(req.Context()) || w.isMarkedAction(req)
}

// isMarkedAction reports whether req is for an operation that the Company marks
// as consequential, whatever its method, and about which the site will not ask.
func (s site) isMarkedAction(req *http.Request) bool {
	return s.wantsOperations() && !s.returnsOperations() && hook.Of(s.session).Consequential(req.Context(), req.Method, req.URL)
}

func (s site) errMarkedAction() error {
	return fmt.Errorf("%s marks that URL as an action, so it is not read as a page: call the operation, and the User will be asked", s.domain())
}

// holdsWrites reports whether a write that a page makes by itself has to wait
// for the User: it may be signed in, and the site will not ask. A page's request
// names no scopes, so no hint can show it to be reversible.
func (w *browserTransport) holdsWrites(ctx context.Context) bool {
	now := w.currentAuthority()
	if now.lent || !w.wantsOperations() {
		return false
	}
	if now.sid == "" {
		// A login of the browser's own gets no operations (Operations §4).
		return now.wasLent || w.followsSignIn(ctx)
	}
	hook.Of(w.session).Review(ctx)
	// A browser declares what its join did, and one sid keeps one declaration (§3.4).
	return !w.returnsOperations() || now.sid != w.session.SID()
}

// followsSignIn reports whether a browser that joined signed out may have been
// signed in since. In the first drafts, its cookie tracks the Session.
func (s site) followsSignIn(ctx context.Context) bool {
	if hook.Of(s.session).View().Tokens == nil {
		return false
	}
	stamp, err := hook.Of(s.session).Stamp(ctx)
	return err != nil || stamp != ""
}

// wantsOperations is false for a Session that was opened with NoOperations.
func (s site) wantsOperations() bool {
	return slices.ContainsFunc(hook.Of(s.session).Spec().Extensions, func(e sessions.Extension) bool { return e.Name == operations.Extension().Name })
}

// returnsOperations reports whether the website asks a browser that joins now
// for approval. One that lists no endpoint does not (Operations §2).
func (s site) returnsOperations() bool {
	_, err := s.operationsEndpoint()
	return err == nil && s.session.Declares(operations.Extension())
}

func isUpgrade(req *http.Request) bool { return req.Header.Get("Upgrade") != "" }

// isWrite counts a WebSocket, whose messages can do anything.
func isWrite(req *http.Request) bool {
	return isUpgrade(req) || !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, req.Method)
}

// withhold refuses req, and keeps it for [Visit.Review] if the agent could send
// it. whole says that body is all of its body.
func (w *browserTransport) withhold(req *http.Request, body []byte, whole bool) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	reviewable := whole && !isUpgrade(req) && !onlyOpens(req.Method, req.Header) && w.admit(req.URL) == nil
	hook.Of(w.session).Logger().InfoContext(req.Context(), "a page's request was not sent", "company", w.domain(), "host", req.URL.Host, "waiting", reviewable)
	if reviewable {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.hold(heldRequest{request: pageRequest(req, body)})
	}
	return outcome.NotPerformed(errUnconfirmed)
}

// A watchedSocket is a WebSocket that ends once its page's writes have to wait,
// as when the User hands the browser back.
type watchedSocket struct {
	io.ReadWriteCloser
	holdsWrites func() bool
}

func (s watchedSocket) Write(p []byte) (int, error) {
	if s.holdsWrites() {
		return 0, errors.Join(errUnconfirmed, s.Close())
	}
	return s.ReadWriteCloser.Write(p)
}

// confirmRequest asks the User about a page's own request, and sends it once.
func (v *Visit) confirmRequest(ctx context.Context, a *action) (*Page, error) {
	if err := v.refuseSignIn(ctx, a); err != nil {
		return nil, outcome.NotPerformed(err)
	}
	return v.withWaiting((&delivery{site: v.site, visit: v}).propose(ctx, a.requestConfirmation()))
}

// requestConfirmation returns the proposal that shows the User a's request with all of its body.
func (a *action) requestConfirmation() poppy.Proposal {
	terms := struct {
		Method      string `json:"method"`
		URL         string `json:"url"`
		SignedIn    bool   `json:"signed_in"`
		ContentType string `json:"content_type,omitempty"`
		Body        string `json:"body,omitempty"`
		BodyBase64  []byte `json:"body_base64,omitempty"`
	}{Method: a.Request.Method, URL: a.Request.URL, SignedIn: a.SignedIn, ContentType: a.Request.Header.Get("Content-Type")}
	if utf8.Valid(a.Request.Body) {
		terms.Body = string(a.Request.Body)
	} else {
		terms.BodyBase64 = a.Request.Body
	}
	p := a.requestProposal(true)
	p.Terms = encodeTerms(terms)
	p.Summary = "Send a request to " + withoutQuery(a.Request.URL) + ". A page made it by itself, and the agent did not ask for it."
	return p
}
