package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// openGrace is how long an Open that is still running may go on after the
// sign-in has ended, so that it can read the last page.
const openGrace = 2 * time.Second

// errNoLoopback lets SignIn move on to another flow.
var errNoLoopback = errors.New("no loopback redirect can be received")

// loopbackURL parses uri if it is a loopback redirect URI (RFC 8252 §7.3).
func loopbackURL(uri string) *url.URL {
	u, err := url.Parse(uri)
	if err != nil || !guard.IsLoopbackRedirect(u) {
		return nil
	}
	return u
}

func (d Direct) run(ctx context.Context, c *Client, req Request) (*Grant, error) {
	d = d.contained()
	if d.Open == nil {
		return nil, c.fail(stepSignIn, nil, "Direct.Open is nil: set it to a function that opens the User's browser")
	}
	listener, redirect, err := d.listen(ctx, c)
	if err != nil {
		return nil, err
	}
	defer func() { _ = listener.Close() }()
	p, err := c.StartDirect(ctx, redirect.String(), "", req)
	if err != nil {
		return nil, err
	}
	if d.Timeout > 0 {
		p.expires = time.Now().Add(d.Timeout)
	}

	r := &receiver{ctx: ctx, client: c, request: req, first: p, path: cmp.Or(redirect.Path, "/"), shown: make(chan struct{})}
	r.pending.Store(p)
	server := &http.Server{
		Handler:           r,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	waiting, stop := context.WithDeadline(ctx, p.expires)
	var background sync.WaitGroup
	defer background.Wait()
	defer func() { _ = server.Close() }()
	defer stop()
	background.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			r.abandon(c.interrupted("the loopback listener failed", err))
		}
	})
	background.Go(func() {
		defer stop()
		select {
		case <-r.shown:
			_ = clock.Pause(waiting, openGrace) // Cut short once Open has returned.
		case <-waiting.Done():
		}
	})

	if err := d.Open(waiting, p.URL()); err != nil && waiting.Err() == nil {
		r.abandon(c.interrupted("the browser could not be opened", err))
	}
	select {
	case <-r.shown:
	case <-waiting.Done():
		r.abandon(c.stopped(ctx))
		<-r.shown
	}
	return r.grant, r.err
}

// stopped is the error for a wait that ctx or the sign-in's own deadline ended.
func (c *Client) stopped(ctx context.Context) *Error {
	if ctx.Err() != nil {
		return c.interrupted("stopped waiting for the User", ctx.Err())
	}
	return c.expired()
}

// listen opens a listener for the first published loopback redirect URI that
// allows one, and returns that URI with the listener's port.
func (d Direct) listen(ctx context.Context, c *Client) (net.Listener, *url.URL, error) {
	listen := d.Listen
	if listen == nil {
		listen = new(net.ListenConfig).Listen
	}
	failure := c.fail(stepSignIn, errors.Join(ErrUnavailable, errNoLoopback), "the agent publishes no loopback redirect URI: add http://127.0.0.1/callback to its RedirectURIs, or use another flow")
	for _, uri := range c.Identity.RedirectURIs() {
		redirect := loopbackURL(uri)
		if redirect == nil {
			continue
		}
		for _, port := range distinct([]string{cmp.Or(redirect.Port(), "0"), "0"}) {
			listener, err := listen(ctx, "tcp", net.JoinHostPort(redirect.Hostname(), port))
			if err != nil {
				failure.problem, failure.cause = "cannot listen on loopback for the redirect, so use another flow", err
				continue
			}
			if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
				_ = listener.Close()
				return nil, nil, c.fail(stepSignIn, nil, "Direct.Listen listens on %v, which other machines could reach: listen on the address that it is given (RFC 8252 §8.3)", addr)
			}
			if addr, err := netip.ParseAddrPort(listener.Addr().String()); err == nil && addr.Port() != 0 {
				redirect.Host = net.JoinHostPort(redirect.Hostname(), strconv.Itoa(int(addr.Port())))
			}
			return listener, redirect, nil
		}
	}
	return nil, nil, failure
}

