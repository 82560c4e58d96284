package gateway

import (
	"context"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// openPage offers the person a page of a Company's website. Unlike a payment's, its link is no secret.
func (c *call) openPage(r *tools.Result) step {
	unshown := say(false, "This host did not show the user the page. Give them its address yourself, and tell them what to do there. "+
		"Their browser has none of what you filled in, and you will not see what they do: ask them.")
	if !c.mayAsk() {
		return unshown
	}
	what := "a page of " + r.Handoff.Company
	if u, err := url.Parse(r.Handoff.URL); err != nil || !strings.HasSuffix("."+u.Host, "."+r.Handoff.Company) {
		what = "a page on another site, which " + r.Handoff.Company + " links to"
	}
	page := link{r.Handoff.URL, "Your assistant asks you to open " + what + ". It cannot see what you do there."}
	return step{question: c.visit(page, "I have opened the page"), then: func(_ context.Context, answer *mcp.ElicitResult) step {
		switch {
		case acceptedVisit(answer):
			return c.finish(r, "The user has been given the link.")
		case action(answer) == declined:
			return say(true, "Not done: the user chose not to open the page. Do not try again unless they ask.")
		}
		return unshown
	}}
}
