package mcpclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestAnApprovalWorksAtAServerMadeOfTheSDKAlone(t *testing.T) {
	type order struct {
		Item string `json:"item"`
	}
	for _, opts := range []mcp.StreamableHTTPOptions{{}, {JSONResponse: true}, {Stateless: true}, {Stateless: true, JSONResponse: true}} {
		for _, path := range []string{"", "/mcp/", "/mcp?shop=7"} {
			synctest.Test(t, func(t *testing.T) {
				w := newFixture(t, &poppytest.Options{InMemory: true, EditDocument: func(document map[string]any) {
					document["apis"] = []any{args{"type": "mcp", "url": "https://tools.shop.example" + path, "description": "Orders"}}
				}})
				opts.DisableLocalhostProtection = true // The test Network serves a public name from a local address.
				var performed int
				server := mcp.NewServer(&mcp.Implementation{Name: "bare", Version: "1"}, nil)
				mcp.AddTool(server, &mcp.Tool{Name: "buy"}, func(_ context.Context, req *mcp.CallToolRequest, in order) (*mcp.CallToolResult, any, error) {
					if req.Params.Meta[operations.MetaKey] == nil {
						terms := args{"operation_id": "o", "revision": "r", "summary": nil, "terms": in, "expires_at": "2100-01-01T00:00:00+01:00"}
						return &mcp.CallToolResult{IsError: true, StructuredContent: args{"operation": terms}}, nil, nil
					}
					performed++
					return nil, in, nil
				})
				w.Company.Handle("tools.shop.example/", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &opts))
				w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil }})

				got, err := mcpclient.Call[order](w.Context(), w.connect(nil), "buy", order{"tea"})
				if err != nil || got.Item != "tea" || performed != 1 {
					t.Errorf("at %q with %+v: performed %d times: %+v, %v", path, opts, performed, got, err)
				}
			})
		}
	}
}

func TestTermsAreFoundInAnyLayoutOfJSON(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		w.answerNext(1, func(rw http.ResponseWriter, id string) {
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(rw, "\r\n"+`{ "error" : null , "result" :
				{ "structuredContent" : { "operation" :
					{ "expires_at" : "2100-01-01T00:00:00Z" , "terms" : { } , "revision" : "r" , "operation_id" : "o" , "new" : 1 } } ,
				"_meta" : null , "content" : [ ] , "isError" : true } , "id" : %s , "jsonrpc" : "2.0" }`+"\r\n", id)
		})
		if _, err := w.try(c, "getCart", nil); err == nil || len(agenttest.All(w.T, w.user.Approvals(w.Context()))) != 1 {
			w.Errorf("got %v", err)
		}
	})
}

func TestAnErrorThatRepeatsTheTokenIsQuotedWithoutIt(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.signIn()
		c := w.connect(nil)
		for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
			_, token, _ := strings.Cut(w.sent(http.MethodPost)[0].Header.Get("Authorization"), " ")
			escaped := fmt.Sprintf(`\u%04x%s`, token[0], token[1:])
			w.answerNext(1, plain(status, "application/json", `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"odd `+token+`","data":["`+escaped+`"]}}`))
			_, err := w.try(c, "getCart", nil)
			refusal, ok := errors.AsType[*jsonrpc.Error](err)
			if !ok || !strings.Contains(err.Error(), "odd") || strings.Contains(err.Error(), token) || string(refusal.Data) != `["[redacted]"]` {
				w.Errorf("with status %d: %v", status, err)
			}
			if failed, ok := errors.AsType[*poppy.StatusError](err); ok && strings.Contains(string(failed.Body), token[1:]) {
				w.Errorf("the error has the body %s", failed.Body)
			}
		}

		_, token, _ := strings.Cut(w.sent(http.MethodPost)[0].Header.Get("Authorization"), " ")
		w.answerNext(1, plain(http.StatusOK, "application/json", `{"jsonrpc":"2.0","id":$ID,"result":{"isError":true,"content":[{"type":"text","text":"odd `+token+`"}]}}`))
		if _, err := mcpclient.Call[any](context.Background(), c, "getCart", nil); err == nil || !strings.Contains(err.Error(), "odd [redacted]") {
			w.Errorf("the tool's own failure: %v", err)
		}
	})
}
