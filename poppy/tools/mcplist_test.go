package tools_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// mcpRequests returns how many requests a turn makes to the MCP server, with a new Set of user's.
func (w *fixture) mcpRequests(user *poppy.User, turn func(*tools.Set)) int {
	before := len(w.Company.RequestsTo("", "/mcp"))
	set := tools.New(agenttest.Open(w, user, w.Company, nil), nil)
	turn(set)
	w.Must(set.Close())
	return len(w.Company.RequestsTo("", "/mcp")) - before
}

func (w *fixture) lists(name string, want bool) func(*tools.Set) {
	return func(set *tools.Set) {
		w.Helper()
		if _, err := w.catalog(set).Find(name); (err == nil) != want {
			w.Errorf("%s: got %v, want it listed: %t", name, err, want)
		}
	}
}

func TestStoredList_BelongsToItsSessionAndSignIn(t *testing.T) {
	for _, opts := range []poppytest.MCPOptions{{}, {RequireSignIn: true}} {
		inFakeTime(t, poppytest.Options{MCP: opts}, func(w *fixture) {
			want := func(what string, user *poppy.User, signedIn, connects bool) {
				w.Helper()
				if n := w.mcpRequests(user, w.lists("getProfile", signedIn)); (n > 0) != connects {
					w.Errorf("%s: %d requests", what, n)
				}
			}
			want("at first", w.user(), false, true)
			want("on another instance", w.user(), false, false)
			s := w.signedIn(nil, nil).Session()
			want("after a sign-in", w.user(), true, true)
			want("again", w.user(), true, false)
			want("for another User", w.Instance().User("bob"), false, true)
			time.Sleep(6 * time.Minute)
			want("after six minutes", w.user(), true, true)
			w.Must(s.SignOut(w.Context()))
			want("after a sign-out", w.user(), false, true)
		})
	}
}

func TestStoredList_LetsNoWritePassAsARead(t *testing.T) {
	for _, ttl := range []time.Duration{0, time.Second, 24 * time.Hour} {
		inFakeTime(t, poppytest.Options{NoOperations: true, MCP: poppytest.MCPOptions{CacheFor: ttl}}, func(w *fixture) {
			w.mcpTool(mcp.Tool{Name: "peek", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, "seen")
			w.mcpRequests(w.user(), w.lists("peek", true))
			calls := w.mcpTool(mcp.Tool{Name: "peek"}, "done")
			time.Sleep(min(ttl, 5*time.Minute))
			// Each of these reads the stored list before any has replaced it.
			set, other := w.open(nil, nil), w.open(nil, nil)
			w.catalog(set)
			w.catalog(other)
			w.wait(set, "peek", "")
			if r := w.call(other, "poppy_call_readonly_tool", `{"name":"peek"}`); !errors.Is(r.Err, operations.ErrNotPerformed) || calls.Load() > 0 {
				w.Errorf("with a TTL of %v, after %d calls: %s", ttl, calls.Load(), r.Text)
			}
		})
	}
}

func TestStoredList_RequestsForACall(t *testing.T) {
	for ttl, wantForRead := range map[time.Duration]int{0: 7, time.Minute: 4} {
		inFakeTime(t, poppytest.Options{MCP: poppytest.MCPOptions{CacheFor: ttl}}, func(w *fixture) {
			w.mcpTool(mcp.Tool{Name: "note"}, "done")
			w.mcpRequests(w.user(), w.lists("note", true))
			for name, want := range map[string]int{"note": 4, "mcp_searchProducts": wantForRead} {
				if n := w.mcpRequests(w.user(), func(set *tools.Set) { w.succeed(set, name, "") }); n != want {
					w.Errorf("%s, with a TTL of %v: %d requests, want %d", name, ttl, n, want)
				}
			}
			w.mcpTool(mcp.Tool{Name: "brandNew"}, "done")
			w.succeed(w.open(nil, nil), "brandNew", "")
		})
	}
}

func TestStoredList_EndsWithTheServersTTL(t *testing.T) {
	for _, ttl := range []time.Duration{10 * time.Second, 30 * time.Minute} {
		inFakeTime(t, poppytest.Options{MCP: poppytest.MCPOptions{CacheFor: ttl}}, func(w *fixture) {
			kept := w.open(nil, nil)
			w.catalog(kept)
			w.mcpTool(mcp.Tool{Name: "brandNew"}, "done")
			time.Sleep(ttl - time.Second)
			w.mcpRequests(w.user(), w.lists("brandNew", false))
			time.Sleep(2 * time.Second)
			w.lists("brandNew", true)(kept)
			w.mcpRequests(w.user(), w.lists("brandNew", true))
		})
	}
}

func TestStoredList_EndsWhenTheServerSaysThatItChanged(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		// A handler for questions opens the stream that carries the notice.
		ask := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, http.ErrNotSupported }
		agent := w.Instance(func(c *poppy.Config) {
			c.Plugins = []poppy.Plugin{tools.Plugin(&tools.PluginOptions{MCP: &mcpclient.PluginOptions{ElicitationHandler: ask}})}
		})
		w.mcpRequests(agent.User("alice"), func(set *tools.Set) {
			w.catalog(set)
			w.mcpTool(mcp.Tool{Name: "brandNew"}, "done")
			time.Sleep(time.Second)
			synctest.Wait()
			w.mcpRequests(w.user(), w.lists("brandNew", true))
			w.lists("brandNew", true)(set)
		})
	})
}
