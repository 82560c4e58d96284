package drafts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
	"github.com/dunglas/httpsfv"
)

func translators() (translators []translator) {
	for _, d := range all {
		translators = append(translators, translator{offer: &offer{draft: d, usesOperations: true}, company: &discovery.Company{}})
	}
	return translators
}

func FuzzTranslation(f *testing.F) {
	f.Add(`{"status":"queued","events":[{"type":"message","message":{"sender":"agent","operation":{"operation_id":"o","revision":1,"state":"proposed","summary":"s"}}},null]}`)
	f.Add(`{"id":"m","message":{"author":{},"extensions":{"operations":{"approval":7}}},"result":{"structuredContent":{"operation":{"operation_id":1}}}}`)
	f.Add(`{"skills":[{"url":"../a"},7,{"url":":"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(text)
		for _, tr := range translators() {
			made := [][]byte{tr.page(data), tr.toolResult(data), encode(resolveSkills(parse(data), "https://shop.example/a/b"))}
			if request, err := tr.conversationRequest("/", data); err == nil {
				made = append(made, request)
			}
			if json.Valid(data) && slices.ContainsFunc(made, func(out []byte) bool { return !json.Valid(out) }) {
				t.Errorf("%s made JSON into one of %q", tr.number, made)
			}
		}
	})
}

func FuzzAProposalIsNoSuccessAndKeepsItsTerms(f *testing.F) {
	const rest = `"operation_id":"o","state":"proposed","summary":"Pay.","expires_at":"2100-01-01T00:00:00Z"}`
	f.Add(`{"revision":1,"terms":{"total": 12345678901234567890.10,"to":"<a>"},` + rest)
	f.Add(`{"revision":"r","user_approval_required":false,"terms":null,` + rest)
	f.Add(`{"revision":2,"terms":{"total":1,"total":9},` + rest)
	f.Add("{\"revision\":1,\"terms\":{\"to\":\"Caf\xe9\"}," + rest)
	f.Fuzz(func(t *testing.T, text string) {
		var sent object
		if json.Unmarshal([]byte(text), &sent) != nil || sent["operation_id"] == nil || sent.text("state") != stateProposed {
			return
		}
		for _, tr := range translators() {
			resent := tr.operations == resentOperations
			result := parse(tr.toolResult(fmt.Appendf(nil, `{"result":{"isError":%v,"structuredContent":{"operation":%s}}}`, resent, text))).object("result")
			if string(result["isError"]) != "true" {
				t.Fatalf("in %s it passes for success", tr.number)
			}
			op, err := operations.Parse(result.object("structuredContent")["operation"])
			if err != nil {
				continue
			}
			inProse := sent.object("terms") == nil
			if strictjson.Check([]byte(text)) != nil || op.Summary != sent.text("summary") || !inProse && !bytes.Equal(encode(op.Terms), encode(sent["terms"])) {
				t.Errorf("in %s the User is shown %+v", tr.number, op)
			}
			if (resent || inProse || string(sent["user_approval_required"]) == "true") && !op.UserApprovalRequired {
				t.Errorf("in %s a standing permission can approve it", tr.number)
			}
		}
	})
}

func FuzzAnApprovalHeaderKeepsItsTwoStrings(f *testing.F) {
	f.Add(`operation_id="op_1", revision="r-2", approver="user", input_type="tap"`)
	f.Add(`operation_id="op_1", revision="r-2", approver="agent"`)
	f.Add(`operation_id="a\", revision=\"b", revision=(1 2)`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, tr := range translators() {
			req, err := tr.withApprovalHeader(&http.Request{Header: http.Header{"poppy-approval": {value}}})
			if err != nil {
				continue
			}
			given, _ := httpsfv.UnmarshalDictionary([]string{value})
			text := func(name string) any {
				member, _ := given.Get(name)
				item, _ := member.(httpsfv.Item)
				return item.Value
			}
			want := fmt.Sprintf(`operation_id="%s", revision="%s"`, text("operation_id"), text("revision"))
			if tr.operations != resentOperations || text("approver") == "agent" || len(req.Header) != 1 || req.Header.Get(operations.Header) != want {
				t.Errorf("%s sends %q", tr.number, req.Header)
			}
		}
	})
}

func FuzzTheIssuersAnswers(f *testing.F) {
	f.Add(`{"access_token":"st_1","token_type":"DPoP","expires_in":"1e400","session_id":"s_1","signed_in":false}`, "s_1")
	f.Add(`{"access_token":"a\r\nb","token_type":"bearer","expires_in":"NaN","session_id":"s_2"}`, "")
	f.Add(`{"status":"code_required","sign_in_id":"../x","code":{"sent_to":7},"expires_at":"2100-01-01T00:00:00Z"}`, "../x?y#z")
	f.Fuzz(func(t *testing.T, text, id string) {
		const endpoint = "https://id.shop.example/login"
		s := &tokenSession{translator: translator{company: &discovery.Company{}, limits: poppy.Limits{DocumentBytes: 1 << 20}}}
		named, got, err := s.readToken(parse([]byte(text)), id)
		if life := time.Until(got.RenewAt); err == nil && (named == "" || id != "" && named != id || life < -time.Minute || life > 24*time.Hour || strings.ContainsAny(got.Value, "\r\n")) {
			t.Errorf("Session %q has %+v", named, got)
		}
		resp, err := s.mediatedAnswer(restate(&http.Response{Header: http.Header{}}, http.StatusOK, []byte(text)))
		if err == nil {
			defer resp.Body.Close()
			if status := parse([]byte(text)).text("status"); slices.Contains([]string{"code_required", "failed", "expired"}, status) && bounded.PeekCode(resp) == "" {
				t.Errorf("the status %s is no error", status)
			}
		}
		target, _, err := (&issuer{offer: &offer{mediatedEndpoint: endpoint}}).mediatedStep(url.Values{"sign_in_id": {id}})
		if err == nil && target != endpoint+"/"+url.PathEscape(id) {
			t.Errorf("the code goes to %s", target)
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
		_ = resp.Body.Close()
		if (got == nil) != (c.want == "") || got != nil && (got.Code != c.want || strings.Join(got.Scopes, " ")+got.Extension != c.detail) {
			t.Errorf("%+v gave %+v", c, got)
		}
	}
}
