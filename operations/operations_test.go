package operations_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/operations"
)

const soundOperation = `{"operation_id":"cnl_1","revision":"r-2","terms":{"refund": 18.50,"n":12345678901234567890},"expires_at":"2026-12-01T10:30:00-07:00","later":1}`

func response(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: -1}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func through(f transportFunc) *operations.SendOptions {
	return &operations.SendOptions{HTTPClient: &http.Client{Transport: f}}
}

func TestParseKeepsTheTermsAsWritten(t *testing.T) {
	op, err := operations.Parse([]byte(soundOperation))
	if err != nil || string(op.Terms) != `{"refund": 18.50,"n":12345678901234567890}` || op.ExpiresAt.UTC().Hour() != 17 {
		t.Errorf("got %+v, %v", op, err)
	}
}

func TestParseNamesWhatIsMalformed(t *testing.T) {
	for _, c := range []struct{ old, replacement, cause string }{
		{soundOperation, "", "missing"},
		{soundOperation, "null", "operation_id"},
		{`"cnl_1"`, `"cnl 1\r\n"`, "operation_id"},
		{`"r-2"`, `""`, "revision"},
		{`"terms"`, `"other"`, "terms"},
		{`"terms":`, `"terms":null,"other":`, "terms"},
		{`"expires_at"`, `"other"`, "expires_at"},
		{`-07:00`, `+24:00`, "expires_at"},
		{`2026-12-01T`, `tomorrow `, "tomorrow"},
		{`"n":`, `"refund":`, "duplicate"},
		{`"n":`, `"r\u0065fund":`, "duplicate"},
	} {
		_, err := operations.Parse([]byte(strings.Replace(soundOperation, c.old, c.replacement, 1)))
		if !errors.Is(err, operations.ErrMalformed) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("with %s: %v", c.replacement, err)
		}
	}
}

func TestTermsUnderAnotherLetterCaseDoNotReplaceTheTerms(t *testing.T) {
	op, err := operations.Parse([]byte(strings.Replace(soundOperation, `"later":1`, `"Terms":{"refund":0}`, 1)))
	if err == nil && !bytes.Contains(op.Terms, []byte("18.50")) {
		t.Errorf("the terms are %s", op.Terms)
	}
}

func TestAnApprovalHasTheSameMembersInAHeaderAndInJSON(t *testing.T) {
	a := operations.Approval{OperationID: "o", Revision: "1", Approver: operations.ByUser, ApprovedAt: time.Unix(1796119500, 0), InputType: "tap", Reference: "led_7"}
	if header, err := a.HeaderValue(); header != `operation_id="o", revision="1", approver="user", approved_at=1796119500, input_type="tap", reference="led_7"` {
		t.Errorf("the header is %s, %v", header, err)
	}
	text, err := json.Marshal(a)
	if string(text) != `{"operation_id":"o","revision":"1","approver":"user","approved_at":1796119500,"input_type":"tap","reference":"led_7"}` {
		t.Errorf("the JSON is %s, %v", text, err)
	}
	var back operations.Approval
	if err := json.Unmarshal(text, &back); err != nil || back != a {
		t.Errorf("read back as %+v, %v", back, err)
	}
}

func TestAnUnsoundApprovalIsNeverSent(t *testing.T) {
	request := &operations.Request{Method: http.MethodPost, URL: "https://api.shop.example/buy"}
	for name, a := range map[string]operations.Approval{
		"no approver":           {OperationID: "o", Revision: "1"},
		"no revision":           {OperationID: "o", Approver: operations.ByUser},
		"an agent's input type": {OperationID: "o", Revision: "1", Approver: operations.ByAgent, InputType: "tap"},
		"a personal input type": {OperationID: "o", Revision: "1", Approver: operations.ByUser, InputType: "Alice's phone"},
		"a personal reference":  {OperationID: "o", Revision: "1", Approver: operations.ByUser, Reference: "alice@mail.example"},
	} {
		_, err := request.Send(t.Context(), &a, through(func(*http.Request) (*http.Response, error) { return response(http.StatusOK, ""), nil }))
		if _, jsonErr := json.Marshal(a); !errors.Is(err, operations.ErrNotPerformed) || jsonErr == nil {
			t.Errorf("%s: %v; as JSON: %v", name, err, jsonErr)
		}
	}
}

