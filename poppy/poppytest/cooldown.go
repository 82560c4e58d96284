package poppytest

import "time"

// A request that was under way when the 429 went out looks like one that
// ignores it. To tell them apart, the 429 is held back for a moment, in which a
// User who sends several requests at once shows it.
const (
	coolDownHold = 20 * time.Millisecond
	// coolDownGrace is how late a request that was already under way can arrive.
	coolDownGrace = time.Second
)

// A coolDown is a Retry-After that a User has to wait out (§5.6). Company.mu guards it.
type coolDown struct {
	request     string // the method and URL that were refused
	sent, until time.Time
	concurrent  bool
}

func (x *exchange) requestLine() string { return x.r.Method + " " + x.r.Host + x.r.RequestURI }

func (x *exchange) startCoolDown(wait time.Duration) {
	if x.subject == "" || wait <= 0 {
		return
	}
	c, now := x.co, time.Now()
	c.mu.Lock()
	if d := c.cooling[x.subject]; d == nil || !now.Before(d.until) {
		c.cooling[x.subject] = &coolDown{request: x.requestLine(), sent: now.Add(coolDownHold), until: now.Add(wait)}
	}
	c.mu.Unlock()
	x.sleep(coolDownHold)
}

func (x *exchange) checkCoolDown() {
	if x.subject == "" {
		return
	}
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	d := x.co.cooling[x.subject]
	switch {
	case d == nil || !x.arrived.Before(d.until):
	case x.arrived.Before(d.sent):
		d.concurrent = true
	case x.arrived.Sub(d.sent) > coolDownGrace || !d.concurrent && x.requestLine() == d.request:
		x.violate(TooSoon, "the request came %v before Retry-After was over (§5.6)", d.until.Sub(x.arrived))
	}
}
