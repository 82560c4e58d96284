package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A call is one use of a tool by the model, through all the questions that it raises.
type call struct {
	*Gateway
	// forms and links are the modes of elicitation that the host has.
	forms, links bool
	// browser says that the gateway can open the person's browser, and deadline is when the call stops waiting for that.
	browser  bool
	deadline time.Time
	// attempt makes the call. It is repeated only after a first contact or a sign-in that had stopped it.
	attempt   func(context.Context) *tools.Result
	questions int
	// approved is the ID of the last terms that the person said yes to in this call.
	approved string
	// approvedOnPage says that they did so on the page, which then shows what came of it.
	approvedOnPage bool
}

// A step is how far a call has got: to its result, or to a question for the person.
type step struct {
	result *mcp.CallToolResult

	question *mcp.ElicitParams
	// then goes on from the answer, which is nil if the host failed to ask. It holds
	// what the question was about, so an answer can apply to nothing else.
	then func(context.Context, *mcp.ElicitResult) step
	// ended, if set, is closed when the person is done at the question's link.
	ended <-chan struct{}
	// about is the result that raised the question. If the person never sees the question,
	// withdraw, if set, undoes it, and the call goes on from about without the host.
	about    *tools.Result
	withdraw func()
}

func (g *Gateway) newCall(host *mcp.ClientCapabilities) *call {
	c := &call{Gateway: g, browser: g.hasBrowser(), deadline: time.Now().Add(g.opts.BrowserWait)}
	if host != nil && host.Elicitation != nil && !g.opts.NoElicitation {
		c.links = host.Elicitation.URL != nil
		c.forms = host.Elicitation.Form != nil || !c.links // A host that names no mode has forms.
	}
	return c
}

// advance takes a result to whoever it needs next.
func (c *call) advance(ctx context.Context, r *tools.Result) step {
	s := c.route(ctx, r)
	s.about = cmp.Or(s.about, r)
	return s
}

func (c *call) route(ctx context.Context, r *tools.Result) step {
	if need, ok := errors.AsType[*tools.FirstContactError](r.Err); ok {
		return c.firstContact(ctx, need)
	}
	switch e, _ := errors.AsType[*poppy.SignInRequiredError](r.Err); {
	case e != nil && e.Request.ID != "" && r.SignIn == nil:
		return c.signInIfAsked(r, e.Request)
	case r.SignIn != nil:
		return c.signIn(ctx, r)
	case r.Approval != nil:
		return c.approval(ctx, r)
	case r.Handoff != nil && r.Handoff.Page:
		return c.openPage(ctx, r)
	case r.Handoff != nil:
		return c.handOff(ctx, r)
	case r.Invitation != nil:
		return c.invitation(ctx, r)
	case mcpserver.InDoubt(r.Err) != nil:
		return c.doubt(ctx, r)
	}
	return c.finish(r)
}

// finish gives the model a result, and notes of our own after it.
func (c *call) finish(r *tools.Result, notes ...string) step {
	if errors.Is(r.Err, poppy.ErrStoreUnavailable) || errors.Is(r.Err, poppy.ErrWrongKey) {
		// The model is told no more than that the call failed, and the error can name an approval.
		c.opts.Logger.Error("a call could not use the state folder", "run", c.command("doctor"))
	}
	if a := mcpserver.InDoubt(r.Err); a != nil {
		notes = append(notes, "To try to find out, which cannot do it twice, "+c.howToFollow(a))
	}
	return say(r.Err != nil, append([]string{r.Text}, notes...)...)
}

func say(failed bool, lines ...string) step {
	return step{result: mcpserver.Text(failed, lines...)}
}

func (c *call) mayAsk() bool { return (c.forms || c.links) && c.questions < mcpserver.MaxQuestions }

func (c *call) mayOpen() bool { return c.browser && c.questions < mcpserver.MaxQuestions }

// The actions of an elicitation's result that mean something. Any other is no answer.
const (
	accepted = "accept"
	declined = "decline"
)

func action(answer *mcp.ElicitResult) string {
	if answer == nil {
		return ""
	}
	return answer.Action
}

// yesOrNo is a form of one box.
func yesOrNo(message, field, title string) *mcp.ElicitParams { return form(message, box{field, title}) }

// A box is a field that can be ticked. It has no default, which a host could fill in.
type box struct{ field, title string }

// form requires only its first box. Hosts show the boxes in the order of the schema's text.
func form(message string, boxes ...box) *mcp.ElicitParams {
	var properties []string
	for _, b := range boxes {
		title, _ := json.Marshal(b.title) // A string always marshals.
		properties = append(properties, fmt.Sprintf(`%q:{"type":"boolean","title":%s}`, b.field, title))
	}
	schema := fmt.Sprintf(`{"type":"object","required":[%q],"properties":{%s}}`, boxes[0].field, strings.Join(properties, ","))
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(schema)}
}

// readYesOrNo reads the answer to a [yesOrNo]. A decline is a no, and anything unclear is no answer.
func readYesOrNo(answer *mcp.ElicitResult, field string) (yes, answered bool) {
	switch action(answer) {
	case accepted:
		yes, answered = answer.Content[field].(bool)
		return yes, answered
	case declined:
		return false, true
	}
	return false, false
}

// visit sends the person to a link: in URL mode if the host has it, or else by a
// form that takes nothing but their word that they have been.
func (c *call) visit(l link, done string) *mcp.ElicitParams {
	l.url = c.opts.ForBrowser(c.life, l.url)
	if c.links {
		return &mcp.ElicitParams{Mode: "url", Message: l.message, URL: l.url}
	}
	return yesOrNo(l.message+"\n\nOpen this in your browser, and answer here afterwards:\n\n"+literal(l.url), doneField, done)
}

const doneField = "done"

// acceptedVisit reports whether the person has taken up a [call.visit].
func acceptedVisit(answer *mcp.ElicitResult) bool {
	return action(answer) == accepted && answer.Content[doneField] != false
}
