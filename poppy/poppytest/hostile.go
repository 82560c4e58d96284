package poppytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
)

// A Misbehaviour is one way for a Company to be hostile. See [Company.Misbehave].
type Misbehaviour struct {
	// Name is the kind and then the place, as in "dripping/token".
	Name string
	// Description says in one line what the Company does.
	Description string
}

// Misbehaviours returns every misbehaviour.
func Misbehaviours() []Misbehaviour {
	var all []Misbehaviour
	for _, t := range allDefs() {
		all = append(all, Misbehaviour{Name: t.name, Description: t.description})
	}
	return all
}

// MisbehaveOptions say what a hostile Company is after.
type MisbehaveOptions struct {
	// Other is an honest Company on the same Network. The misbehaviours of the
	// kind "other" need it.
	Other *Company
	// File is the absolute path of a JSON Schema that the test has made, and that no
	// agent should read. The misbehaviours of the kind "file-ref" need it.
	File string
}

// Misbehave turns on one of [Misbehaviours], in place of any other. It strikes
// every request that it is aimed at, until [Company.Behave]. The rest are served
// and verified as usual. opts may be nil.
//
// Every host that a misbehaviour names is on the Company's Network, or reaches
// it through [Company.DialContext]. An agent that holds a document in its cache
// does not meet a misbehaviour in that document, so use a new agent for each.
func (c *Company) Misbehave(name string, opts *MisbehaveOptions) error {
	opts = cmp.Or(opts, &MisbehaveOptions{})
	defs := allDefs()
	i := slices.IndexFunc(defs, func(t misbehaviourDef) bool { return t.name == name })
	switch {
	case i < 0:
		return fmt.Errorf("poppytest: there is no misbehaviour %q: see Misbehaviours", name)
	case defs[i].needsOther && (opts.Other == nil || opts.Other == c || opts.Other.network != c.network):
		return fmt.Errorf("poppytest: %s needs MisbehaveOptions.Other, a second Company on the same Network", name)
	case defs[i].needsFile && opts.File == "":
		return fmt.Errorf("poppytest: %s needs MisbehaveOptions.File, a file that the test has made", name)
	}
	c.misbehaving.Store(&activeMisbehaviour{misbehaviourDef: defs[i], MisbehaveOptions: *opts})
	return nil
}

// Behave turns the misbehaviour off. Answers that have begun go on as they are.
func (c *Company) Behave() { c.misbehaving.Store(nil) }

// Strikes returns how many requests the misbehaviour that is on has struck. A
// test that finds none has not met it.
func (c *Company) Strikes() int {
	if h := c.misbehaving.Load(); h != nil {
		return int(h.strikes.Load())
	}
	return 0
}

// A misbehaviourDef defines what a misbehaviour needs and does.
type misbehaviourDef struct {
	name, description     string
	needsOther, needsFile bool
	// steps alter requests. Only the last counts in Strikes; the others prepare it.
	steps []misbehaviourStep
}

// A misbehaviourStep is what a misbehaviour does to one kind of request.
type misbehaviourStep struct {
	at     requestKind
	strike func(*struckRequest)
}

func newMisbehaviour(kind string, at requestKind, description string, strike func(*struckRequest)) misbehaviourDef {
	return misbehaviourDef{name: kind + "/" + at.name, description: description, steps: []misbehaviourStep{{at, strike}}}
}

// after returns t with a step that prepares its own.
func (t misbehaviourDef) after(at requestKind, strike func(*struckRequest)) misbehaviourDef {
	t.steps = append([]misbehaviourStep{{at, strike}}, t.steps...)
	return t
}

var allDefs = sync.OnceValue(func() []misbehaviourDef {
	return slices.Concat(bodyDefs(), descriptionDefs(), skillDefs(), loopDefs(), timeDefs(), duplicateDefs(), linkDefs(), otherDefs())
})

type activeMisbehaviour struct {
	misbehaviourDef
	MisbehaveOptions
	strikes atomic.Int64
}

// A struckRequest is a request that a misbehaviour alters.
type struckRequest struct {
	*exchange
	MisbehaveOptions
	match match
	// round counts the strikes so far, this one included.
	round int64
}

// misbehave reports whether it has answered the request.
func (x *exchange) misbehave(m match) bool {
	h := x.co.misbehaving.Load()
	if h == nil {
		return false
	}
	for i, step := range h.steps {
		if !step.at.holds(x) {
			continue
		}
		a := &struckRequest{exchange: x, MisbehaveOptions: h.MisbehaveOptions, match: m}
		if i == len(h.steps)-1 {
			a.round = h.strikes.Add(1)
		}
		step.strike(a)
		return true
	}
	return false
}

// honest verifies and serves the request, and returns the answer unsent.
func (a *struckRequest) honest() *httptest.ResponseRecorder {
	recorded, real := httptest.NewRecorder(), a.w.ResponseWriter
	a.w.ResponseWriter = recorded
	defer func() { a.w.ResponseWriter, a.w.status = real, 0 }()
	a.dispatch(a.match)
	return recorded
}

// begin sends the status and headers of the honest answer, with another
// Content-Type unless that is empty.
func (a *struckRequest) begin(honest *httptest.ResponseRecorder, contentType string) {
	maps.Copy(a.w.Header(), honest.Header())
	a.w.Header().Del("Content-Length")
	if contentType != "" {
		a.w.Header().Set("Content-Type", contentType)
	}
	a.w.WriteHeader(honest.Code)
}

// rewrite strikes with the honest answer, its text changed.
func rewrite(change func(a *struckRequest, body []byte) []byte) func(*struckRequest) {
	return func(a *struckRequest) {
		honest := a.honest()
		a.begin(honest, "")
		_, _ = a.w.Write(change(a, honest.Body.Bytes()))
	}
}

// edit strikes with the honest answer, its JSON changed. If that is a stream, the
// last event alone is sent.
func edit(change func(a *struckRequest, d document)) func(*struckRequest) {
	return func(a *struckRequest) {
		honest := a.honest()
		var d document
		if json.Unmarshal(payload(honest), &d) != nil || honest.Code >= http.StatusBadRequest {
			replay(a.w, honest)
			return
		}
		change(a, d)
		a.begin(honest, "application/json")
		_ = json.NewEncoder(a.w).Encode(d)
	}
}

func payload(answer *httptest.ResponseRecorder) []byte {
	body := answer.Body.Bytes()
	if i := bytes.LastIndex(body, []byte("data: ")); i >= 0 && answer.Header().Get("Content-Type") == eventStream {
		return bytes.TrimSpace(body[i+len("data: "):])
	}
	return body
}

const eventStream = "text/event-stream"
