package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// A booking is a POST to /bookings, with one header.
type booking struct{ query, header, value, body string }

func (b booking) post(t *testing.T, s *poppy.Session) (*http.Response, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.shop.example/v1/bookings"+b.query, strings.NewReader(b.body))
	if err != nil {
		t.Fatal(err)
	}
	if b.header != "" {
		req.Header.Set(b.header, b.value)
	}
	return s.Client().Do(req)
}

func (b booking) card(t *testing.T, s *poppy.Session) *poppy.Approval {
	t.Helper()
	_, err := b.post(t, s)
	return waiting(t, err)
}

func takingBookings(t *testing.T, opts *poppy.SessionOptions, handler http.HandlerFunc) *poppy.Session {
	co := startShop(t, withoutOperations)
	co.HandleAPI(poppytest.Route{Method: "POST", Path: "/bookings", Handler: handler})
	return co.signedIn(opts)
}

func TestRepeat_RewrittenRequest(t *testing.T) {
	parts := func(boundary string, names ...string) booking {
		b := booking{header: "Content-Type", value: "multipart/form-data; boundary=" + boundary}
		for _, name := range names {
			b.body += "--" + boundary + "\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n2\r\n"
		}
		b.body += "--" + boundary + "--\r\n"
		return b
	}
	form := func(body string) booking {
		return booking{"", "Content-Type", "application/x-www-form-urlencoded", body}
	}
	call := func(id int, method, params string) booking {
		return booking{body: fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)}
	}
	// The first two are one action, and the third is another.
	for name, tries := range map[string][3]booking{
		"query":     {{query: "?to=a+b&day=1"}, {query: "?day=1&to=a%20b"}, {query: "?day=2&to=a+b"}},
		"form":      {form("z=1&a=2&a=3"), form("a=2&z=1&a=3"), form("z=1&a=3&a=2")},
		"multipart": {parts("one", "seats", "bags"), parts("two", "bags", "seats"), parts("one", "seats", "pets")},
		"JSON-RPC":  {call(1, "book", "[4]"), call(2, "book", "[4]"), call(1, "book", "[5]")},
		"MCP": {
			call(1, "tools/call", `{"name":"book","_meta":{"progressToken":1}}`), call(2, "tools/call", `{"name":"book","arguments":{}}`),
			call(1, "tools/call", `{"name":"book","arguments":{"seat":1}}`),
		},
	} {
		for _, status := range []int{http.StatusOK, http.StatusBadGateway} {
			inBubble(t, fmt.Sprint(name, "/", status), func(t *testing.T) {
				s := takingBookings(t, nil, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
				_, err := s.User().Approve(t.Context(), tries[0].card(t, s).ID, nil)
				if status != http.StatusOK && verdictAs[*poppy.OutcomeUnknownError](t, err).Response.Status != status {
					t.Errorf("the doubt lacks its response: %v", err)
				}
				_, err = tries[1].post(t, s)
				if status == http.StatusOK && !isMarked(waiting(t, err)) || status != http.StatusOK && !verdictAs[*poppy.OutcomeUnknownError](t, err).Earlier {
					t.Errorf("the same action passed for a new one: %v", err)
				}
				if other := tries[2].card(t, s); other.Repeat {
					t.Errorf("another action is marked: %s", other.Text())
				}
			})
		}
	}
}

func TestConfirmation_DifferentHeaders(t *testing.T) {
	for header, want := range map[string]struct{ shown, askedAgain bool }{
		"X-Room": {shown: true}, "X-Room-Key": {shown: true}, "X-Session-Length": {shown: true}, "X-Author": {shown: true},
		"Idempotency-Key": {true, true}, "X-Request-Id": {true, true},
		"X-Api-Key": {askedAgain: true}, "X-Session-Id": {askedAgain: true}, "X-Auth": {askedAgain: true}, "Cookie": {askedAgain: true},
	} {
		inBubble(t, header, func(t *testing.T) {
			var got []string
			s := takingBookings(t, nil, func(_ http.ResponseWriter, r *http.Request) { got = append(got, r.Header.Get(header)) })
			north, south := booking{header: header, value: "north"}, booking{header: header, value: "south"}
			first, second := north.card(t, s), south.card(t, s)
			if again := south.card(t, s); again.ID != second.ID || strings.Contains(first.Text(), "north") != want.shown {
				t.Errorf("the same call got %s, then %s; shown:\n%s", second.ID, again.ID, first.Text())
			}
			_, secondErr := s.User().Approve(t.Context(), second.ID, nil)
			_, err := s.User().Approve(t.Context(), first.ID, nil)
			if want.askedAgain {
				_, err = s.User().Approve(t.Context(), waiting(t, err).ID, nil)
			}
			if !slices.Equal(got, []string{"south", "north"}) {
				t.Errorf("the Company got %q: %v", got, errors.Join(secondErr, err))
			}
		})
	}
}

