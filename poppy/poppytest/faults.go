package poppytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A FaultKind names something that can go wrong.
type FaultKind string

// The kinds of fault. Each strikes after the request's JWTs are verified and
// spent, so sending the same ones again is a violation.
const (
	// LoseAnswer acts on the request, then hangs up or resets the stream.
	LoseAnswer FaultKind = "lose-answer"
	// HangUp hangs up before acting.
	HangUp FaultKind = "hang-up"
	// RateLimit answers 429, with a Retry-After of Duration.
	RateLimit FaultKind = "rate-limit"
	// Unavailable answers 503 before acting, with a Retry-After of Duration.
	Unavailable FaultKind = "unavailable"
	// Redirect answers 307, to Location.
	Redirect FaultKind = "redirect"
	// Conflict refuses with a plain 409. It spares an operation already performed.
	Conflict FaultKind = "conflict"
	// Delay waits for Duration before acting.
	Delay FaultKind = "delay"
	// Replace lets Handler answer in place of the Company.
	Replace FaultKind = "replace"
	// ClockSkew judges the request's JWTs, and dates the answer, by a clock that is Duration ahead.
	ClockSkew FaultKind = "clock-skew"
	// EndSession ends the request's Session.
	EndSession FaultKind = "end-session"
	// ExpireToken makes the request's access token expire.
	ExpireToken FaultKind = "expire-token"
	// ChangeTerms makes an approved action cost one euro more, so that the
	// approval is answered with a new revision.
	ChangeTerms FaultKind = "change-terms"
	// Decline declines an approval. Version 0.3 answers a plain 409, and in 0.1 and
	// 0.2 the operation fails.
	Decline FaultKind = "decline"
	// Performing performs an approved action, but answers 503 for Duration, as
	// while the outcome is unknown (Operations §7).
	Performing FaultKind = "performing"
)

func faultKinds() []FaultKind {
	return []FaultKind{
		LoseAnswer, HangUp, RateLimit, Unavailable, Redirect, Conflict, Delay, Replace,
		ClockSkew, EndSession, ExpireToken, ChangeTerms, Decline, Performing,
	}
}

// Always is the Times of a Fault that has no limit.
const Always = -1

// A Fault is something that goes wrong with some requests.
type Fault struct {
	Kind FaultKind

	// Method and Host, if set, limit the requests that the fault strikes.
	Method, Host string
	// Path is a request's whole path, in which * stands for any text:
	// "/v1/orders/*/cancel", "*/token". The default is every request in a
	// Session; "*" adds documents and OAuth endpoints.
	Path string
	// OnlyApproved strikes only requests that carry an approval, on any channel.
	OnlyApproved bool
	// Skip is how many matching requests to let pass first.
	Skip int
	// Times is how often the fault strikes. The default is once, or [Always] if
	// Probability is set.
	Times int
	// Probability, if set, is the chance of striking each matching request, drawn
	// from a generator that starts at Seed.
	Probability float64
	Seed        uint64

	// Duration depends on the kind. The default is one second. A Retry-After is
	// rounded up to whole seconds, and is 0 if Duration is negative.
	Duration time.Duration
	// Location is a Redirect's target. The default is the same path and query at
	// elsewhere.example.
	Location string
	// Handler answers for Replace.
	Handler http.Handler
}

type armedFault struct {
	Fault
	random *rand.Rand
}

// Inject arms faults. Of those that compete for a request, the oldest strikes.
// It panics on an unknown kind.
func (c *Company) Inject(faults ...Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range faults {
		if !slices.Contains(faultKinds(), f.Kind) || (f.Kind == Replace) != (f.Handler != nil) {
			panic(fmt.Sprintf("poppytest: the fault kind %q is unknown, or does not go with its Handler", f.Kind))
		}
		if f.Probability > 0 {
			f.Times = cmp.Or(f.Times, Always)
		}
		f.Times, f.Duration = cmp.Or(f.Times, 1), cmp.Or(f.Duration, time.Second)
		c.faults = append(c.faults, &armedFault{Fault: f, random: rand.New(rand.NewPCG(f.Seed, uint64(len(c.faults))))})
	}
}

// ClearFaults disarms every fault.
func (c *Company) ClearFaults() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = nil
}

