package tools_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// always gives that answer on another instance.
func (w *fixture) always(a *poppy.Approval) {
	w.Helper()
	_, err := w.user().Approve(w.Context(), a.ID, &poppy.ApproveOptions{Always: true})
	w.Must(err)
}

func (w *fixture) permissions() []*poppy.Permission {
	return agenttest.All(w, w.user().Permissions(w.Context()))
}

// eachWrite runs a test with a write of each channel, whose arguments differ by n.
func eachWrite(t *testing.T, test func(w *fixture, tool string, args func(n int) string, runs func() int32)) {
	for _, tool := range []string{"apiNote", "mcpNote"} {
		t.Run(tool, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{NoOperations: true})
			api := w.route(poppytest.Route{Method: "POST", Path: "/notes", Name: "apiNote", OpenAPI: anyJSONBody}, "{}")
			server := w.mcpTool(mcp.Tool{Name: "mcpNote"}, "noted")
			test(w, tool, func(n int) string { return fmt.Sprintf(`{"body":{"n":%d}}`, n) }, func() int32 { return api.Load() + server.Load() })
		})
	}
}

func TestAlways_UntilRevoked(t *testing.T) {
	eachWrite(t, func(w *fixture, tool string, args func(int) string, runs func() int32) {
		first := w.wait(w.open(nil, nil), tool, args(1))
		second := w.wait(w.open(nil, nil), tool, args(2))
		w.always(first)
		w.always(second)
		set := w.open(nil, nil)
		w.succeed(set, tool, args(3))
		w.wait(set, "addToCart", `{"body":{"sku":"kettle-steel","quantity":1}}`)
		bob := tools.New(agenttest.Open(w, w.Instance().User("bob"), w.Company, nil), nil)
		defer func() { _ = bob.Close() }()
		w.wait(bob, tool, args(4))

		listed := w.permissions()
		if len(listed) != 1 || !listed[0].Always || listed[0].Action != first.Always || listed[0].Company != "shop.example" || listed[0].Count != 1 || runs() != 3 {
			w.Fatalf("%d runs, and the permissions %+v", runs(), listed)
		}
		var export strings.Builder
		w.Must(w.user().Export(w.Context(), &export))
		if n := strings.Count(export.String(), listed[0].ID); n != 2 {
			w.Errorf("the export names it %d times, want once as listed and once as used", n)
		}

		w.Must(w.user().RevokePermission(w.Context(), listed[0].ID))
		w.always(first) // It has ended, so the answer gives nothing.
		w.always(w.wait(set, tool, args(5)))
		w.Must(w.user().Forget(w.Context(), nil))
		w.wait(w.open(nil, nil), tool, args(6))
	})
}

func TestAlways_ByCallback(t *testing.T) {
	eachWrite(t, func(w *fixture, tool string, args func(int) string, runs func() int32) {
		var asked []*poppy.Approval
		set := w.open(answering(poppy.Always("tap"), &asked), nil)
		for n := range 3 {
			w.succeed(set, tool, args(n))
		}
		if len(asked) != 1 || runs() != 3 {
			w.Errorf("%d questions for %d runs", len(asked), runs())
		}
	})
}

func TestAlways_NotARepeatOrAfterADoubt(t *testing.T) {
	eachWrite(t, func(w *fixture, tool string, args func(int) string, runs func() int32) {
		set := w.open(nil, nil)
		w.always(w.wait(set, tool, args(1)))
		repeat := w.wait(set, tool, args(1))
		if !repeat.Repeat || repeat.Always != "" {
			w.Errorf("the repeat is %+v", repeat)
		}

		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: "POST"})
		lost := as[*poppy.OutcomeUnknownError](w, w.call(set, tool, args(2)).Err)
		is[*poppy.OutcomeUnknownError](w, w.call(set, tool, args(2)).Err)
		w.wait(set, tool, args(3))
		w.Must(w.user().Resolve(w.Context(), lost.Approval.ID, operations.Performed))
		w.succeed(set, tool, args(4))
		if runs() != 3 {
			w.Errorf("%d runs", runs())
		}
	})
}