func TestRepeat_OlderCardIsWarned(t *testing.T) {
	for _, opts := range []poppytest.Options{{}, withoutOperations} {
		for _, name := range []string{"Session.Client", "mcpclient"} {
			inBubble(t, fmt.Sprint(name, "/", opts.NoOperations), func(t *testing.T) {
				co := startShop(t, opts)
				s := co.signedIn(nil)
				older := waiting(t, routes[name].write(t.Context(), s))
				tablet := agenttest.Open(t, co.instance(), co.Company, &poppy.SessionOptions{Origin: "tablet"})
				newer := waiting(t, routes[name].write(t.Context(), tablet))
				if _, err := s.User().Approve(t.Context(), newer.ID, nil); err != nil {
					t.Fatal(err)
				}
				if shown, err := s.User().Approval(t.Context(), older.ID); err != nil || !isMarked(shown) {
					t.Errorf("the older card is %+v: %v", shown, err)
				}
				if opts.NoOperations {
					time.Sleep(time.Hour)
				}
				_, _ = s.User().Approve(t.Context(), older.ID, nil)
				_, err := s.User().Approve(t.Context(), older.ID, nil)
				warned := waiting(t, err)
				if n := co.TimesPerformed("purchase"); n != 1 || !isMarked(warned) {
					t.Fatalf("bought %d times, and asks %+v", n, warned)
				}
				if _, err := s.User().Approve(t.Context(), warned.ID, nil); err != nil || co.TimesPerformed("purchase") != 2 {
					t.Errorf("a yes to the warning bought %d in all: %v", co.TimesPerformed("purchase"), err)
				}
			})
		}
	}
}

func TestRepeat_TwoYesesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ran := 0
		s := takingBookings(t, nil, func(http.ResponseWriter, *http.Request) {
			ran++
			time.Sleep(5 * time.Second)
		})
		older, newer := booking{query: "?a=1&b=1"}.card(t, s), booking{query: "?b=1&a=1"}.card(t, s)
		go func() { _, _ = s.User().Approve(context.WithoutCancel(t.Context()), newer.ID, nil) }()
		time.Sleep(time.Second)
		_, err := s.User().Approve(t.Context(), older.ID, nil)
		if !isMarked(waiting(t, err)) || ran != 1 {
			t.Errorf("ran %d times: %v", ran, err)
		}
	})
}

func TestConfirmation_CallerGetsTheResponse(t *testing.T) {
	for status, want := range map[int]operations.Outcome{302: operations.Sent, 303: operations.Sent, 301: operations.Unknown, 500: operations.Unknown} {
		inBubble(t, fmt.Sprint(status), func(t *testing.T) {
			var asked []*poppy.Approval
			s := takingBookings(t, answering(poppy.Yes(""), &asked), func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/v1/bookings/4")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "details")
			})
			resp, err := booking{}.post(t, s)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(resp.Body)
			entry, _ := s.User().Approval(t.Context(), asked[0].ID)
			if resp.StatusCode != status || resp.Header.Get("Location") != "/v1/bookings/4" || string(body) != "details" || entry.Outcome != want {
				t.Errorf("got %+v with %q, and the ledger says %s", resp, body, entry.Outcome)
			}
			if _, err := (booking{}).post(t, s); errors.Is(err, operations.ErrOutcomeUnknown) != (want == operations.Unknown) {
				t.Errorf("the same call again: %v", err)
			}
		})
	}
}

