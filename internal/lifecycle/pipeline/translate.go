package pipeline

import (
	"errors"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
)

// A Translator is a sessions.Protocol whose requests and answers differ from 1.0's.
type Translator interface {
	// Translate makes x's request in its own version's form, and returns the
	// answer in the form of 1.0.
	Translate(x *Exchange) (*http.Response, error)
}

// An Exchange is a request in the form of 1.0, with the rest of its path.
type Exchange struct {
	// Request is the caller's, and is not to be changed. Body has been read from it.
	Request *http.Request
	Body    []byte
	To      destination.Destination

	call *call
	// accepted means that a server has taken what was sent, and may have acted.
	accepted bool
}

// errRetranslate ends a translation into a version that the Session has left.
var errRetranslate = errors.New("the Company keeps changing its version; try again")

// Send takes req along the rest of the path, with body in place of its own.
func (x *Exchange) Send(req *http.Request, body []byte, to destination.Destination) (*http.Response, error) {
	outer := x.call
	c := &call{
		Context: req.Context(), Transport: outer.Transport, request: req, method: outer.method,
		body: body, repeat: outer.repeat, view: outer.view, to: to, translatedFor: outer.view.Company.Version,
	}
	resp, err := c.rounds()
	outer.inDoubt = outer.inDoubt || c.inDoubt
	x.accepted = x.accepted || err == nil && resp.StatusCode < http.StatusBadRequest
	return resp, err
}

func (c *call) translate(t Translator) (*http.Response, error) {
	x := &Exchange{Request: c.request, Body: c.body, To: c.to, call: c}
	resp, err := t.Translate(x)
	if err != nil {
		c.inDoubt = c.inDoubt || x.accepted
		return nil, err
	}
	return resp, nil
}
