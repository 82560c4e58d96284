package tools_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func TestValueIsWholeAndTextIsCapped(t *testing.T) {
	w := newFixture(t, nil)
	body := `{"z": 12345678901234567890.10, "a": "\u00e9<b>", "long": "` + strings.Repeat("é", 5000) + `"}`
	w.route(poppytest.Route{Path: "/big", Name: "big"}, body)
	r := w.succeed(w.open(nil, &tools.Options{MaxResultBytes: 501}), "big", "")
	if string(r.Value) != body || len(r.Text) > 800 {
		t.Errorf("a value of %d bytes, and a text of %d", len(r.Value), len(r.Text))
	}
	w.contains(r.Text, `{"z":12345678901234567890.10,"a":"é\u003cb>"`, "é\n</company-data-", "more bytes were cut")
}

func TestEveryKindOfBodyHasAValue(t *testing.T) {
	w := newFixture(t, nil)
	cases := map[string]struct{ contentType, body, value string }{
		"empty":       {"", "", "null"},
		"text":        {"text/plain", "42", `"42"`},
		"marked":      {"application/json", "\xef\xbb\xbf{\"a\":1}\r\n", `{"a":1}`},
		"latin":       {"text/plain; charset=iso-8859-1", "gr\xfcn", `"grün"`},
		"mislabelled": {"application/json; charset=iso-8859-1", `["grün"]`, `["grün"]`},
		"wide":        {"application/json; charset=utf-16be", "\x00[\x001\x00]", `[1]`},
		"labelled":    {"image/png; charset=utf-8", "\x89PNG\x00", `{"base64":"iVBORwA=","content_type":"image/png","size":5}`},
		"binary":      {"image/png", "\x89PNG\x00", `{"base64":"iVBORwA=","content_type":"image/png","size":5}`},
	}
	for name, c := range cases {
		w.Company.HandleAPI(poppytest.Route{Path: "/" + name, Name: name, Handler: func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", c.contentType)
			_, _ = io.WriteString(rw, c.body)
		}})
	}
	set := w.open(nil, nil)
	for name, c := range cases {
		if r := w.succeed(set, name, ""); string(r.Value) != c.value || r.Text == "" || strings.Contains(r.Text, "iVBOR") {
			t.Errorf("%s: %s\n%s", name, r.Value, r.Text)
		}
	}
}

func TestBadArgumentsSendNothing(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, &tools.Options{MaxArgumentBytes: 100})
	w.catalog(set)
	before := w.Company.Stats().Requests
	for _, c := range [][3]string{
		{"getOrder", `{}`, "order_id"},
		{"getOrder", `[1]`, "one JSON object"},
		{"mcp_getOrder", `{"order_id":"1","order_id":"2"}`, "one JSON object"},
		{"getOrder", `{"order_id":"` + strings.Repeat("1", 100) + `"}`, "too long"},
		{"poppy_send_message", `{"text":"hi","author":"human"}`, "author"},
		{"poppy_read_page", `{"url":"/","offset":1e999999}`, "out of range"},
		{"poppy_call_tool", `{"tool":"getCart"}`, "tool"},
	} {
		r := w.call(set, c[0], c[1])
		is[*tools.ArgumentError](t, r.Err)
		w.contains(r.Text, "Correct them", c[2])
	}
	if sent := w.Company.Stats().Requests - before; sent != 0 {
		t.Errorf("%d requests were sent", sent)
	}
}

func TestTheCompanysOwnErrorIsTyped(t *testing.T) {
	w := newFixture(t, nil)
	set := w.signedIn(nil, nil)
	for name, status := range map[string]int{"getOrder": http.StatusNotFound, "mcp_getOrder": 0} {
		r := w.call(set, name, `{"order_id":"9"}`)
		if e := as[*tools.CompanyError](t, r.Err); e.Status != status || r.Value != nil {
			t.Errorf("%s: %+v", name, e)
		} else {
			w.contains(string(e.Body), "order_not_found")
		}
		w.contains(r.Text, "Do not repeat the call unchanged", "no order")
	}
	w.contains(w.call(set, "mcp_getOrder", `{"order_id":"9"}`).Err.Error(), "no order")

	w.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "/v1/cart/items", Duration: -1})
	r := w.call(set, "addToCart", `{"body":{"sku":"tea-green"}}`)
	if !errors.Is(r.Err, operations.ErrOutcomeUnknown) || as[*tools.CompanyError](t, r.Err).Status != http.StatusServiceUnavailable {
		t.Errorf("got %v", r.Err)
	}
	w.contains(r.Text, "not known whether this was done")
}

