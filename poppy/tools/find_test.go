package tools_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func TestOnlyAnMCPToolsCallConnectsToMCPServers(t *testing.T) {
	w := newFixture(t, nil)
	w.route(poppytest.Route{Path: "/twin", Name: "a.twin"}, "operation")
	w.mcpTool(mcp.Tool{Name: "a.twin"}, "tool")
	set := w.open(nil, nil)
	for _, name := range []string{"searchProducts", "a.twin", "a_twin", "poppy_read_tasks"} {
		w.succeed(set, name, "")
	}
	w.succeed(set, "poppy_describe_tool", `{"name":"searchProducts"}`)
	if sent := w.Company.RequestsTo(http.MethodPost, "/mcp"); len(sent) != 0 {
		t.Errorf("the MCP server got %d requests", len(sent))
	}

	// The names mean the same once the server has been asked.
	w.succeed(set, "mcp_searchProducts", "")
	for _, name := range []string{"a.twin", "a_twin"} {
		w.contains(string(w.succeed(set, name, "").Value), "operation")
	}
}

func TestAMistypedNameGetsTheOneThatWasMeant(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	for typed, meant := range map[string]string{"getOrdr": "getOrder", "chekcstock": "checkStock", "poppy_read_tsaks": "poppy_read_tasks"} {
		r := w.call(set, typed, "")
		w.contains(r.Text, "did you mean", "\n"+meant+"\n")
		w.contains(r.Err.Error(), "did you mean "+meant+"?")
	}
}

func TestANameIsUndeterminedWhileAChannelIsDown(t *testing.T) {
	for path, name := range map[string]string{"/mcp": "checkStock", "/v1/openapi.json": "onlyInTheAPI", "/unused": "absent"} {
		w := newFixture(t, nil)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Times: poppytest.Always, Handler: http.NotFoundHandler()})
		err := w.call(w.open(nil, nil), name, "").Err
		if !errors.Is(err, tools.ErrNoTool) || errors.Is(err, discovery.ErrUndetermined) == (name == "absent") {
			t.Errorf("without %s: %v", path, err)
		}
	}
}

func TestAServerThatHangsIsWaitedForBrieflyAndSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true})
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "/mcp", Times: poppytest.Always, Duration: time.Hour})
		set := w.open(nil, nil)
		for _, most := range []time.Duration{10 * time.Second, 0, 10 * time.Second} {
			began := time.Now()
			w.contains(w.call(set, "absent", "").Err.Error(), "did not answer within 10s")
			if waited := time.Since(began); waited > most || waited == 0 && most > 0 {
				t.Errorf("waited %v, want up to %v", waited, most)
			}
			time.Sleep(100 * time.Second)
		}
	})
}
