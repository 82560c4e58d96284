package poppytest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"time"
)

const deviceLifetime = 10 * time.Minute

// startDevice is the device authorization endpoint (RFC 8628 §3.1).
func (q *oauthRequest) startDevice() *refusal {
	in, f := q.newSignIn(q.agent, grantDevice, q.form, deviceLifetime)
	if f != nil {
		return f
	}
	c, letters := q.co, rand.Text()
	in.userCode, in.started = letters[:4]+"-"+letters[4:8], q.arrived
	c.mu.Lock()
	deviceCode := c.newSecret("dc")
	c.issuer.signIns["device "+deviceCode] = in
	c.issuer.signIns[userCodeHandle(in.userCode)] = in
	c.mu.Unlock()
	page := q.opts.Issuer.endpoint("/device")
	writeJSON(q.w, http.StatusOK, map[string]any{
		"device_code": deviceCode, "user_code": in.userCode,
		"verification_uri": page, "verification_uri_complete": page + "?user_code=" + in.userCode,
		"expires_in": deviceLifetime.Seconds(), "interval": q.opts.Issuer.DeviceInterval.Seconds(),
	})
	return nil
}

// userCodeHandle forgives case, spaces and dashes (RFC 8628 §6.1).
func userCodeHandle(typed string) string {
	return "user " + strings.ToUpper(strings.NewReplacer("-", "", " ", "").Replace(typed))
}

// devicePage asks for the code, then for consent. Opening it approves nothing.
func (x *exchange) devicePage() {
	typed := x.r.URL.Query().Get("user_code")
	if typed == "" {
		x.page(http.StatusOK, "device", nil)
		return
	}
	x.co.mu.Lock()
	in := x.co.issuer.signIns[userCodeHandle(typed)]
	x.co.mu.Unlock()
	if in == nil || x.arrived.After(in.expires) {
		x.errorPage(badRequest("invalid_request", "This code is unknown, has expired or was already used."))
		return
	}
	x.consentPage(in)
}

func (q *oauthRequest) pollDevice() (*signIn, *refusal) {
	c, handle := q.co, "device "+q.form.Get("device_code")
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.issuer.signIns[handle]
	switch {
	case in == nil:
		return nil, badRequest("invalid_grant", "The device code is unknown or was already used.")
	case in.agent.ClientID != q.agent.ClientID:
		return nil, q.badOAuth("invalid_grant", "the device code was issued to another agent")
	case q.arrived.After(in.expires):
		return nil, badRequest("expired_token", "The device code has expired.")
	case in.denied:
		return nil, badRequest("access_denied", "The person declined.")
	case in.account != "":
		delete(c.issuer.signIns, handle)
		return in, nil
	}
	// The rate is judged since the start, as a busy machine bunches polls up.
	in.polls++
	if in.polls > 2+int(q.arrived.Sub(in.started)/q.opts.Issuer.DeviceInterval) {
		return nil, q.reject(TooSoon, badRequest("slow_down", "the agent polls faster than the interval"))
	}
	return nil, badRequest("authorization_pending", "The person has not answered yet.")
}
