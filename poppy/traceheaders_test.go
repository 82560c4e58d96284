package poppy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestTraceHeaders_ReachNoCompany(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
	for _, url := range []string{co.APIURL("/products"), co.WebsiteURL("/cart"), co.WebsiteURL("/.well-known/poppy.json")} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Header = http.Header{"Accept-Language": {"nl"}}
		for _, name := range []string{"traceparent", "Tracestate", "Baggage", "b3", "X-B3-Traceid", "X-Amzn-Trace-Id"} {
			req.Header[name] = []string{traceID}
		}
		resp, err := s.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		all := co.Requests()
		got := all[len(all)-1].Header
		if strings.Contains(fmt.Sprint(got), traceID) || got.Get("Accept-Language") != "nl" {
			t.Errorf("%s got %v", url, got)
		}
	}
}
