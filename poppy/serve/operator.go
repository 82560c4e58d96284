package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/auth"
)

var errBadParameter = problem.InvalidArguments.New("a parameter is missing or wrong")

// An operation answers one request of an operator's with JSON, or with nothing if it returns nil.
type operation func(context.Context, url.Values) (json.RawMessage, error)

// operatorRoutes take a User's name in the query, since it can hold a slash or be a dot.
func (h *Handler) operatorRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /operator/users", h.operate(h.listUsers))
	mux.Handle("GET /operator/waiting", h.operate(h.listWaiting))
	mux.Handle("GET /operator/blocked", h.operate(h.listBlocked))
	mux.Handle("GET /operator/export", h.operate(h.export, "user"))
	mux.Handle("POST /operator/forget", h.operate(func(ctx context.Context, query url.Values) (json.RawMessage, error) {
		return nil, h.agent.User(query.Get("user")).Forget(ctx, &poppy.ForgetOptions{EvenIfUnrevoked: query.Get("even_if_unrevoked") == "true"})
	}, "user"))
	mux.Handle("POST /operator/block", h.operate(func(ctx context.Context, query url.Values) (json.RawMessage, error) {
		return nil, h.agent.Block(ctx, query.Get("company"))
	}, "company"))
	mux.Handle("POST /operator/unblock", h.operate(func(ctx context.Context, query url.Values) (json.RawMessage, error) {
		return nil, h.agent.Unblock(ctx, query.Get("company"))
	}, "company"))
	return mux
}

// operate logs who has done what, but no User's name. A change goes on if its caller leaves.
func (h *Handler) operate(do operation, required ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, query := r.Context(), r.URL.Query()
		for _, name := range required {
			if len(query[name]) != 1 || query.Get(name) == "" {
				writeProblem(w, http.StatusBadRequest, errBadParameter, "The query needs one "+name+".")
				return
			}
		}
		if _, err := discovery.ParseDomain(query.Get("company")); err != nil && query.Has("company") {
			writeProblem(w, http.StatusBadRequest, err, "The company has to be a domain, such as shop.example.")
			return
		}
		if r.Method == http.MethodPost {
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		answer, err := do(ctx, query)
		h.logger.InfoContext(ctx, "an operator's request", "operator", auth.TokenInfoFromContext(ctx).UserID, "path", r.URL.Path, "done", err == nil)
		switch {
		case err != nil:
			h.logger.WarnContext(ctx, "an operator's request failed", "error", err)
			writeProblem(w, http.StatusServiceUnavailable, err, poppy.Explain(err).Message)
		case answer == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			writeJSON(w, http.StatusOK, answer)
		}
	})
}

// export gives what can be read of a damaged User, which then counts the rest.
func (h *Handler) export(ctx context.Context, query url.Values) (json.RawMessage, error) {
	var exported bytes.Buffer
	if err := h.agent.User(query.Get("user")).Export(ctx, &exported); err != nil && !json.Valid(exported.Bytes()) {
		return nil, err
	}
	return exported.Bytes(), nil
}

// listOf returns {name: […]}, and counts the damaged entries as an export does.
func listOf[T, Shown any](name string, list iter.Seq2[T, error], show func(T) Shown) (json.RawMessage, error) {
	shown, unreadable := []Shown{}, 0
	for item, err := range list {
		switch {
		case errors.Is(err, poppy.ErrDamaged):
			unreadable++
		case err != nil:
			return nil, err
		default:
			shown = append(shown, show(item))
		}
	}
	answer := map[string]any{name: shown}
	if unreadable > 0 {
		answer["unreadable"] = unreadable
	}
	return json.Marshal(answer)
}

func (h *Handler) listUsers(ctx context.Context, query url.Values) (json.RawMessage, error) {
	if query.Has("company") {
		return listOf("users", h.agent.UsersAt(ctx, query.Get("company")), (*poppy.User).Name)
	}
	return listOf("users", h.agent.Users(ctx), (*poppy.User).Name)
}

// A listedWait has no terms, which are the User's business.
type listedWait struct {
	User     string   `json:"user"`
	WaitsFor waitKind `json:"waits_for"`
	Company  string   `json:"company"`
	URL      string   `json:"url"`
}

func (h *Handler) listWaiting(ctx context.Context, _ url.Values) (json.RawMessage, error) {
	return listOf("waiting", h.agent.Waiting(ctx), func(w poppy.Waiting) listedWait {
		if w.Approval == nil {
			return listedWait{w.User.Name(), forSignIn, w.SignIn.Company, h.signInURL(w.SignIn.ID)}
		}
		kind := forApproval
		if w.Approval.Outcome == operations.Unknown {
			kind = forOutcome
		}
		return listedWait{w.User.Name(), kind, w.Approval.Company, h.pages.ApprovalURL(w.Approval.ID)}
	})
}

type listedBlock struct {
	Domain  string    `json:"domain"`
	Company string    `json:"company,omitempty"`
	Since   time.Time `json:"since"`
}

func (h *Handler) listBlocked(ctx context.Context, _ url.Values) (json.RawMessage, error) {
	return listOf("blocked", h.agent.Blocked(ctx), func(b *poppy.Block) listedBlock { return listedBlock(*b) })
}
