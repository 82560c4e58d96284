package mcpclient_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestElicitationHandler_FailureStaysHere(t *testing.T) {
	const detail = "role/payments-prod"
	for _, fail := range []func() error{func() error { return errors.New(detail) }, func() error { panic(detail) }} {
		atEachServer(t, func(w *fixture) {
			c := w.connect(&mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return nil, fail()
			}})
			_, _ = w.try(c, "askGiftNote", nil)
			for _, request := range w.Company.Requests() {
				if strings.Contains(string(request.Body), detail) {
					w.Errorf("the server was sent %s", request.Body)
				}
			}
			w.call(c, "getCart", nil)
		})
	}
}

func TestElicitationHandler_ClosesItsClient(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		var c *mcpclient.Client
		closed := make(chan error, 1)
		c = w.connect(&mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			closed <- c.Close()
			return &mcp.ElicitResult{Action: "decline"}, nil
		}})
		_, _ = w.try(c, "askGiftNote", nil)
		if err := <-closed; err != nil {
			w.Error(err)
		}
	})
}
