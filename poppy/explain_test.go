package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

func errorOf[T any](_ T, err error) error { return err }

func checkProblem(t *testing.T, err error, code, company, words string) {
	t.Helper()
	got := poppy.Explain(fmt.Errorf("wrapped: %w", err))
	if got.Code != code || got.Company != company || !strings.Contains(got.Message, words) || strings.Contains(got.Message, "private") {
		t.Errorf("%v\nis %+v, want %s at %q, saying %q", err, got, code, company, words)
	}
}

// channelReads use each channel once.
var channelReads = map[string]func(context.Context, *poppy.Session) error{
	"openapi": func(ctx context.Context, s *poppy.Session) error {
		c, err := openapi.Connect(ctx, s, nil)
		if err != nil {
			return err
		}
		return errorOf(c.Call(ctx, "searchProducts", nil, nil))
	},
	"mcp": func(ctx context.Context, s *poppy.Session) error {
		c, err := mcpclient.Connect(ctx, s, nil)
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }()
		return errorOf(c.ListTools(ctx, nil))
	},
	"conversation": func(ctx context.Context, s *poppy.Session) error {
		c, err := conversation.New(s, nil)
		if err != nil {
			return err
		}
		return errorOf(c.Start(ctx, conversation.FromUser("Hello")))
	},
	"tasks": func(ctx context.Context, s *poppy.Session) error {
		c, err := tasks.New(s, nil)
		if err != nil {
			return err
		}
		return errorOf(c.Coverage(ctx))
	},
	"ucp": func(ctx context.Context, s *poppy.Session) error {
		c, err := ucp.Connect(ctx, s, nil)
		if err != nil {
			return err
		}
		return errorOf(c.Search(ctx, ucp.SearchRequest{Query: "tea"}))
	},
}

func openForExplain(t *testing.T, company poppytest.Options, opts *poppy.SessionOptions) (*poppytest.Company, *poppy.Session) {
	t.Helper()
	company.InMemory = true
	co := poppytest.Start(t, &company)
	agent := agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = []poppy.Plugin{ucp.Plugin(nil)} })
	return co, agenttest.Open(t, agent.User("alice"), co, opts)
}

func TestExplain_NotOffered(t *testing.T) {
	bare := poppytest.Options{NoAPI: true}
	bare.MCP.Off = true
	bare.Conversations.Off = true
	bare.Tasks.Off = true
	bare.Website.Disabled = true
	co, s := openForExplain(t, bare, nil)
	for _, read := range channelReads {
		checkProblem(t, read(t.Context(), s), "not_offered", co.Domain(), co.Domain()+" does not offer that.")
	}
}

func TestExplain_CompanysAnswer(t *testing.T) {
	for channel, read := range channelReads {
		t.Run(channel, func(t *testing.T) {
			co, s := openForExplain(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, nil)
			err := read(t.Context(), s)
			if err != nil {
				t.Fatal(err)
			}
			co.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "private", http.StatusUnprocessableEntity)
			})})
			code, words := "company_error", " answered with an error."
			switch channel {
			case "conversation":
				code, words = "refused", " refused the request."
			case "tasks": // The coverage is cached.
				c, _ := tasks.New(s, nil)
				checkProblem(t, errorOf(c.Report(t.Context(), tasks.Report{Task: "fly", Description: "To the moon"})), code, co.Domain(), words)
				return
			}
			checkProblem(t, read(t.Context(), s), code, co.Domain(), co.Domain()+words)
		})
	}
}

func TestExplain_Session(t *testing.T) {
	ctx := t.Context()
	co, s := openForExplain(t, poppytest.Options{}, nil)
	domain := co.Domain()
	api, err := openapi.Connect(ctx, s, nil)
	if err != nil {
		t.Fatal(err)
	}
	checkProblem(t, errorOf(api.Call(ctx, "listOrders", nil, nil)), "sign_in_required", domain, "sign in to "+domain)
	checkProblem(t, errorOf(api.Call(ctx, "private", nil, nil)), "unknown_tool", domain, "no action")
	checkProblem(t, errorOf(api.Call(ctx, "addToCart", nil, nil)), "invalid_arguments", domain, "missing or wrong")
	checkProblem(t, errorOf(web.New(s, nil).Fetch(ctx, "https://private.example/")), "not_listed", domain, "not the company's")
	_, _, err = agenttest.Do(ctx, s, http.MethodGet, "https://private.example/", "")
	checkProblem(t, err, "not_listed", domain, "not the company's")
	set := tools.New(s, nil)
	defer func() { _ = set.Close() }()
	checkProblem(t, set.Call(ctx, "searchProducts", []byte("[]")).Err, "invalid_arguments", domain, "missing or wrong")

	user := agenttest.New(t, co).User("bob")
	checkProblem(t, errorOf(user.Open(ctx, "not a domain", nil)), "bad_domain", "", "web address")
	checkProblem(t, errorOf(user.Open(ctx, domain, &poppy.SessionOptions{ID: "private"})), "unknown_id", domain, "that ID")
	checkProblem(t, errors.New("private"), "failed", "", "Something went wrong.")

	co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: http.MethodPost, Times: poppytest.Always})
	err = errorOf(api.Call(ctx, "addToCart", map[string]any{"body": map[string]any{"sku": "tea-green", "quantity": 1}}, nil))
	checkProblem(t, err, "outcome_unknown", domain, "It is not known whether "+domain)
	if got := poppy.Explain(err).Outcome; got != operations.Unknown {
		t.Errorf("the outcome is %q", got)
	}
}

func TestExplain_ApplicationsError(t *testing.T) {
	theirs := fmt.Errorf("private: %w", &poppy.OutcomeUnknownError{Approval: &poppy.Approval{Company: "other.example"}, Err: signin.ErrDenied})
	co, s := openForExplain(t, poppytest.Options{}, nil)
	flow := signin.Device{Show: func(context.Context, signin.DevicePrompt) error { return theirs }}
	err := s.SignIn(t.Context(), flow, signin.Request{Scopes: []string{"orders:read"}})
	checkProblem(t, err, "application_error", co.Domain(), "in this assistant")
	if got := poppy.Explain(err).Outcome; got != "" {
		t.Errorf("the outcome is %q", got)
	}
}