// takeFault returns the first fault of the kinds that strikes this request.
func (x *exchange) takeFault(kinds ...FaultKind) (Fault, bool) {
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	return x.takeFaultLocked(kinds...)
}

func (x *exchange) takeFaultLocked(kinds ...FaultKind) (Fault, bool) {
	c := x.co
	for i, f := range c.faults {
		if !slices.Contains(kinds, f.Kind) || !f.aimedAt(x) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		if f.Probability > 0 && f.random.Float64() >= f.Probability {
			continue
		}
		if f.Times > 0 {
			f.Times--
			if f.Times == 0 {
				c.faults = slices.Delete(c.faults, i, i+1)
			}
		}
		c.record.stats.Faults++
		x.entry.Faults = append(slices.Clip(x.entry.Faults), f.Kind)
		return f.Fault, true
	}
	return Fault{}, false
}

func (f *Fault) aimedAt(x *exchange) bool {
	switch {
	case f.Method != "" && f.Method != x.r.Method,
		f.Host != "" && hostname(f.Host) != hostname(x.r.Host),
		f.OnlyApproved && !x.carriesApproval():
		return false
	case f.Path == "":
		return x.caller != nil || x.route.place == placeService || x.r.Header.Get("Poppy-Session") != ""
	case f.Path == "*":
		return x.route.place != placeBrowser
	}
	return wildcardMatch(f.Path, x.r.URL.Path)
}

func wildcardMatch(pattern, s string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, first)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(s, part)
		}
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
	}
}

// carriesApproval looks in each place where a channel puts one (Operations §6).
func (x *exchange) carriesApproval() bool {
	confirms := strings.HasPrefix(x.target(), operationsURL(x.opts)) && strings.HasSuffix(x.r.URL.Path, "/confirm") // Operations 1
	if confirms || x.r.Header.Get("Poppy-Approval") != "" {
		return true
	}
	var body struct {
		Params struct {
			Meta map[string]json.RawMessage `json:"_meta"`
		}
		Message struct {
			Extensions struct {
				Operations struct{ Approval json.RawMessage }
			}
		}
	}
	_ = json.Unmarshal(x.body, &body)
	return body.Params.Meta["personalagentprotocol.org/approval"] != nil || body.Message.Extensions.Operations.Approval != nil
}

// disturb lets the faults of the transport act, once. It reports whether the
// request has been answered.
func (x *exchange) disturb() bool {
	x.checkCoolDown()
	if x.disturbed {
		return false
	}
	x.disturbed = true
	if f, ok := x.takeFault(Delay); ok && !x.sleep(f.Duration) {
		panic(http.ErrAbortHandler)
	}
	kinds := []FaultKind{LoseAnswer, HangUp, RateLimit, Unavailable, Redirect, Replace}
	if !x.carriesApproval() {
		kinds = append(kinds, Conflict) // otherwise it is for the operation to say
	}
	f, _ := x.takeFault(kinds...)
	switch f.Kind {
	case LoseAnswer:
		x.w.lost = true
		return false
	case HangUp:
		panic(http.ErrAbortHandler)
	case RateLimit:
		x.startCoolDown(wholeSeconds(f.Duration))
		x.refuseForNow(http.StatusTooManyRequests, "rate_limited", f.Duration)
	case Unavailable:
		x.refuseForNow(http.StatusServiceUnavailable, "temporarily_unavailable", f.Duration)
	case Redirect:
		http.Redirect(x.w, x.r, cmp.Or(f.Location, "https://elsewhere.example"+x.r.URL.RequestURI()), http.StatusTemporaryRedirect)
	case Conflict:
		x.refuse(errConflict.refusal())
	case Replace:
		f.Handler.ServeHTTP(x.w, x.r)
	default:
		return false
	}
	return true
}

var errConflict = &Error{Status: http.StatusConflict, Code: "conflict", Message: "This cannot be done now."}

func wholeSeconds(d time.Duration) time.Duration {
	return (max(d, 0) + time.Second - 1).Truncate(time.Second)
}

func (x *exchange) refuseForNow(status int, code string, wait time.Duration) {
	x.w.Header().Set("Retry-After", strconv.Itoa(int(wholeSeconds(wait).Seconds())))
	x.refuse(&refusal{status: status, code: code})
}