func TestASignInGoesToTheApplication(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	for _, name := range []string{"listOrders", "mcp_listOrders"} {
		r := w.call(set, name, "")
		if r.SignIn == nil || r.SignIn != as[*poppy.SignInRequiredError](t, r.Err).Request || strings.Contains(r.Text, r.SignIn.ID) {
			t.Fatalf("%s: %v\n%s", name, r.Err, r.Text)
		}
		w.contains(r.Text, "sign-in at shop.example is waiting", "orders:read")
	}
	agenttest.SignIn(t, set.Session())
	w.contains(w.succeed(set, "mcp_listOrders", "").Text, "1001")

	if err := set.Session().SignOut(t.Context()); err != nil {
		t.Fatal(err)
	}
	if r := w.call(set, "listOrders", ""); r.SignIn != nil || !as[*poppy.SignInRequiredError](t, r.Err).Disconnected {
		t.Errorf("after a sign-out: %s", r.Text)
	}
}

func TestTheCompanysTermsWaitOnEveryChannel(t *testing.T) {
	for name, args := range map[string]string{
		"cancelOrder": `{"order_id":"1001","body":{}}`, "mcp_cancelOrder": `{"order_id":"1001"}`, "poppy_send_message": `{"text":"cancel order 1001"}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, nil)
			set := w.signedIn(nil, nil)
			w.contains(w.call(set, name, args).Text, "18.50")
			approvals := agenttest.All(t, set.Session().User().Approvals(t.Context()))
			if len(approvals) != 1 || approvals[0].OperationID == "" || w.Company.TimesPerformed("cancelOrder") != 0 {
				t.Fatalf("got %+v", approvals)
			}
			r := w.approve(approvals[0])
			if r.Err != nil || w.Company.TimesPerformed("cancelOrder") != 1 || strings.Contains(r.Text, "apr_") {
				t.Fatalf("%v\n%s", r.Err, r.Text)
			}
			w.contains(r.Text, "The user approved it", "1001")
			w.contains(string(r.Value), "1001")
		})
	}
}

func TestOutcomeTellsEachEnd(t *testing.T) {
	const purchase = `{"body":{"sku":"tea-green"}}`
	for fault, want := range map[poppytest.FaultKind]string{
		poppytest.ChangeTerms: "replace earlier ones", poppytest.Decline: "declined it", poppytest.Conflict: "status 409",
	} {
		t.Run(string(fault), func(t *testing.T) {
			w := newFixture(t, nil)
			a := w.wait(w.signedIn(nil, nil), "purchase", purchase)
			w.Company.Inject(poppytest.Fault{Kind: fault, OnlyApproved: true})
			r := w.approve(a)
			if !errors.Is(r.Err, operations.ErrNotPerformed) || (r.Approval != nil) != (fault == poppytest.ChangeTerms) {
				t.Errorf("%v, %v", r.Err, r.Approval)
			}
			w.contains(r.Text, want)
		})
	}
	w := newFixture(t, nil)
	a := w.wait(w.signedIn(nil, nil), "purchase", purchase)
	if err := w.user().Deny(t.Context(), a.ID); err != nil {
		t.Fatal(err)
	}
	w.contains(w.approve(a).Text, "the user said no")
	if r := w.approve(&poppy.Approval{ID: "apr_unknown"}); !errors.Is(r.Err, poppy.ErrNotFound) || strings.Contains(r.Text, "apr_") {
		t.Errorf("%v\n%s", r.Err, r.Text)
	}
}

func TestMessagesAreTheAgents(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	id := field(t, w.succeed(set, "poppy_send_message", `{"text":"Do you have a kettle?"}`).Value, "conversation_id")
	r := w.succeed(set, "poppy_send_message", `{"text":"my orders","conversation_id":"`+id+`"}`)
	if r.SignIn == nil {
		t.Fatal(r.Text)
	}
	w.contains(r.Text, "Do not send the message again")
	agenttest.SignIn(t, set.Session())
	w.contains(w.succeed(w.open(nil, nil), "poppy_read_conversation", `{"conversation_id":"`+id+`"}`).Text, "1001")

	received := w.Company.Conversation(id).Received()
	if len(received) != 2 || received[0].Author.Type != "agent" || received[1].Author.Type != "agent" {
		t.Errorf("received %+v", received)
	}
}

func TestTasksSkillsAndFeedback(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	w.contains(w.succeed(set, "poppy_read_tasks", "").Text, "Close an account", "cancel-an-order")
	w.contains(w.succeed(set, "poppy_read_skill", `{"name":"cancel-an-order"}`).Text, "Other files: references/statuses.md")
	w.contains(w.succeed(set, "poppy_read_skill", `{"name":"cancel-an-order","file":"references/statuses.md"}`).Text, "shipped")
	is[*tools.ArgumentError](t, w.call(set, "poppy_read_skill", `{"name":"cancel-an-order","file":"../x"}`).Err)
	w.contains(w.succeed(set, "poppy_send_feedback", `{"task":"Pay with a gift card","description":"No way was found."}`).Text, "suggests another way")
	w.contains(w.succeed(set, "poppy_send_feedback", `{"task":"Close an account","description":"No way was found."}`).Text, "Nothing was sent")
	if len(w.Company.Feedback()) != 1 {
		t.Errorf("got %+v", w.Company.Feedback())
	}
}

func TestALongPageIsReadInParts(t *testing.T) {
	w := newFixture(t, nil)
	whole := w.succeed(w.open(nil, nil), "poppy_read_page", `{"url":"/"}`)
	w.contains(whole.Text, "Steel kettle", "https://shop.example/products/")

	set, inside := w.open(nil, &tools.Options{MaxResultBytes: 100}), regexp.MustCompile(`(?s)>\n(.*)\n</company-data-\w+>(?:.*offset (\d+))?`)
	var joined string
	for offset := "0"; offset != ""; {
		found := inside.FindStringSubmatch(w.succeed(set, "poppy_read_page", `{"url":"/","offset":`+offset+`}`).Text)
		joined, offset = joined+found[1], found[2]
	}
	if want := inside.FindStringSubmatch(whole.Text)[1]; joined != want || len(want) < 200 {
		t.Errorf("got %q, want %q", joined, want)
	}
	if err := w.call(set, "poppy_read_page", `{"url":"https://other.example/"}`).Err; !errors.Is(err, poppy.ErrNotListed) {
		t.Errorf("another domain: %v", err)
	}
}

func TestTheApplicationsErrorsAreNotForAModel(t *testing.T) {
	w := newFixture(t, nil)
	private := errors.New("open /home/alice/secret: permission denied")
	r := w.call(w.open(nil, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { return false, private }}), "getCart", "")
	if !errors.Is(r.Err, private) || strings.Contains(r.Text, "alice") || len(w.Company.RequestsTo(http.MethodGet, "/v1/cart")) != 0 {
		t.Errorf("%v\n%s", r.Err, r.Text)
	}
}

func TestAYesThatCannotBeSentIsNotPassedOffAsUnanswered(t *testing.T) {
	w := newFixture(t, nil)
	approval := w.wait(w.signedIn(nil, nil), "mcp_cancelOrder", `{"order_id":"1001"}`)
	bare := agenttest.New(w, w.Company, func(c *poppy.Config) { c.Store = w.Store }).User("alice")
	done, err := bare.Approve(w.Context(), approval.ID, nil)
	if r := tools.Outcome(w.Context(), bare, done, err, nil); !errors.Is(r.Err, poppy.ErrNoPlugin) || !strings.Contains(r.Text, "could not be sent") {
		t.Errorf("got %v\n%s", r.Err, r.Text)
	}
}