func TestAlways_SessionClient(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	runs := w.route(poppytest.Route{Method: "POST", Path: "/notes", Name: "note", OpenAPI: anyJSONBody}, "{}")
	s := w.signedIn(nil, nil).Session()
	post := func(body string) error {
		_, _, err := agenttest.Do(t.Context(), s, "POST", w.Company.APIURL("/notes"), body)
		return err
	}
	w.always(as[*poppy.ApprovalRequiredError](t, post(`{"n":1}`)).Approval)
	var together sync.WaitGroup
	for range 4 {
		together.Go(func() { _ = post(`{"n":2}`) })
	}
	together.Wait()
	if runs.Load() != 2 {
		t.Errorf("%d runs, want one more for four identical calls", runs.Load())
	}
	is[*poppy.ApprovalRequiredError](t, post(`{"n":3,"card_number":"4"}`))
}

func TestAlways_NotOffered(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	runs := w.mcpTool(mcp.Tool{Name: "transform", InputSchema: map[string]any{"type": "object", "properties": map[string]any{"script": map[string]any{}}}}, "")
	w.mcpTool(mcp.Tool{Name: "payInvoice"}, "")
	set := w.open(nil, nil)
	terms := newFixture(t, nil)
	for _, c := range []struct {
		*fixture
		approval *poppy.Approval
	}{
		{w, w.wait(set, "transform", `{}`)},
		{w, w.wait(set, "payInvoice", `{}`)},
		{w, w.wait(set, "poppy_send_message", `{"text":"hello"}`)},
		{terms, terms.wait(terms.open(nil, nil), "subscribe", `{"body":{"email":"a@mail.example"}}`)},
	} {
		_, err := c.user().Approve(t.Context(), c.approval.ID, &poppy.ApproveOptions{Always: true})
		unsent := as[*poppy.NotPerformedError](t, err)
		if c.approval.Always != "" || unsent.Approval.Outcome != operations.Pending || len(c.permissions()) != 0 || runs.Load() != 0 {
			t.Errorf("%s: %v", c.approval.Action, err)
		}
		w.contains(err.Error(), `"always" is no answer`)
	}
}

func TestAlways_PolicyStillRuns(t *testing.T) {
	eachWrite(t, func(w *fixture, tool string, args func(int) string, _ func() int32) {
		set := w.open(nil, &tools.Options{Confirm: func(_ context.Context, a *tools.Action) (bool, error) {
			if string(a.Arguments) == args(3) {
				return false, errors.ErrUnsupported
			}
			a.AskEachTime = string(a.Arguments) == args(2)
			return true, nil
		}})
		w.always(w.wait(set, tool, args(1)))
		if a := w.wait(set, tool, args(2)); a.Always != "" || !errors.Is(w.call(set, tool, args(3)).Err, errors.ErrUnsupported) {
			w.Error("the permission outweighs the policy")
		}
	})
}

func TestAlways_NotAnUnpickedUpload(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	binary := map[string]any{"requestBody": map[string]any{"content": map[string]any{"application/octet-stream": map[string]any{}}}}
	w.route(poppytest.Route{Method: "POST", Path: "/photos", Name: "upload", OpenAPI: binary}, "{}")
	set := w.open(nil, &tools.Options{Files: []tools.File{
		{Name: "a", Data: []byte("a"), Picked: true}, {Name: "b", Data: []byte("b"), Picked: true}, {Name: "c", Data: []byte("c")},
	}})
	w.always(w.wait(set, "upload", `{"body":"a"}`))
	w.succeed(set, "upload", `{"body":"b"}`)
	if a := w.wait(set, "upload", `{"body":"c"}`); a.Always != "" {
		t.Errorf("it offers %q", a.Always)
	}
}

func TestAlways_NotByPermit(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	w.mcpTool(mcp.Tool{Name: "note"}, "")
	user := w.Instance(func(c *poppy.Config) {
		c.Checks = map[string]poppy.Check{"all": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
			return poppy.CheckResult{Covered: true}, nil
		}}
	}).User("alice")
	_, err := user.Permit(t.Context(), poppy.Permission{Instruction: "Anything", Company: "shop.example", Action: "*", Check: "all", Always: true, ExpiresAt: time.Now().Add(time.Hour)})
	w.Must(err)
	set := tools.New(agenttest.Open(w, user, w.Company, nil), nil)
	defer func() { _ = set.Close() }()
	w.wait(set, "note", `{}`)
}
