package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/session"
)

const (
	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

	// The lifetime of a device code or a one-time code.
	defaultCodeLifetime = 10 * time.Minute
	maxCodeLifetime     = 24 * time.Hour

	defaultInterval = 5 * time.Second // RFC 8628 §3.2
	slowDownStep    = 5 * time.Second // RFC 8628 §3.5
	maxInterval     = 5 * time.Minute
	maxBackoff      = time.Minute
)

// Device is Device Sign-In (§4.3): the User opens a link, on any device, while
// the agent polls for the outcome. Whoever is shown the link can be talked into
// approving it, so show it only to a User whom the application has
// authenticated, ask for few scopes, and prefer [Direct] (RFC 10027 §2).
type Device struct {
	// Show puts the prompt before the User, and returns; polling starts then. Its
	// context ends with the sign-in, which is the time to stop showing the code.
	Show func(ctx context.Context, prompt DevicePrompt) error
}

// A DevicePrompt is what the User needs to see. The Company's name and domain
// must be shown with the link (§4.3). No field holds a control character.
type DevicePrompt struct {
	// URL is the link to open, or to show as a QR code. It may have the code
	// filled in. Its host is the Company's or its issuer's.
	URL string
	// ShortURL is the same page without the code, for typing by hand.
	ShortURL string
	// UserCode is the code to enter or confirm on that page.
	UserCode string
	// Company is the verified domain, and CompanyName what it calls itself.
	CompanyName, Company string
	// Scopes is the access that approving grants.
	Scopes []string
	// ExpiresAt is when the code stops working.
	ExpiresAt time.Time
}

// String is the prompt as plain text, with all that must be shown and the
// warning that RFC 10027 §6.1.14 advises. A name or a code that is not plain
// words is quoted.
func (p DevicePrompt) String() string {
	return fmt.Sprintf("To sign in to %s, open %s and use the code %s.\nThis grants: %s. If you did not ask to sign in, do not approve it.",
		plaintext.Company(p.CompanyName, p.Company), p.URL, plaintext.Inline(p.UserCode), strings.Join(p.Scopes, ", "))
}

func (d Device) choices() []singleFlow { return []singleFlow{d} }

func (Device) kind() Kind { return KindDevice }

func (Device) offered(company *discovery.Company, scopes []string) error {
	if issuer := company.Issuer; !slices.Contains(issuer.GrantTypes, deviceGrant) || issuer.DeviceAuthorizationEndpoint == "" {
		return errors.New("the Company doesn't offer Device Sign-In")
	}
	return withinGrant(company, deviceGrant, "Device", scopes)
}

func (d Device) run(ctx context.Context, c *Client, req Request) (*Grant, error) {
	if d.Show == nil {
		return nil, c.fail(stepSignIn, nil, "Device.Show is nil: set it to a function that shows the User the link and the code")
	}
	p, err := c.StartDevice(ctx, req)
	if err != nil {
		return nil, err
	}
	return c.FinishDevice(ctx, d, p)
}

// StartDevice begins a Device Sign-In, which [Client.FinishDevice] ends. It
// fails if the issuer's link leads anywhere but to the Company or its issuer.
func (c *Client) StartDevice(ctx context.Context, req Request) (*Pending, error) {
	p, err := c.startDevice(ctx, req)
	if named, ok := req.fallback(c.Company, err); ok {
		return c.startDevice(ctx, named)
	}
	return p, err
}

func (c *Client) startDevice(ctx context.Context, req Request) (*Pending, error) {
	p, err := c.begin(deviceOffered(), req)
	if err != nil {
		return nil, err
	}
	x := c.newExchange(ctx, stepSignIn, "§4.3", nil)
	x.extra = url.Values{"resource": p.asked.Resources}
	x.lifetime, x.maxLifetime = defaultCodeLifetime, maxCodeLifetime
	config := c.config()
	config.Scopes = p.asked.wireScopes()
	device, err := config.DeviceAuth(through(x.ctx, x))
	switch {
	case err != nil:
		return nil, x.explain(err)
	case !x.last.succeeded():
		return nil, x.refusal()
	case device.DeviceCode == "" || shortLine(device.UserCode) == "" || device.VerificationURI == "":
		return nil, x.fail("the issuer's answer lacks device_code, user_code or verification_uri: report it to the Company")
	}
	x.secrets.add(device.DeviceCode)
	links := []string{device.VerificationURI, cmp.Or(device.VerificationURIComplete, device.VerificationURI)}
	for i, link := range links {
		var ok bool
		if links[i], ok = ownLink(c.Company, link); !ok {
			link, _, _ = strings.Cut(link, "?")
			return nil, x.fail("the issuer's link %s is not an HTTPS link to the Company or its issuer, so it must not be shown (§4.3): use another flow", plaintext.Quote(x.secrets.filter(link)))
		}
	}
	p.shortLink, p.link = links[0], session.NewSecret(links[1])
	p.code, p.userCode = session.NewSecret(device.DeviceCode), shortLine(device.UserCode)
	p.expires, p.interval = device.Expiry, time.Duration(device.Interval)*time.Second
	if lifetime := time.Until(p.expires); p.interval >= lifetime {
		// The code would expire before the first poll.
		p.interval = max((lifetime / 2).Truncate(time.Second), time.Second)
	}
	return p, nil
}

