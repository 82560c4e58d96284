package drafts

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/poppy"
)

// The purposes of the endpoints whose requests are translated.
const (
	forMCP          = "mcp"
	forConversation = "conversation"
	forFeedback     = "feedback"
)

// A translator stands between the channels, which speak 1.0, and one Company.
type translator struct {
	*offer
	company *discovery.Company
	limits  poppy.Limits
}

var _ pipeline.Translator = translator{}

// Translate implements [pipeline.Translator].
func (t translator) Translate(x *pipeline.Exchange) (*http.Response, error) {
	switch to := x.To; {
	case cmp.Or(x.Request.Method, http.MethodGet) == http.MethodGet && x.Request.URL.String() == t.company.TasksEndpoint:
		return t.tasks(x)
	case to.Kind < destination.Endpoint:
		// No draft lets a Session's headers go to a page.
		to.Kind = destination.Public
		return x.Send(x.Request, x.Body, to)
	case t.unfinished != "":
		return nil, fmt.Errorf("%s is built on %w (%s); only its website can be used", t.company.Domain, ErrUnfinished, t.unfinished)
	case to.Kind == destination.Route:
		return t.route(x)
	case to.Purpose.Name == forMCP:
		return t.tool(x)
	case to.Purpose.Name == forConversation:
		return t.converse(x)
	case to.Purpose.Name == forFeedback:
		return t.report(x)
	}
	return x.Send(x.Request, x.Body, x.To)
}

// rewrite passes the JSON of a successful answer through change: the whole body,
// or each event of a stream.
func (t translator) rewrite(resp *http.Response, change func([]byte) []byte, changeEvent func(sse.Event) []sse.Event) *http.Response {
	if resp.StatusCode/100 != 2 {
		return resp
	}
	if sse.IsStream(resp) {
		events := sse.NewReader(resp.Body, max(t.limits.EventBytes, t.limits.ResponseBytes), "an event of the stream")
		resp.Body, resp.ContentLength = &stream{Closer: resp.Body, events: events, change: changeEvent}, -1
		return resp
	}
	// It is read when its reader is ready, who keeps the time and judges a body that breaks off.
	resp.Body, resp.ContentLength = &translatedBody{source: resp.Body, change: change, limit: t.limits.ResponseBytes}, -1
	resp.Header.Del("Content-Length")
	return resp
}