func TestReadReplyTellsTheOutcomeAndLeavesTheBody(t *testing.T) {
	terms := `{"error":"approval_required","detail":"x","operation":` + soundOperation + `}`
	for _, c := range []struct {
		status         int
		body           string
		outcome        operations.Outcome
		terms, decline bool
	}{
		{200, terms, operations.Performed, false, false},
		{303, "", operations.Unknown, false, false},
		{307, "", operations.NotPerformed, false, false},
		{403, terms, operations.NotPerformed, true, false},
		{403, "\ufeff" + terms, operations.NotPerformed, true, false},
		{403, `{"error":"approval_declined","operation_id":"o","revision":"1","alternative":7}`, operations.NotPerformed, false, true},
		{403, `{"error":"forbidden"}`, operations.NotPerformed, false, false},
		{409, terms, operations.NotPerformed, false, false},
		{503, "", operations.Unknown, false, false},
	} {
		resp := response(c.status, c.body)
		reply, err := operations.ReadReply(resp)
		body, _ := io.ReadAll(resp.Body)
		if err != nil || reply.Outcome != c.outcome || (reply.Operation != nil) != c.terms || (reply.Decline != nil) != c.decline || string(body) != c.body {
			t.Errorf("%d %s: %+v, %v", c.status, c.body, reply, err)
		}
	}
}

func TestAnAlternativeKeepsOnlyWhatAnAgentMayUse(t *testing.T) {
	decline, err := operations.ParseDecline([]byte(`{"operation_id":"o","revision":"1","alternative":{"references":[
		{"type":"web","url":"https://shop.example/close"}, {"type":"web","url":"javascript:pay()"}, {"type":"fax","url":"https://shop.example/"},
		{"type":"mcp","url":"https://shop.example/mcp","tool":"close"}, {"type":"openapi","url":"https://shop.example/mcp","operation_id":"close"}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	kept := decline.Alternative.Usable(&discovery.Company{APIs: []discovery.API{{Type: "mcp", URL: "https://shop.example/mcp"}}}).References
	if len(kept) != 2 || kept[0].URL != "https://shop.example/close" || kept[1].Tool != "close" {
		t.Errorf("kept %+v", kept)
	}
}

func TestAKeptRequestSurvivesStorageWithoutItsSecrets(t *testing.T) {
	const target, body = "https://api.shop.example/a%2Fb?z=private&a=+", "\x00\xffprivate"
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPatch, target, strings.NewReader(body))
	req.Header = http.Header{"authorization": {"Bearer secret"}, "Dpop": {"secret"}, "Poppy-Session": {"secret"}, "Idempotency-Key": {`"first"`}, "If-Match": {"7"}}
	kept, err := operations.Keep(req, 0)
	if left, _ := io.ReadAll(req.Body); err != nil || string(left) != body {
		t.Fatalf("the request is left with %q, %v", left, err)
	}
	stored, _ := json.Marshal(kept)
	if shown := fmt.Sprintf("%v %+v %#v", kept, kept, *kept); bytes.Contains(stored, []byte("secret")) || strings.Contains(shown, "private") {
		t.Errorf("stored as %s, and shown as %s", stored, shown)
	}

	var restored operations.Request
	if err := json.Unmarshal(stored, &restored); err != nil {
		t.Fatal(err)
	}
	var keys []string
	for _, revision := range []string{"1", "1", "2"} {
		_, err := restored.Send(t.Context(), &operations.Approval{OperationID: "o", Revision: revision, Approver: operations.ByAgent},
			through(func(r *http.Request) (*http.Response, error) {
				if sent, _ := io.ReadAll(r.Body); r.Method != http.MethodPatch || r.URL.String() != target || string(sent) != body || r.Header.Get("If-Match") != "7" {
					t.Errorf("sent %s %s %q %v", r.Method, r.URL, sent, r.Header)
				}
				keys = append(keys, r.Header.Get("Idempotency-Key"))
				return response(http.StatusOK, ""), nil
			}))
		if err != nil {
			t.Fatal(err)
		}
	}
	if keys[0] == `"first"` || !strings.HasPrefix(keys[0], `"`) || keys[1] != keys[0] || keys[2] == keys[0] {
		t.Errorf("the keys are %q", keys)
	}
}

func TestKeepRefusesABodyOverItsLimit(t *testing.T) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.shop.example/", strings.NewReader("12345"))
	if _, err := operations.Keep(req, 4); err == nil {
		t.Error("it was kept")
	}
}

