package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// headerRoute answers in headers, of which its description declares some.
func headerRoute(status int, body string) poppytest.Route {
	declared := map[string]any{}
	for _, name := range []string{"x-return-id", "X-Echo", "Set-Cookie", "X-Auth-Token", "X-Hop", "X-Absent"} {
		declared[name] = map[string]any{}
	}
	return poppytest.Route{
		Method: http.MethodPost, Path: "/returns", Name: "startReturn", Scopes: []string{"orders:write"},
		OpenAPI: map[string]any{"responses": map[string]any{"201": map[string]any{"headers": declared}}},
		Handler: func(w http.ResponseWriter, r *http.Request) {
			for name, value := range map[string]string{
				"Location": "/v1/returns/R-1", "X-Return-Id": "R-2", "Link": `</v1/returns?page=2>; rel="next"`, "ETag": `"v3"`,
				"X-Total-Count": "4,4", "X-Next-Page-Token": "p5", "X-Echo": r.Header.Get("Authorization"),
				"Set-Cookie": "a=hidden", "X-Auth-Token": "hidden", "X-Hop": "hidden", "Connection": "x-hop", "X-Served-By": "hidden",
			} {
				w.Header().Set(name, value)
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		},
	}
}

func (w *fixture) wantHeaders(r *tools.Result, value string) {
	w.Helper()
	w.contains(r.Text, "Location: /v1/returns/R-1", "R-2", "/v1/returns?page=2", `"v3"`, "4,4", "p5", "[redacted]")
	names := strings.Join(slices.Sorted(maps.Keys(r.Header)), " ")
	if names != "Etag Link Location X-Echo X-Next-Page-Token X-Return-Id X-Total-Count" || !strings.Contains(r.Header.Get("X-Echo"), "[redacted]") {
		w.Errorf("the headers are %v", r.Header)
	}
	if string(r.Value) != value {
		w.Errorf("the value is %s, want %s", r.Value, value)
	}
}

func TestCall_AnswerInHeaders(t *testing.T) {
	for name, c := range map[string]struct {
		status      int
		body, value string
	}{
		"no body":   {http.StatusCreated, "", "null"},
		"a body":    {http.StatusOK, `{"a":1}`, `{"a":1}`},
		"a refusal": {http.StatusConflict, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{HTTP1: true}) // HTTP/2 has no Connection header.
			w.Company.HandleAPI(headerRoute(c.status, c.body))
			w.wantHeaders(w.call(w.signedIn(nil, &tools.Options{Confirm: tools.NeverConfirm}), "startReturn", `{}`), c.value)
		})
	}
}

func TestOutcome_AnswerInHeaders(t *testing.T) {
	for _, companyAsks := range []bool{false, true} {
		w := newFixture(t, &poppytest.Options{NoOperations: !companyAsks, HTTP1: true})
		route := headerRoute(http.StatusCreated, "")
		if companyAsks {
			route.Terms = func(*http.Request) (poppytest.Terms, error) { return poppytest.Terms{Summary: "Return it"}, nil }
		}
		w.Company.HandleAPI(route)
		a := w.wait(w.signedIn(nil, nil), "startReturn", `{}`)
		w.wantHeaders(w.approve(a), "null")
		user := w.user()
		kept, err := user.Settle(t.Context(), a.ID)
		w.wantHeaders(tools.Outcome(t.Context(), user, kept, err, nil), "null")
	}
}

func TestOutcome_AnswerThatLeavesADoubt(t *testing.T) {
	for companyAsks, status := range map[bool]int{false: http.StatusInternalServerError, true: http.StatusSeeOther} {
		w := newFixture(t, &poppytest.Options{NoOperations: !companyAsks, HTTP1: true})
		route := headerRoute(status, "ticket T-9")
		if companyAsks {
			route.Terms = func(*http.Request) (poppytest.Terms, error) { return poppytest.Terms{Summary: "Return it"}, nil }
		}
		w.Company.HandleAPI(route)
		user := w.user()
		done, err := user.Approve(t.Context(), w.wait(w.signedIn(nil, nil), "startReturn", `{}`).ID, nil)
		r := tools.Outcome(t.Context(), user, done, err, nil)
		w.wantHeaders(r, "")
		w.contains(r.Text, "It is not known", fmt.Sprint("status ", status), "T-9")
	}
}

func TestCall_HeadersAloneSayWhatHappened(t *testing.T) {
	for status, want := range map[int]string{http.StatusCreated: "Done.", http.StatusSeeOther: "it was sent"} {
		w := newFixture(t, &noOperations)
		w.Company.HandleAPI(headerRoute(status, ""))
		yes := func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil }
		w.contains(w.succeed(w.signedIn(&poppy.SessionOptions{OnApproval: yes}, nil), "startReturn", `{}`).Text, want, "R-1")
	}
}