// A receiver ends one Direct Sign-In when the browser comes back.
type receiver struct {
	ctx     context.Context // the sign-in's, as closing the tab must not lose the tokens
	client  *Client
	request Request
	path    string
	// first is the sign-in whose link the User has. pending is that, or what took its place.
	first   *Pending
	pending atomic.Pointer[Pending]

	// end guards the outcome. shown is closed once the browser has been told it,
	// or there is no browser to tell.
	end   sync.Once
	grant *Grant
	err   error
	shown chan struct{}
}

// abandon ends the sign-in with err, unless the browser has come back already.
func (r *receiver) abandon(err error) {
	r.end.Do(func() {
		r.err = err
		close(r.shown)
	})
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	// Any program or web page can send a request here, so a stray one ends nothing.
	if req.URL.Path != r.path || req.Method != http.MethodGet {
		writePage(w, http.StatusNotFound, "Not found", "There is nothing at this address.")
		return
	}
	query := req.URL.Query()
	if next := r.restart(query); next != nil {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		http.Redirect(w, req, next.URL(), http.StatusSeeOther)
		return
	}
	pending := r.pending.Load()
	if !pending.answeredBy(query) {
		writePage(w, http.StatusBadRequest, "Unknown sign-in", "This link is not part of the sign-in that is under way.")
		return
	}
	first := false
	r.end.Do(func() {
		first = true
		r.grant, r.err = r.client.FinishDirect(r.ctx, pending, query)
	})
	r.showOutcome(w)
	if first {
		close(r.shown)
	}
}

// restart begins a sign-in that names a resource, if query refuses the first for
// naming none. The browser goes straight on to it, so the User needs no second link.
func (r *receiver) restart(query url.Values) *Pending {
	if !query.Has("error") || len(r.first.asked.Resources) > 0 {
		return nil
	}
	_, err := r.client.FinishDirect(r.ctx, r.first, query) // It sends nothing for an error.
	named, ok := r.request.fallback(r.client.Company, err)
	if !ok {
		return nil
	}
	next, err := r.client.StartDirect(r.ctx, r.first.redirectURI, "", named)
	if err != nil {
		return nil // The refusal stands.
	}
	next.expires = r.first.expires
	r.pending.Store(next)
	return next
}

func (r *receiver) showOutcome(w http.ResponseWriter) {
	company := plaintext.Company(r.client.Company.Name, r.client.Company.Domain)
	switch {
	case r.err == nil:
		writePage(w, http.StatusOK, "Signed in", "You are signed in to "+company+". You can close this page.")
	case errors.Is(r.err, ErrDenied):
		writePage(w, http.StatusOK, "Not signed in", "The sign-in to "+company+" was declined. You can close this page.")
	default:
		writePage(w, http.StatusBadRequest, "Not signed in", "The sign-in to "+company+" failed. Go back to the application to see why.")
	}
}

// page is no html/template, which would add megabytes to every program.
const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>%[1]s</title>
<body style="font-family: system-ui, sans-serif; max-width: 32rem; margin: 20vh auto; padding: 1rem">
<h1>%[1]s</h1>
<p>%[2]s</p>
</body>
</html>
`

// writePage sends the whole page before it returns, as the server may be closed next.
func writePage(w http.ResponseWriter, status int, title, text string) {
	body := fmt.Appendf(nil, page, html.EscapeString(title), html.EscapeString(text))
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Connection", "close")
	w.WriteHeader(status)
	// A browser that has gone away changes nothing about the sign-in.
	_, _ = w.Write(body)
	_ = http.NewResponseController(w).Flush()
}

// contained returns d with callbacks whose panics become errors.
func (d Direct) contained() Direct {
	d.Open = appcode.Action("Direct.Open", d.Open)
	if listen := d.Listen; listen != nil {
		d.Listen = func(ctx context.Context, network, address string) (net.Listener, error) {
			listener, err := appcode.Call(ctx, "Direct.Listen", func() (net.Listener, error) { return listen(ctx, network, address) })
			return appcode.NetListener(listener), err
		}
	}
	return d
}
