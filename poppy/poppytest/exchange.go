package poppytest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"time"
)

// An exchange is one request to a Company and its answer.
type exchange struct {
	co    *Company
	opts  *Options // as they were when the request arrived
	w     *answer
	r     *http.Request
	body  []byte
	route *route
	entry *Request // in the log; guarded by Company.mu

	arrived time.Time
	skew    time.Duration // how far the Company's clock is ahead, by a fault
	caller  *Caller       // once the Session is verified
	// subject is whom a 429 is addressed to: a User, or the holder of a refresh token or code.
	subject   string
	disturbed bool // transport faults have had their turn
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange {
	x, _ := r.Context().Value(exchangeKey{}).(*exchange)
	return x
}

func (c *Company) serve(w http.ResponseWriter, r *http.Request, body []byte, m match) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	x := &exchange{co: c, opts: c.options(), body: body, route: m.route, arrived: time.Now()}
	x.r = r.WithContext(context.WithValue(ctx, exchangeKey{}, x))
	x.w = &answer{ResponseWriter: w, x: x, cancel: cancel}
	x.logRequest()
	defer x.finish()
	if !x.misbehave(m) {
		x.dispatch(m)
	}
}

// dispatch gives the Company's honest answer.
func (x *exchange) dispatch(m match) {
	c, r := x.co, x.r
	switch {
	case m.raw:
		if strings.HasPrefix(r.URL.Path, "/.well-known/") {
			c.changed.Store(true)
		}
		x.route = &route{place: placeUnchecked}
		if m.route != nil {
			x.route.resource = m.route.resource
			if m.route.place <= placeOAuth {
				x.refuseCredentials()
			}
		}
		if !x.disturb() {
			m.table.raw.ServeHTTP(x.w, x.r)
		}
	case m.route != nil:
		m.table.offered.ServeHTTP(x.w, x.r)
	default:
		x.route = &route{place: placeDocument}
		if hostname(r.Host) == hostname(x.opts.Domain) && !strings.HasPrefix(r.URL.Path, "/.well-known/") {
			x.route.place = placePage
		}
		if x.admit() {
			http.NotFound(x.w, x.r)
		}
	}
}

// finish is deferred. It hangs up if the answer is to be lost, and reports a
// handler's panic, which the server would swallow.
func (x *exchange) finish() {
	if p := recover(); p != nil {
		if p != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
			x.violate(HandlerPanic, "%v\n%s", p, debug.Stack())
		}
		x.w.lost = true
	}
	if x.w.status == 0 && !x.w.lost {
		x.w.WriteHeader(http.StatusOK)
	}
	if x.opts.OnRequest != nil {
		x.co.mu.Lock()
		entry := *x.entry
		x.co.mu.Unlock()
		x.opts.OnRequest(entry)
	}
	if x.w.lost {
		panic(http.ErrAbortHandler)
	}
}

// admit makes the checks of the route's place, then lets faults act. It
// reports false if the request has been answered.
func (x *exchange) admit() bool {
	x.checkURL()
	if f, ok := x.takeFault(ClockSkew); ok {
		x.skew = f.Duration
		x.w.Header().Set("Date", x.arrived.Add(x.skew).UTC().Format(http.TimeFormat))
	}
	switch x.route.place {
	case placeUnchecked:
		return true
	case placeOAuth:
		x.refuseCredentials()
		x.checkOperatorSignature()
		return true // faults act once the assertion is spent
	case placeDocument, placeBrowser:
		x.refuseCredentials()
		x.checkOperatorSignature()
	case placePage:
		x.refuseToken()
		if x.r.Header.Get("Poppy-Session") == "" {
			x.refuseCredentials()
			x.checkOperatorSignature()
		} else if !x.verify(false) {
			return false
		}
	case placeTokenless:
		x.refuseToken()
		if !x.verify(false) {
			return false
		}
	case placeService:
		if !x.verify(true) {
			return false
		}
	}
	return !x.disturb()
}

// target is the request's URL as htu names it.
func (x *exchange) target() string {
	return "https://" + strings.TrimSuffix(strings.ToLower(x.r.Host), ":443") + x.r.URL.EscapedPath()
}

// sleep reports false if the request ends first.
func (x *exchange) sleep(d time.Duration) bool { return sleep(x.r.Context(), d) }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// An answer notes the status, and swallows the response when it is to be lost.
type answer struct {
	http.ResponseWriter
	x      *exchange
	cancel context.CancelFunc
	status int
	lost   bool
}

func (a *answer) WriteHeader(status int) {
	if a.status != 0 {
		return
	}
	a.status = status
	a.x.co.mu.Lock()
	a.x.entry.Status = status
	a.x.co.mu.Unlock()
	if !a.lost {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if a.lost {
		return len(p), nil
	}
	return a.ResponseWriter.Write(p)
}

func (a *answer) Flush() {
	a.WriteHeader(http.StatusOK)
	if !a.lost {
		_ = http.NewResponseController(a.ResponseWriter).Flush()
	} else if a.x.r.Method == http.MethodGet {
		a.cancel() // a stream that no one hears would never end
	}
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// A refusal is a protocol error, in a form that any channel can render.
type refusal struct {
	status            int
	code, description string
	challenge         bool     // it belongs in WWW-Authenticate; code may be empty
	scopes            []string // of a challenge
	extra             map[string]any
	verbatim          *httptest.ResponseRecorder // the answer of a Route's own handler
}

func badRequest(code, format string, args ...any) *refusal {
	return &refusal{status: http.StatusBadRequest, code: code, description: fmt.Sprintf(format, args...)}
}

func challenge(code, description string) *refusal {
	return &refusal{status: http.StatusUnauthorized, code: code, description: description, challenge: true}
}

// refuse answers with f, in the form of the route's channel.
func (x *exchange) refuse(f *refusal) {
	f = x.restateForDraft(f)
	if f.challenge {
		x.setChallenge(f)
	}
	if x.route.refuse != nil {
		x.route.refuse(x, f)
		return
	}
	body := map[string]any{"error": f.code}
	if f.code == "" {
		body = map[string]any{}
	}
	if f.description != "" {
		body["error_description"] = f.description
	}
	maps.Copy(body, f.extra)
	writeJSON(x.w, f.status, body)
}

// setChallenge adds one challenge for each accepted scheme (§7).
func (x *exchange) setChallenge(f *refusal) {
	params := []string{fmt.Sprintf("realm=%q", x.opts.Domain)}
	if f.code != "" {
		params = append(params, fmt.Sprintf("error=%q", f.code))
	}
	if len(f.scopes) > 0 {
		params = append(params, fmt.Sprintf("scope=%q", strings.Join(f.scopes, " ")))
	}
	if x.route.resource != "" {
		params = append(params, fmt.Sprintf("resource_metadata=%q", resourceMetadataURL(x.route.resource)))
	}
	if !strings.Contains(f.code, "dpop") {
		x.w.Header().Add("WWW-Authenticate", "Bearer "+strings.Join(params, ", "))
	}
	if x.opts.Issuer.DPoP != DPoPOff {
		x.w.Header().Add("WWW-Authenticate", "DPoP "+strings.Join(params, ", ")+`, algs="ES256"`)
	}
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n'))
}

// recode copies from into to by way of JSON.
func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return d.Decode(to)
}

// meaning returns v as JSON that is equal for equal values.
func meaning(v any) string {
	var plain any
	if err := recode(v, &plain); err != nil {
		panic(err)
	}
	data, _ := json.Marshal(plain)
	return string(data)
}