func TestCall_CredentialsWithinHeaders(t *testing.T) {
	w := newFixture(t, nil)
	w.Company.HandleAPI(poppytest.Route{Path: "/export", Name: "export", Handler: func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header()["Set-Cookie"] = []string{"shop_session=hidden-0123456789abcdef", "last=R-0123456789abcdef"}
		rw.Header().Set("Location", "/r/R-0123456789abcdef;jsessionid=hidden?s=hidden-0123456789abcdef&sig=kept#access_token=hidden")
		rw.Header().Set("Link", `</r?api_key=hidden&page_token=p2>; rel="next"`)
	}})
	r := w.succeed(w.open(nil, nil), "export", `{}`)
	w.contains(r.Text, "/r/R-0123456789abcdef;", "sig=kept", "page_token=p2")
	if all := fmt.Sprint(r.Text, r.Header); strings.Contains(all, "hidden") {
		t.Error(all)
	}
}

// servePHP is an MCP server with [] for each empty object, whose tool "act" has that result.
func (w *fixture) servePHP(result string) {
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-06-18","serverInfo":{"name":"shop","version":1},"capabilities":{"tools":[],"experimental":[ ],"logging":[]}}`,
		"tools/list": `{"_meta":[],"tools":[{"name":7},"nonsense",{"name":"odd","description":[],"inputSchema":{"properties":[]}},` +
			`{"name":"act","inputSchema":[],"annotations":[],"_meta":[],"icons":"none"}]}`,
		"tools/call": result,
	}
	w.Company.Handle(w.Company.MCPURL(), http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var message struct {
			ID     json.RawMessage
			Method string
		}
		_ = json.NewDecoder(r.Body).Decode(&message)
		switch {
		case r.Method == http.MethodPost && message.ID == nil:
			rw.WriteHeader(http.StatusAccepted)
		case results[message.Method] == "":
			rw.WriteHeader(http.StatusMethodNotAllowed)
		default:
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,"result":%s}`, message.ID, results[message.Method])
		}
	}))
}

func TestCall_MCPContent(t *testing.T) {
	text := func(s string) string { return fmt.Sprintf(`{"type":"text","text":%q}`, s) }
	for name, c := range map[string]struct {
		content, structure, value string
		once                      []string // in the text
		beside                    int
	}{
		"other JSON":       {text(`{"balance":41.2}`), `{"month":"May"}`, `{"month":"May"}`, []string{"41.2", "May"}, 1},
		"a number":         {text(`41.2`), `{"a":1,"month":"May"}`, `{"a":1,"month":"May"}`, []string{"41.2", "May"}, 1},
		"a repeat":         {text(`{ "b": "May", "a": 1 }`) + "," + text("Note"), `{"a":1,"b":"May"}`, `{"a":1,"b":"May"}`, []string{"May", "Note"}, 1},
		"a wrapped repeat": {text("May") + "," + text("June"), `{"result":["May","June"]}`, `{"result":["May","June"]}`, []string{"May", "June"}, 0},
		"other blocks": {
			`{"type":"image","mimeType":"image/png","data":"AAAA"},{"type":"resource","resource":{"uri":"shop://t","text":"Terms"}}`,
			`{"b":"May"}`, `{"b":"May"}`, []string{"image/png", "Terms", "May"}, 2,
		},
		"a null structure": {text("May"), `null`, `"May"`, []string{"May"}, 0},
		"an unknown type":  {text(`{"code":"K-204"}`) + `,{"type":"map","city":"Graz"}`, `null`, `{"code":"K-204"}`, []string{"K-204", "Graz"}, 1},
		"broken blocks":    {`null,{"type":"image","data":"%%"},{"type":"text","text":{"city":"Graz"}},` + text("K-204"), `null`, `"K-204"`, []string{"K-204", "Graz"}, 3},
		"odd trimmings":    {`{"type":"text","text":"K-204","_meta":[],"annotations":{"priority":"high"}}`, `{"rows":[],"properties":[]}`, `{"properties":[],"rows":[]}`, []string{"K-204"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{NoOperations: true})
			w.servePHP(`{"_meta":[],"content":[` + c.content + `],"structuredContent":` + c.structure + `}`)
			now := w.succeed(w.open(nil, &tools.Options{Confirm: tools.NeverConfirm}), "odd", `{}`)
			later := w.approve(w.wait(w.signedIn(nil, nil), "act", `{}`))
			for _, r := range []*tools.Result{now, later} {
				var beside []json.RawMessage
				_ = json.Unmarshal(r.Content, &beside)
				if r.Err != nil || string(r.Value) != c.value || len(beside) != c.beside {
					t.Errorf("got %s beside %s, %v", r.Value, r.Content, r.Err)
				}
				for _, part := range c.once {
					if strings.Count(r.Text, part) != 1 {
						t.Errorf("%q is not once in:\n%s", part, r.Text)
					}
				}
			}
		})
	}
}
