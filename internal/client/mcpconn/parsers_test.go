package mcpconn

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

func FuzzTermsComeOnlyFromAnUnambiguousRefusal(f *testing.F) {
	const terms = `"structuredContent":{"operation":{"operation_id":"o","revision":"r","terms":{},"expires_at":"2099-01-01T00:00:00Z"}}}`
	f.Add([]byte(`{"isError":true,` + terms))
	f.Add([]byte(`{"isError":false,"isError":true,` + terms))
	f.Add([]byte(`{"isError":true,"structuredContent":{"error":"approval_declined"}}`))
	f.Fuzz(func(t *testing.T, result []byte) {
		reply, _ := readReply(result, true)
		if reply.Operation != nil && (reply.Outcome != operations.NotPerformed || strictjson.Check(result) != nil) {
			t.Errorf("terms with the outcome %s", reply.Outcome)
		}
		if undeclared, err := readReply(result, false); err != nil || undeclared.Operation != nil || undeclared.Decline != nil {
			t.Errorf("without Operations: %+v, %v", undeclared, err)
		}
	})
}

func FuzzTheQuickWayFindsAToolCallAsDecodingDoes(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":12,"method":"tools/call","params":{}}`)
	f.Add(`{"jsonrpc":"2.0","id":1,"result":{"a":1,"method":"tools/call"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
		id, found := toolCallID(req)
		// The go-sdk writes each name once.
		message, err := jsonrpc.DecodeMessage([]byte(body))
		if !found || err != nil || strictjson.Check([]byte(body)) != nil {
			return
		}
		if call, ok := message.(*jsonrpc.Request); !ok || call.Method != toolsCall || call.ID != id {
			t.Errorf("%s was taken for the tool call %v", body, id)
		}
	})
}
