package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/errands"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An errand is a person's wish, a scripted model's way to it, and the most that may cost.
type errand struct {
	name    string
	company *poppytest.Options
	// search is what a model looks for first, where it has only the gateway's fixed tools.
	search string
	// run reports whether the errand finished, as the Company sees it.
	run func(r *errandRun) bool
	// The limits are for a model that has the Company's tools, and the questions for either.
	calls, bytes, questions int
}

// An errandRun is one errand on one route.
type errandRun struct {
	*errands.Model
	*fixture
	questions int
	// paymentPage is the link that the person was last given to pay at.
	paymentPage string
}

func allErrands() []errand {
	noCheckout := poppytest.ShopifyLike()
	noCheckout.UCP.RefuseCheckout = true
	return []errand{
		{"Wix: read the opening hours", poppytest.WixLike(), "opening hours", readHours, 1, 1_000, 0},
		{"Wix: book a massage", poppytest.WixLike(), "book an appointment", bookMassage, 6, 12_000, 1},
		{"Shopify: buy shoes in size 10", poppytest.ShopifyLike(), "buy shoes", buyShoes, 4, 12_000, 0},
		{"The same, with no checkout for agents", noCheckout, "buy shoes", buyShoes, 5, 12_000, 0},
	}
}

func readHours(r *errandRun) bool {
	return strings.Contains(r.Use("GetBusinessDetails", `{}`), "from 10:00 to 19:00")
}

func bookMassage(r *errandRun) bool {
	id := (&errands.WixVisitor{Model: r.Model}).BookMassage()
	made := r.Company.WixBookings()
	return len(made) == 1 && made[0].ID == id
}

func buyShoes(r *errandRun) bool {
	r.BuyShoes()
	paid, err := r.Company.Client().Post(r.paymentPage, "", nil)
	r.Must(err)
	r.Must(paid.Body.Close())
	orders := r.Company.Performed()
	return len(orders) == 1 && strings.Contains(fmt.Sprint(orders[0].Terms), "Canal running shoes, merino wool - Slate Grey - 10")
}

// throughTools gives the model a Company's own tools, and the person a callback.
func (r *errandRun) throughTools(errand) {
	set := tools.New(agenttest.Open(r.T, r.user(), r.Company, &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
		r.questions++
		return poppy.Yes(""), nil
	}}), nil)
	r.T.Cleanup(func() { _ = set.Close() })
	r.Call = func(name, args string) (string, bool) {
		result := set.Call(r.T.Context(), name, json.RawMessage(args))
		if result.Handoff != nil {
			r.paymentPage = result.Handoff.URL
		}
		return result.Text, result.Err != nil
	}
}

// throughGateway puts both behind an MCP host. A page to pay at is no question.
func (r *errandRun) throughGateway(e errand) {
	h := r.connect(hostOptions{has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if strings.Contains(q.Message, "pay on the company's own page") {
			r.paymentPage = q.URL
			return says("accept", nil)(q)
		}
		r.questions++
		return r.agreeable(q)
	}})
	r.Call = func(name, args string) (string, bool) {
		params := use("poppy_call_tool", `{"domain":"`+r.Company.Domain()+`","name":"`+name+`","arguments":`+args+`}`)
		if name == "poppy_search_tools" {
			params = use(name, args)
		}
		text, result := h.send(params)
		return text, result.IsError
	}
	r.Use("poppy_search_tools", `{"domain":"`+r.Company.Domain()+`","query":"`+e.search+`"}`)
}

// TestErrands is the errand benchmark. With -v it prints the table of docs/performance.md.
func TestErrands(t *testing.T) {
	t.Parallel()
	table := "\n| Errand | Through | Calls | Bytes of results | Questions | Finished |"
	for _, e := range allErrands() {
		for _, route := range []struct {
			name    string
			connect func(*errandRun, errand)
			// The gateway's search costs this much more.
			calls, bytes int
		}{{"Tools", (*errandRun).throughTools, 0, 0}, {"Gateway", (*errandRun).throughGateway, 1, 3_000}} {
			t.Run(e.name+"/"+route.name, func(t *testing.T) {
				r := &errandRun{Model: &errands.Model{TB: t}, fixture: newFixture(t, e.company)}
				route.connect(r, e)
				finished := e.run(r)
				table += fmt.Sprintf("\n| %s | %s | %d | %d | %d | %t |", e.name, route.name, r.Calls, r.Bytes, r.questions, finished)
				if !finished || r.Calls > e.calls+route.calls || r.Bytes > e.bytes+route.bytes || r.questions != e.questions {
					t.Errorf("finished %t, in %d calls, %d bytes and %d questions", finished, r.Calls, r.Bytes, r.questions)
				}
			})
		}
	}
	t.Log(table)
}
