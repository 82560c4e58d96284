package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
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
	routes                  routes
}

// routes say where an errand is run.
type routes int

const (
	// bothRoutes are a Company's own tools, and the gateway in a host with elicitation.
	bothRoutes routes = iota
	gatewayOnly
	// plainHostOnly is the gateway in a host without elicitation. Each command that the
	// person has to run is a question.
	plainHostOnly
)

// An errandRun is one errand on one route.
type errandRun struct {
	*errands.Model
	*fixture
	questions int
	// paymentPage is the link that the person was last given to pay at.
	paymentPage string
	// host is nil on the route through a Company's own tools.
	host *host
	// domain is the Company that the model names to the gateway.
	domain string
	// person, if set, is asked first, and returns nil to leave a question to the usual answer.
	person func(*mcp.ElicitParams) *mcp.ElicitResult
}

func allErrands() []errand {
	noCheckout := poppytest.ShopifyLike()
	noCheckout.UCP.RefuseCheckout = true
	return []errand{
		{"Wix: read the opening hours", poppytest.WixLike(), "opening hours", readHours, 1, 1_000, 0, bothRoutes},
		{"Wix: book a massage", poppytest.WixLike(), "book an appointment", bookMassage, 6, 12_000, 1, bothRoutes},
		{"Book by a website form", poppytest.WebsiteOnly(), "book an appointment", bookByForm, 3, 3_000, 1, bothRoutes},
		{"Shopify: buy shoes in size 10", poppytest.ShopifyLike(), "buy shoes", buyShoes, 4, 12_000, 0, bothRoutes},
		{"The same, with no checkout for agents", noCheckout, "buy shoes", buyShoes, 5, 12_000, 0, bothRoutes},
		{"Ask for a human", slowHelpDesk, "human", askForHuman, 2, 1_500, 0, bothRoutes},
		{"Go on with an earlier cart", poppytest.ShopifyLike(), "earlier cart", resumeCart, 3, 4_000, 0, bothRoutes},
		{"Go on with an earlier conversation", nil, "earlier conversation", resumeConversation, 3, 3_000, 0, bothRoutes},
		{"Ask an agent that waits after a sign-in", waitingAgent, "ask about my order", askWaitingAgent, 2, 2_000, 1, gatewayOnly},
		{"Confirm in a Direct Conversation", insistentAgent, "chat", confirmDirectly, 1, 5_000, 5, gatewayOnly},
		{"Buy a kettle at a UCP store", ucpStore(), "buy kettle", buyKettle, 4, 3_000, 0, bothRoutes},
		{"Cancel an order", nil, "cancel my order", cancelOpenOrder, 2, 1_000, 3, gatewayOnly},
		{"List orders and buy, in a host without elicitation", nil, "my orders", orderTeaAgain, 5, 3_000, 3, plainHostOnly},
		{"Compare prices at two Companies", nil, "my orders", compareWithAnother, 3, 3_000, 1, gatewayOnly},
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
	opts := hostOptions{has: both, person: r.answer, Options: gateway.Options{Allow: []string{r.Company.Domain(), "other.example"}}}
	if e.routes == plainHostOnly {
		opts.has = nil
	}
	r.host, r.domain = r.connect(opts), r.Company.Domain()
	r.Call = func(name, args string) (string, bool) {
		text, result := r.host.send(r.gatewayCall(name, args))
		for e.routes == plainHostOnly {
			next := r.onTerminal(text, r.gatewayCall(name, args), args)
			if next == nil {
				break
			}
			r.Calls++
			r.Bytes += len(text)
			text, result = r.host.send(next)
		}
		return text, result.IsError && r.paymentPage == ""
	}
	r.Use("poppy_search_tools", `{"domain":"`+r.domain+`","query":"`+e.search+`"}`)
}

func (r *errandRun) answer(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
	if strings.Contains(q.Message, "pay on the company's own page") {
		r.paymentPage = q.URL
		return says("accept", nil)(q)
	}
	r.questions++
	if r.person != nil {
		if answer := r.person(q); answer != nil {
			return answer, nil
		}
	}
	return r.agreeable(q)
}

// gatewayCall returns the call of one of the gateway's own tools, or of a Company's through it.
func (r *errandRun) gatewayCall(name, args string) *mcp.CallToolParams {
	for tool, err := range r.host.Tools(r.T.Context(), nil) {
		r.Must(err)
		if tool.Name == name {
			return use(name, args)
		}
	}
	through := "poppy_call_tool"
	if scriptedRead.MatchString(name + " " + args) {
		through = readTool
	}
	return use(through, `{"domain":"`+r.domain+`","name":"`+name+`","arguments":`+args+`}`)
}

// scriptedRead matches the calls that a model would take for reads.
var scriptedRead = regexp.MustCompile(`^(?i:(poppy_)?(get|list|search|generate|read_page)|CallWixSiteAPI .*(/query|time-slots))`)

var (
	commandIn = regexp.MustCompile("`poppy [^`]*`")
	scopeIn   = regexp.MustCompile(`--scope ([^ \x60]+)`)
)

// onTerminal does what the command in a result would, and returns the model's next call,
// or nil if the result is the last.
func (r *errandRun) onTerminal(text string, again *mcp.CallToolParams, args string) *mcp.CallToolParams {
	ctx, command := r.T.Context(), commandIn.FindString(text)
	switch {
	case r.questions > 10:
		r.T.Fatalf("the person is asked without end:\n%s", text)
	case strings.Contains(command, " signin "):
		var scopes []string
		for _, flag := range scopeIn.FindAllStringSubmatch(command, -1) {
			scopes = append(scopes, strings.Split(flag[1], ",")...)
		}
		agenttest.SignIn(r.T, agenttest.Open(r.T, r.user(), r.Company, nil), scopes...)
	case strings.Contains(command, " approvals"):
		_, _ = r.user().Approve(ctx, r.pending()[0].ID, nil) // The model learns the outcome by its ticket.
	case strings.Contains(command, " poppy_hand_off "):
		set := tools.New(agenttest.Open(r.T, r.user(), r.Company, nil), nil)
		defer func() { _ = set.Close() }()
		result := set.Call(ctx, "poppy_hand_off", json.RawMessage(args))
		r.Must(result.Err)
		r.paymentPage = result.Handoff.URL
		r.questions++
		return nil
	default:
		return nil
	}
	r.questions++
	if ticketIn.MatchString(text) {
		return outcomeOf(text)
	}
	return again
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
			if e.routes != bothRoutes && route.name != "Gateway" {
				continue
			}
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
