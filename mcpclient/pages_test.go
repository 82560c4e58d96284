package mcpclient_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestOnlyAnHTTPSPageIsPutToTheUser(t *testing.T) {
	for page, want := range map[string]bool{
		"https://shop.example/pay": true, "http://shop.example/pay": false, "javascript:pay()": false, "https://shop.example@other.example/": false,
	} {
		withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
			var asked bool
			c := w.connect(&mcpclient.Options{URLElicitation: true, ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				asked = true
				return &mcp.ElicitResult{Action: "decline"}, nil
			}})
			w.answerNext(1, result(`{"resultType":"input_required","inputRequests":{"note":{"method":"elicitation/create","params":{"mode":"url","message":"Pay","url":"`+page+`"}}}}`))
			w.call(c, "askGiftNote", nil)
			if asked != want {
				w.Errorf("%s was put to the User: %v", page, asked)
			}
		})
	}
}
