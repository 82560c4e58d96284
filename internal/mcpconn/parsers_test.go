package mcpconn

import (
	"testing"

	"github.com/poppygo/poppy-go/internal/strictjson"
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
