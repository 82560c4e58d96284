package gateway_test

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var carol = poppytest.Account{Name: "carol", Email: "carol@mail.example", Password: "secret"}

// signedInToRead returns a Company without Operations, with writes whose scopes only a
// challenge names, and how often those have run.
func signedInToRead(t *testing.T) (*fixture, *atomic.Int32) {
	w := newFixture(t, &poppytest.Options{NoOperations: true, Accounts: []poppytest.Account{poppytest.Alice, carol}})
	var ran atomic.Int32
	w.Company.HandleAPI(poppytest.Route{Method: "POST", Path: "/gift", Name: "gift", Handler: func(rw http.ResponseWriter, r *http.Request) {
		if poppytest.RequireScopes(rw, r, "orders:write") {
			ran.Add(1)
		}
	}})
	declared := mcp.Meta{"securitySchemes": []any{map[string]any{"type": "oauth2", "scopes": []string{"orders:write"}}}}
	for _, tool := range []mcp.Tool{{Name: "wrap"}, {Name: "engrave", Meta: declared}} {
		w.Company.HandleMCP(poppytest.MCPTool{Tool: tool, Scopes: []string{"orders:write"}, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ran.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Done."}}}, nil
		}})
	}
	agenttest.SignIn(w, agenttest.Open(w, w.user(), w.Company, nil), "orders:read")
	return w, &ran
}

func TestStepUp_OneQuestionAboutTheWrite(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		for _, tc := range []struct {
			name, args  string
			signInFirst bool
		}{
			{"purchase", `{"body":{"sku":"tea-green"}}`, true}, {"mcp_purchase", `{"sku":"tea-green"}`, true}, {"engrave", "", true},
			{"gift", "", false}, {"wrap", "", false},
		} {
			w, ran := signedInToRead(t)
			h := w.connect(hostOptions{version: version, has: both, person: w.agreeable})
			h.succeeds(atShop(tc.name, tc.args))
			asked := h.asked(2)
			told := strings.Contains(asked[1].Message, "for the account that you sign in to")
			if (asked[0].URL != "") != tc.signInFirst || told == tc.signInFirst || int(ran.Load())+w.Company.TimesPerformed("purchase") != 1 {
				t.Errorf("%s ran %d times, after:\n%s\n%s", tc.name, ran.Load(), asked[0].Message, asked[1].Message)
			}
		}
	})
}

func TestStepUp_Conversation(t *testing.T) {
	t.Parallel()
	w, _ := signedInToRead(t)
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	text := h.succeeds(atShop("poppy_send_message", `{"text":"Please buy tea-green."}`))
	h.succeeds(atShop("poppy_read_conversation", `{`+regexp.MustCompile(`"conversation_id":"[^"]+"`).FindString(text)+`}`))
	h.asked(2)
	w.performed("purchase", 1)
}

func TestStepUp_AnotherAccountIsAskedAgain(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"gift", "wrap"} {
		w, ran := signedInToRead(t)
		h := w.connect(hostOptions{has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			switch {
			case q.URL != "":
				return &mcp.ElicitResult{Action: "accept"}, poppytest.Person{Company: w.Company, Account: carol.Name}.Consent(t.Context(), q.URL)
			case strings.Contains(q.Message, "signed in again"):
				return decline(q)
			}
			return yes(q)
		}})
		h.fails(atShop(name, ""), "the user said no")
		h.asked(3)
		if ran.Load() != 0 {
			t.Errorf("%s was done for another account", name)
		}
	}
}
