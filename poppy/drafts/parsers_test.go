package drafts

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/destination"
	"github.com/poppygo/poppy-go/session"
)

func FuzzTranslation(f *testing.F) {
	f.Add(`{"status":"queued","events":[{"type":"message","message":{"sender":"agent","operation":{"operation_id":"o","revision":1,"state":"proposed","summary":"s"}}},null]}`)
	f.Add(`{"id":"m","message":{"author":{},"extensions":{"operations":{"approval":7}}},"result":{"structuredContent":{"operation":{"operation_id":1}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range all {
			tr := translator{offer: &offer{draft: d, usesOperations: true}, company: &discovery.Company{}}
			request, err := tr.conversationRequest("/", []byte(text))
			if json.Valid([]byte(text)) && (!json.Valid(tr.page([]byte(text))) || !json.Valid(tr.toolResult([]byte(text))) || err == nil && !json.Valid(request)) {
				t.Errorf("%s made JSON into something else", d.number)
			}
		}
	})
}

func TestOldErrorsAreReadFromTheHeaderAndThenTheBody(t *testing.T) {
	s := &tokenSession{translator: translator{company: &discovery.Company{}}}
	for _, c := range []struct {
		status                     int
		header, body, want, detail string
	}{
		{403, `DPoP error="sign_in_required"`, `{"error":"other"}`, session.CodeInsufficientScope, ""},
		{403, ``, `{"error":"insufficient_scope","scope":"a b"}`, session.CodeInsufficientScope, "a b"},
		{401, `DPoP error_description="no error=x, here", error=invalid_token`, ``, session.CodeInvalidToken, ""},
		{400, ``, `{"error":"invalid_session"}`, session.CodeSessionEnded, ""},
		{403, `DPoP error="extension_required", extension="operations"`, ``, session.CodeExtensionRequired, "operations"},
		{403, ``, `{"error":"out_of_stock"}`, "", ""},
		{400, ``, `{"error":"invalid_token"}`, "", ""},
		{401, ``, `{"error":"invalid_token"}`, session.CodeInvalidToken, ""},
		{401, `Voucher error="invalid_session"`, ``, "", ""},
		{403, `DPoP error="insufficient_scope", scope="a\:b"`, ``, session.CodeInsufficientScope, "a:b"},
		{404, ``, `{"error":"invalid_token"}`, "", ""},
	} {
		resp := restate(&http.Response{Header: http.Header{"Www-Authenticate": {c.header}}}, c.status, []byte(c.body))
		got := s.Refusal(destination.Destination{}, resp)
		if _ = resp.Body.Close(); (got == nil) != (c.want == "") || got != nil && (got.Code != c.want || strings.Join(got.Scopes, " ")+got.Extension != c.detail) {
			t.Errorf("%+v gave %+v", c, got)
		}
	}
}
