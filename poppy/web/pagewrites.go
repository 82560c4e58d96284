package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/outcome"
	"github.com/poppygo/poppy-go/internal/sessions"
	"github.com/poppygo/poppy-go/operations"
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

func (w *watch) setSignedIn(sid string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.authority.sid = sid
}

func (w *watch) setLent(lent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.authority.lent = lent
	w.authority.wasLent = w.authority.wasLent || lent
}

// holdsWrites reports whether a write that a page makes by itself has to wait
// for the User: it may be signed in, and the site will not ask. A page's request
// names no scopes, so no hint can show it to be reversible.
func (w *watch) holdsWrites(ctx context.Context) bool {
	w.mu.Lock()
	now := w.authority
	w.mu.Unlock()
	if now.lent || !w.wantsOperations() {
		return false
	}
	if now.sid == "" {
		// A login of the browser's own gets no operations (Operations §4).
		return now.wasLent || w.followsSignIn(ctx)
	}
	w.review(ctx)
	// A browser declares what its join did, and one sid keeps one declaration (§3.4).
	return !w.returnsOperations() || now.sid != w.session.SID()
}

// followsSignIn reports whether a browser that joined signed out may have been
// signed in since. In the first drafts, its cookie tracks the Session.
func (s site) followsSignIn(ctx context.Context) bool {
	if _, follows := s.session.Protocol().(sessions.BrowserJoiner); !follows {
		return false
	}
	stamp, err := s.session.Stamp(ctx)
	return err != nil || stamp != ""
}

// wantsOperations is false for a Session that was opened with NoOperations.
func (s site) wantsOperations() bool {
	return slices.ContainsFunc(s.session.Spec().Extensions, func(e sessions.Extension) bool { return e.Name == operations.Extension().Name })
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
func (w *watch) withhold(req *http.Request, body []byte, whole bool) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	reviewable := whole && !isUpgrade(req) && w.admit(req.URL) == nil
	w.session.Logger().InfoContext(req.Context(), "a page's request was not sent", "company", w.domain(), "host", req.URL.Host, "waiting", reviewable)
	if reviewable {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.hold(held{request: pageRequest(req, body)})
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

// confirmRequest asks the User about a request that is no form, and sends it once.
func (v *Visit) confirmRequest(ctx context.Context, a *action, unasked bool) (*Page, error) {
	if err := v.refuseSignIn(ctx, a); err != nil {
		return nil, outcome.NotPerformed(err)
	}
	return v.withWaiting((&delivery{site: v.site, visit: v}).propose(ctx, a.requestConfirmation(unasked)))
}

// requestConfirmation returns the proposal that shows the User a's request with all of its body.
func (a *action) requestConfirmation(unasked bool) approvals.Proposal {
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
	p := a.requestProposal(unasked)
	p.Terms = encodeTerms(terms)
	p.Summary = "Send a request to " + withoutQuery(a.Request.URL) + "."
	if unasked {
		p.Summary += " A page made it by itself. The agent did not ask for it."
	}
	return p
}