// FinishDevice shows the prompt, unless d.Show is nil, and polls until the User
// answers or the code expires. It outlasts network failures, server errors and
// rate limits. If ctx ends first, p can be finished later.
func (c *Client) FinishDevice(ctx context.Context, d Device, p *Pending) (*Grant, error) {
	if err := c.resume(p, KindDevice); err != nil {
		return nil, err
	}
	waiting, stop := context.WithDeadline(ctx, p.expires)
	defer stop()
	if d.Show != nil {
		err := d.Show(waiting, DevicePrompt{
			URL: p.URL(), ShortURL: p.shortLink, UserCode: p.userCode,
			CompanyName: shortLine(c.Company.Name), Company: c.Company.Domain,
			Scopes: p.Scopes(), ExpiresAt: p.expires,
		})
		if err != nil && waiting.Err() == nil {
			return nil, c.interrupted("the link and code could not be shown", err)
		}
	}
	return c.poll(ctx, waiting, p)
}

// poll runs x/oauth2's polling, and starts it again after a passing failure,
// at which it would give up. waiting is ctx, ending when the code expires.
func (c *Client) poll(ctx, waiting context.Context, p *Pending) (*Grant, error) {
	// A poll under way at the deadline may still bring tokens, so it gets ctx.
	t := &poller{exchange: c.newCompletion(ctx, "§4.3", p), pending: p}
	t.polls = true
	for {
		// With no scopes in the config, x/oauth2 adds none to the polls.
		issued, err := c.config().DeviceAccessToken(through(waiting, t), &oauth2.DeviceAuthResponse{
			DeviceCode: p.code.Reveal(),
			Interval:   int64(p.interval / time.Second),
		})
		if err == nil {
			return t.grant(p, issued, nil)
		}
		if ended := waiting.Err(); ended != nil && errors.Is(err, ended) {
			return nil, t.stopped(ctx)
		}
		if err = t.explain(err); !t.backOff(err) {
			return nil, err
		}
	}
}

// A poller is the transport of the polls. x/oauth2 times them from one sending
// to the next, so after a slow answer it would poll too soon (RFC 8628 §3.5).
type poller struct {
	*exchange
	pending   *Pending
	notBefore time.Time
	// failure and backoff are set while the polls fail.
	failure error
	backoff time.Duration
}

func (t *poller) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := clock.Pause(req.Context(), time.Until(t.notBefore)); err != nil {
		_ = req.Body.Close()
		return nil, err
	}
	t.secrets = secrets{}
	resp, err := t.exchange.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	switch t.last.text("error") {
	case "slow_down":
		t.pending.interval += slowDownStep
		fallthrough
	case "authorization_pending":
		t.failure, t.backoff = nil, 0
	}
	asked, _ := headers.RetryAfter(t.last.header)
	t.notBefore = time.Now().Add(max(t.pending.interval, asked))
	return resp, nil
}

// backOff delays the next poll after err, and reports whether there is to be one.
func (t *poller) backOff(err error) bool {
	_, limited := errors.AsType[*session.RateLimitError](err)
	if e, ok := errors.AsType[*Error](err); !limited && (!ok || !e.temporary) {
		return false
	}
	t.failure = err
	t.backoff = min(2*max(t.backoff, t.pending.interval), maxBackoff)
	wait := max(t.backoff, t.pending.interval)
	if t.last != nil {
		asked, _ := headers.RetryAfter(t.last.header)
		wait = max(wait, asked)
	}
	t.notBefore = time.Now().Add(wait)
	return true
}

func (t *poller) stopped(ctx context.Context) error {
	e := t.client.stopped(ctx)
	if ctx.Err() == nil && t.failure != nil {
		e.problem += fmt.Sprintf(" (the last poll failed: %v)", t.failure)
	}
	return e
}
