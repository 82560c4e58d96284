package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/errands"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const wixCode = `{"code":"async () => 1","reason":"r","hasMutations":false,"sourceDocUrls":[],"visitorToken":"t"}`

func (w *fixture) visitor(c caller) *errands.WixVisitor {
	return &errands.WixVisitor{Model: errands.WithTools(w.T, func() errands.Caller { return c })}
}

// answering returns options whose callback notes each question, and gives one answer.
func answering(answer poppy.Answer, asked *[]*poppy.Approval) *poppy.SessionOptions {
	return &poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
		*asked = append(*asked, a)
		return answer, nil
	}}
}

// serveTools makes the Wix pose's server list these tools, exactly as written.
func (w *fixture) serveTools(list json.RawMessage) {
	w.Company.Handle(w.Company.MCPURL(), http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var req struct {
			ID     json.RawMessage
			Method string
		}
		if json.NewDecoder(r.Body).Decode(&req) != nil || req.ID == nil {
			rw.WriteHeader(http.StatusAccepted)
			return
		}
		answer, known := map[string]string{
			"initialize": `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"Site","version":"1"}}`,
			"tools/list": `"result":` + string(list),
			"tools/call": `"result":{"content":[{"type":"text","text":"Open 9 to 5."}]}`,
		}[req.Method]
		if !known {
			answer = `"error":{"code":-32601,"message":"Method not found"}`
		}
		rw.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,%s}`, req.ID, answer)
	}))
}

func TestWix_BookingTakesOneQuestion(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	var asked []*poppy.Approval
	var seen []string
	set := w.open(answering(poppy.Yes(""), &asked), &tools.Options{Confirm: func(ctx context.Context, a *tools.Action) (bool, error) {
		seen = append(seen, fmt.Sprint(a.ReadOnly))
		return tools.DefaultPolicy(ctx, a)
	}})
	v := w.visitor(set)
	booking := v.BookMassage()
	if len(asked) != 1 || strings.Join(seen, " ") != "true true true true true false" {
		t.Fatalf("%d questions, and the policy saw reads as %v", len(asked), seen)
	}
	w.contains(asked[0].Summary, "This makes a booking.\nService: Deep tissue massage\nWhen: Tuesday 5 January 2027, 14:00 to 15:00 (Europe/Dublin)\n"+
		"With: Maeve\nWhere: at the business\nFor: Alice Byrne, \"alice@mail.example\"\nPeople: 1\nListed price: 70 EUR\nYour assistant wants to send this")
	w.contains(string(asked[0].Terms), errands.WixBookings, "2027-01-05T14:00:00")

	link := v.PaymentLink(booking)
	made := w.Company.WixBookings()
	if len(asked) != 2 || len(made) != 1 || made[0].ID != booking || made[0].Start != "2027-01-05T14:00:00" || made[0].CheckoutURL != link || link == "" {
		t.Errorf("%d questions, the link %q, and the bookings %+v", len(asked), link, made)
	}
}

func TestWix_ClassAcrossInstances(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	v := &errands.WixVisitor{Model: errands.WithTools(t, func() errands.Caller { return w.open(nil, nil) })}
	v.Token = v.Read("GenerateVisitorToken", `{}`).VisitorToken
	yoga := v.Post(errands.WixServices, `{}`).Services[2].ID
	slots := v.Post(errands.WixSlots+"/event", `{"serviceIds":["`+yoga+`"],"fromLocalDate":"2027-01-05T00:00:00","toLocalDate":"2027-01-08T00:00:00"}`).TimeSlots
	a := w.wait(w.open(nil, nil), "CallWixSiteAPI", v.Request("POST", errands.WixBookings, fmt.Sprintf(
		`{"booking":{"bookedEntity":{"slot":{"serviceId":%q,"eventId":%q}},"contactDetails":{"email":"a@mail.example"},"totalParticipants":2}}`, yoga, slots[1].EventInfo.EventID)))
	w.contains(a.Text(), "Evening yoga", "Wednesday 6 January 2027, 18:00 to 19:00", "Priya", "4 Mill Lane", "People: 2")
	w.Must(w.approve(a).Err)
	if made := w.Company.WixBookings(); len(made) != 1 || made[0].Start != "2027-01-06T18:00:00" || made[0].Participants != 2 {
		t.Errorf("booked %+v", made)
	}
}

func TestWix_RepeatWithAnotherToken(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	set := w.open(nil, nil)
	v := w.visitor(set)
	body := v.ChooseMassage()
	first := w.wait(set, "CallWixSiteAPI", v.Request("POST", errands.WixBookings, body))
	if first.Always != "CallWixSiteAPI POST "+errands.WixBookings {
		t.Errorf("always would allow %q", first.Always)
	}
	w.always(first)
	w.succeed(set, "CallWixSiteAPI", v.Request("POST", errands.WixBookings, strings.NewReplacer("T14", "T10", "T15", "T11").Replace(body)))
	w.wait(set, "CallWixSiteAPI", v.Request("POST", errands.WixAPI+"/ecom/v2/carts", "{}"))
	w.wait(set, "CallWixSiteAPI", v.Request("DELETE", errands.WixBookings, ""))

	v.Token = v.Read("GenerateVisitorToken", `{}`).VisitorToken
	if again := w.wait(set, "CallWixSiteAPI", v.Request("POST", errands.WixBookings, " "+body)); !again.Repeat || len(w.Company.WixBookings()) != 2 {
		t.Errorf("the repeat is %+v, after the bookings %+v", again, w.Company.WixBookings())
	}
}

func TestWix_ReadIsNeverInDoubt(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	set := w.open(nil, nil)
	v := w.visitor(set)
	v.Token = v.Read("GenerateVisitorToken", `{}`).VisitorToken
	for name, args := range map[string]string{"GetBusinessDetails": "{}", "CallWixSiteAPI": v.Request("POST", errands.WixServices, "{}")} {
		w.Company.CutMCPAnswer(0)
		if r := w.call(set, name, args); r.Err == nil || errors.Is(r.Err, operations.ErrOutcomeUnknown) || strings.Contains(r.Text, "not known") {
			t.Errorf("%s, with its answer lost: %v\n%s", name, r.Err, r.Text)
		}
		w.succeed(set, name, args)
		w.succeed(set, name, args)
	}
	if r := w.call(set, "CallWixSiteAPI", v.Request("GET", errands.WixAPI+"/nothing", "")); r.Err == nil || errors.Is(r.Err, operations.ErrOutcomeUnknown) {
		t.Errorf("a refused read: %v", r.Err)
	}
}

func TestWix_HintsAndNames(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	destructive := &mcp.ToolAnnotations{DestructiveHint: new(true)}
	w.mcpTool(mcp.Tool{Name: "SearchInSite", Annotations: destructive}, "")
	w.mcpTool(mcp.Tool{Name: "CallWixSiteAPI", Annotations: destructive}, "")
	w.mcpTool(mcp.Tool{Name: "ExecuteWixAPI", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, "")
	set := w.open(nil, nil)
	w.wait(set, "SearchInSite", `{}`)
	w.wait(set, "CallWixSiteAPI", w.visitor(set).Request("GET", errands.WixAPI+"/x", ""))
	if a := w.wait(set, "ExecuteWixAPI", wixCode); a.Always != "" {
		t.Errorf("code can be always allowed, as %q", a.Always)
	}

	other := newFixture(t, &poppytest.Options{NoOperations: true})
	for _, name := range []string{"GetBusinessDetails", "GenerateVisitorToken", "CallWixSiteAPI"} {
		other.mcpTool(mcp.Tool{Name: name}, "")
	}
	other.wait(other.open(nil, nil), "GetBusinessDetails", `{}`)
}

// Wix has no issuer today. With one, the gate would hold what a program sends signed in.
func TestWix_MCPClientSignedIn(t *testing.T) {
	opts := poppytest.WixLike()
	opts.NoIssuer = false
	w := newFixture(t, opts)
	var asked []*poppy.Approval
	s := agenttest.Open(w, w.user(), w.Company, answering(poppy.Yes(""), &asked))
	agenttest.SignIn(w, s)
	client, err := mcpclient.Connect(t.Context(), s, nil)
	w.Must(err)
	defer func() { _ = client.Close() }()
	v := &errands.WixVisitor{Model: &errands.Model{TB: t, Call: func(name, args string) (string, bool) {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args)})
		w.Must(err)
		return mcpclient.Text(result), result.IsError
	}}}
	if v.BookMassage() == "" || len(asked) != 1 {
		t.Fatalf("%d questions", len(asked))
	}
	w.contains(asked[0].Summary, "Deep tissue massage")
}

func TestWix_RecordedTools(t *testing.T) {
	data, err := os.ReadFile(testenv.SharedData(t, "field/platforms/wix-site-mcp.tools-list.json"))
	var recorded struct{ Result json.RawMessage }
	if err := errors.Join(err, json.Unmarshal(data, &recorded)); err != nil {
		t.Fatal(err)
	}
	w := newFixture(t, poppytest.WixLike())
	posed := w.catalog(w.open(nil, nil))
	w.serveTools(recorded.Result)
	set := w.open(nil, nil)
	v := w.visitor(set)
	for range 2 {
		for _, name := range []string{"GetBusinessDetails", "SearchInSite", "SearchSiteApiDocs", "GenerateVisitorToken", "ReadFullDocsArticle"} {
			w.succeed(set, name, `{}`)
		}
		w.succeed(set, "CallWixSiteAPI", v.Request("POST", errands.WixServices, "{}"))
	}
	w.wait(set, "CallWixSiteAPI", v.Request("POST", errands.WixBookings, "{}"))
	w.wait(set, "ExecuteWixAPI", wixCode)

	offered := w.tools(set)
	checkForVendors(t, offered)
	code := offered[slices.IndexFunc(offered, func(tool tools.Tool) bool { return tool.Name == "ExecuteWixAPI" })]
	w.contains(code.Description, "poppy_describe_tool", "Use CallWixSiteAPI")
	w.contains(w.succeed(set, "poppy_describe_tool", `{"name":"ExecuteWixAPI"}`).Text, "cartId: cart.data.cart?.id", "Use CallWixSiteAPI")

	// The pose has the same tools, hints and arguments, and is as wordy.
	shape := func(e *tools.Entry) string {
		var schema struct {
			Properties map[string]struct{ Type, Format string }
			Required   []string
		}
		w.Must(json.Unmarshal(e.InputSchema(), &schema))
		return fmt.Sprint(e.Hints, schema, len(e.Description) > 4000)
	}
	entries := w.catalog(set).Entries
	for _, e := range entries {
		twin, err := posed.Find(e.Name)
		w.Must(err)
		if shape(twin) != shape(e) || len(posed.Entries) != len(entries) {
			t.Errorf("%s is posed as %s, and recorded as %s", e.Name, shape(twin), shape(e))
		}
	}
}

func TestMCP_TaskOnlyToolIsSkipped(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	w.serveTools(json.RawMessage(`{"tools":[{"name":"research","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}},` +
		`{"name":"either","inputSchema":{"type":"object"},"execution":{"taskSupport":"optional"}}]}`))
	set := w.open(nil, &tools.Options{Confirm: tools.NeverConfirm})
	if skipped := w.catalog(set).Skipped; len(skipped) != 1 || skipped[0].Name != "research" || !strings.Contains(skipped[0].Reason, "taskSupport") {
		t.Errorf("skipped %+v", skipped)
	}
	if err := w.call(set, "research", `{}`).Err; !errors.Is(err, tools.ErrNoTool) || !errors.Is(err, operations.ErrNotPerformed) {
		t.Errorf("calling it: %v", err)
	}
	w.succeed(set, "either", `{}`)
}

func TestWix_RefusedBookingCanBeCorrected(t *testing.T) {
	for name, opts := range map[string]*tools.Options{"confirmed": nil, "unasked": &neverConfirm} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, poppytest.WixLike())
			set := w.open(nil, opts)
			v := w.visitor(set)
			body := v.ChooseMassage()
			book := func() *tools.Result {
				r := w.call(set, "CallWixSiteAPI", v.Request("POST", errands.WixBookings, body))
				if r.Approval == nil {
					return r
				}
				if r.Approval.Repeat {
					t.Errorf("taken for a repeat: %s", r.Approval.Summary)
				}
				return w.approve(r.Approval)
			}
			good := v.Token
			v.Token = "stale"
			if r := book(); !errors.Is(r.Err, operations.ErrNotPerformed) || !strings.Contains(r.Text, "correct it") || !strings.Contains(r.Text, "visitor token") {
				t.Fatalf("%v\n%s", r.Err, r.Text)
			}
			v.Token = good
			w.Must(book().Err)
		})
	}
}