func TestAnApprovalFollowsNoRedirect(t *testing.T) {
	var sends int
	request := &operations.Request{Method: http.MethodPost, URL: "https://api.shop.example/buy"}
	reply, err := request.Send(t.Context(), &operations.Approval{OperationID: "o", Revision: "1", Approver: operations.ByUser},
		through(func(*http.Request) (*http.Response, error) {
			sends++
			resp := response(http.StatusTemporaryRedirect, "")
			resp.Header.Set("Location", "https://elsewhere.example/")
			return resp, nil
		}))
	if err != nil || sends != 1 || reply.Outcome != operations.NotPerformed {
		t.Errorf("%d sends: %+v, %v", sends, reply, err)
	}
}

func TestAnOversizedAnswerStillMeansPerformed(t *testing.T) {
	opts := through(func(*http.Request) (*http.Response, error) { return response(http.StatusOK, "a long receipt"), nil })
	opts.MaxBytes = 4
	reply, err := (&operations.Request{Method: http.MethodPost, URL: "https://api.shop.example/buy"}).Send(t.Context(), nil, opts)
	if err != nil || reply.Outcome != operations.Performed || !reply.Response.Incomplete {
		t.Fatalf("got %+v, %v", reply, err)
	}
	if _, err := io.ReadAll(reply.Response.HTTP(nil).Body); err == nil {
		t.Error("part of a body passes for all of it")
	}
}

func TestAnAnswerThatNeverEndsStillMeansPerformed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := through(func(*http.Request) (*http.Response, error) {
			resp := response(http.StatusOK, "")
			resp.Body, _ = io.Pipe()
			return resp, nil
		})
		start := time.Now()
		reply, err := (&operations.Request{Method: http.MethodPost, URL: "https://api.shop.example/buy"}).Send(t.Context(), nil, opts)
		if err != nil || reply.Outcome != operations.Performed || !reply.Response.Incomplete || time.Since(start) != 2*time.Minute {
			t.Errorf("got %+v, %v after %v", reply, err, time.Since(start))
		}
	})
}

func TestAFailedSendDoesNotQuoteItsQuery(t *testing.T) {
	opts := through(func(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF })
	for _, target := range []string{"https://api.shop.example/buy", "https://api.shop.example/%zz"} {
		_, err := (&operations.Request{Method: http.MethodPost, URL: target + "?card=4242"}).Send(t.Context(), nil, opts)
		if err == nil || !strings.Contains(err.Error(), target) || strings.Contains(err.Error(), "4242") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(`{"error":"approval_required","operation":` + soundOperation + `}`)
	f.Add(`{"error":"approval_declined","reason":"no","alternative":{"references":[{"type":"web"},7]}}`)
	f.Fuzz(func(t *testing.T, body string) {
		reply, err := operations.ReadReply(response(http.StatusForbidden, body))
		if reply.Outcome != operations.NotPerformed || err != nil && !errors.Is(err, operations.ErrMalformed) {
			t.Fatalf("got %+v, %v", reply, err)
		}
		if op := reply.Operation; op != nil {
			if _, err := (operations.Approval{OperationID: op.ID, Revision: op.Revision, Approver: operations.ByUser}).HeaderValue(); err != nil || !json.Valid(op.Terms) {
				t.Fatalf("%+v cannot be approved: %v", op, err)
			}
		}
	})
}
