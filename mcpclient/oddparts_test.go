package mcpclient_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func streamedResult(text string) func(http.ResponseWriter, string) {
	return func(rw http.ResponseWriter, id string) {
		rw.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(rw, "data: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\n\n", id, text)
	}
}

func TestClient_OddPartCostsOnlyItself(t *testing.T) {
	for _, answer := range []func(string) func(http.ResponseWriter, string){result, streamedResult} {
		withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
			ctx, c := w.Context(), w.connect(nil)

			w.answerNext(1, answer(`{"content":[{"type":"map"},{"type":"text","text":"{\"seats\":2}"}]}`))
			if got, err := mcpclient.Call[struct{ Seats int }](ctx, c, "book", nil); err != nil || got.Seats != 2 {
				t.Errorf("a tool: %+v, %v", got, err)
			}
			w.answerNext(1, answer(`{"content":[{"type":"map"}],"isError":"yes"}`))
			if _, err := w.try(c, "book", nil); err == nil {
				t.Error("a result that may be a failure was read as a success")
			}

			w.answerNext(1, answer(`{"_meta":[],"messages":[{"role":"user","content":{"type":"map"}},{"role":"assistant","content":[{"type":"text","text":"Hi"}]}]}`))
			prompt, err := c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet"})
			w.Must(err)
			odd, text := prompt.Messages[0].Content.(*mcp.EmbeddedResource), prompt.Messages[1].Content.(*mcp.TextContent)
			if odd.Resource.Text != `{"type":"map"}` || text.Text != "Hi" || prompt.Messages[1].Role != "assistant" {
				t.Errorf("a prompt: %+v, %+v", odd.Resource, text)
			}

			w.answerNext(1, answer(`{"contents":[{"uri":"a:1","blob":"%%"},{"uri":"a:2","text":"Terms","_meta":[]}]}`))
			read, err := c.ReadResource(ctx, &mcp.ReadResourceParams{URI: "a:1"})
			w.Must(err)
			if read.Contents[0].URI != "poppy:unreadable" || read.Contents[1].Text != "Terms" {
				t.Errorf("a resource: %+v, %+v", read.Contents[0], read.Contents[1])
			}

			w.answerNext(1, answer(`{"resources":[{"uri":1},{"uri":"a:2","name":"b","size":"big","annotations":[]}]}`))
			if listed := agenttest.All(t, c.Resources(ctx, nil)); len(listed) != 1 || listed[0].URI != "a:2" {
				t.Errorf("the resources: %+v", listed)
			}
			w.answerNext(1, answer(`[]`))
			if listed := agenttest.All(t, c.Prompts(ctx, nil)); len(listed) != 0 {
				t.Errorf("the prompts: %+v", listed)
			}

			w.answerNext(1, answer(`{"tools":[{"name":"a","inputSchema":{"properties":{"default":[],"b":{"properties":[],"default":{"properties":[]}}},"required":[]}}]}`))
			got := fmt.Sprint(agenttest.All(t, c.Tools(ctx, nil))[0].InputSchema)
			if got != "map[properties:map[b:map[default:map[properties:[]] properties:map[]] default:map[]] required:[]]" {
				t.Errorf("a schema: %s", got)
			}
		})
	}
}