func TestConfirmation_ResponseOverTheLimit(t *testing.T) {
	const size = 16<<20 + 5000
	for _, status := range []int{http.StatusCreated, http.StatusSeeOther} {
		inBubble(t, fmt.Sprint(status), func(t *testing.T) {
			s := takingBookings(t, answering(poppy.Yes(""), new([]*poppy.Approval)), func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				_, _ = w.Write(make([]byte, size))
			})
			resp, err := booking{}.post(t, s)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			n, err := io.Copy(io.Discard, resp.Body)
			explained := errors.Is(err, operations.ErrIncomplete) && strings.Contains(err.Error(), `"sent"`) && strings.Contains(err.Error(), "ResponseBytes is 16777216")
			if status == http.StatusCreated && (n != size || err != nil) || status == http.StatusSeeOther && !explained {
				t.Errorf("read %d bytes: %v", n, err)
			}
		})
	}
}

func TestGate_SecurityAlternatives(t *testing.T) {
	for _, tc := range []struct {
		method string
		ways   [][]string
		waits  bool
	}{
		{"POST", [][]string{{"lists"}, {"orders:write"}}, true},
		{"POST", [][]string{{}, {"lists"}}, true},
		{"POST", [][]string{{"orders:read"}, {"lists"}}, false},
		{"PUT", [][]string{{"orders:read"}}, true},
		{"PATCH", [][]string{{"lists"}, {"orders:read"}}, true},
		{"DELETE", [][]string{{"lists", "orders:read"}, {"lists"}}, false},
	} {
		inBubble(t, fmt.Sprint(tc.method, tc.ways), func(t *testing.T) {
			var security []any
			for _, scopes := range tc.ways {
				security = append(security, map[string]any{"account": scopes})
			}
			co, ran := startShop(t, hinting()), 0
			co.HandleAPI(poppytest.Route{
				Method: tc.method, Path: "/profile", Name: "edit", OpenAPI: map[string]any{"security": security},
				Handler: func(http.ResponseWriter, *http.Request) { ran++ },
			})
			var asked []*poppy.Approval
			s := agenttest.Open(t, co.instance(), co.Company, answering(poppy.No(), &asked))
			agenttest.SignIn(t, s, "lists", "orders:read", "orders:write")
			_, _, err := agenttest.Do(t.Context(), s, tc.method, co.APIURL("/profile"), "")
			err = errors.Join(err, byTool("edit", `{}`)(t.Context(), s))
			if ran+len(asked) != 2 || tc.waits && ran != 0 || !tc.waits && ran != 2 {
				t.Errorf("ran %d times after %d questions: %v", ran, len(asked), err)
			}
		})
	}
}

// A permission that may cover the older card keeps it from being replaced beforehand.
func TestRepeat_UnwarnedYesIsStopped(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		older := k.terms(k.buy("a"))
		newer := k.terms(k.as("alice", &poppy.SessionOptions{Origin: "tablet"}).buy("a"))
		k.permit(nil)
		k.must(k.approve(newer.ID))
		if warned := k.terms(k.approve(older.ID)); !isMarked(warned) {
			t.Errorf("got %+v", warned)
		}
	})
}

// The first release stored only the digest of a request as it was written.
func TestDoubt_StoredWithoutNormalForm(t *testing.T) {
	for stored, retried := range map[string]string{"?z=1&a=1": "?z=1&a=1", "?a=1&z=1": "?z=1&a=1"} {
		inBubble(t, stored, func(t *testing.T) {
			s := takingBookings(t, answering(poppy.Yes(""), new([]*poppy.Approval)), func(http.ResponseWriter, *http.Request) { t.Error("it was sent again") })
			p := poppy.Proposal{Channel: poppy.ChannelAPI, Action: "book", Terms: []byte("{}"), Identity: "POST https://api.shop.example/v1/bookings" + stored + "\n"}
			_, _ = s.Propose(t.Context(), p, func(context.Context, *poppy.Session, poppy.Delivery) (operations.Reply, error) {
				return operations.Reply{}, io.ErrUnexpectedEOF
			})
			if _, err := (booking{query: retried}).post(t, s); !verdictAs[*poppy.OutcomeUnknownError](t, err).Earlier {
				t.Errorf("got %v", err)
			}
		})
	}
}
