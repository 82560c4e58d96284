package web_test

import (
	"context"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
)

type panickingBrowser struct{ web.Browser }

func (panickingBrowser) Navigate(context.Context, *operations.Request) (*web.Document, error) {
	panic("out of order")
}

func TestBrowser_Panic(t *testing.T) {
	co := poppytest.Start(t, nil)
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
	_, err := web.Browse(t.Context(), s, &web.BrowseOptions{Browser: panickingBrowser{web.NewHTTPBrowser()}})
	if err == nil || !strings.Contains(err.Error(), "Browser.Navigate panicked: out of order") {
		t.Errorf("got %v", err)
	}
}
