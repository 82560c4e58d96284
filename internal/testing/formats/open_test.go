package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

func fromSQLite(t *testing.T, folder string) []store.Record {
	path := filepath.Join(t.TempDir(), "agent.db")
	check(t, os.WriteFile(path, must(os.ReadFile(filepath.Join(folder, "agent.db"))), 0o600))
	s := must(sqlite.Open(t.Context(), path, nil))
	defer func() { check(t, s.Close()) }()
	return agenttest.Records(t, s)
}

func fromPostgres(t *testing.T, folder string) []store.Record {
	location := testpg.Postgres(t)
	conn := must(pgx.Connect(t.Context(), location))
	must(conn.Exec(t.Context(), string(must(os.ReadFile(filepath.Join(folder, "agent.sql"))))))
	check(t, conn.Close(t.Context()))
	s := must(postgres.Open(t.Context(), location, nil))
	defer func() { check(t, s.Close()) }()
	return agenttest.Records(t, s)
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	folders := must(filepath.Glob("testdata/format*"))
	if len(folders) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, folder := range folders {
		var known facts
		check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "facts.json"))), &known))
		for name, load := range map[string]func(*testing.T, string) []store.Record{"sqlite": fromSQLite, "postgres": fromPostgres} {
			t.Run(filepath.Base(folder)+"/"+name, func(t *testing.T) {
				records := load(t, folder)
				atTheFixturesTime(t, records, func(w fixture) {
					// This Company did not issue the stored tokens and terms, and objects to them.
					defer w.company.TakeViolations()
					w.checkWhatTheUserSees(known)
					w.checkSessionsAndTokens(known)
					w.checkOpenApprovals()
					for name, fact := range known.Sides {
						side := w.as(name)
						sides[name].check(side, fact)
						check(w, side.user.Forget(w.Context(), &poppy.ForgetOptions{EvenIfUnrevoked: true})) // It opens the rest.
					}
					for _, r := range records {
						if _, read := w.store.read.Load(r.Key); !read {
							w.Errorf("nothing read %s", r.Key)
						}
					}
				})
			})
		}
	}
}

func (w fixture) checkWhatTheUserSees(known facts) {
	var then, now any
	check(w, json.Unmarshal(known.Export, &then))
	check(w, json.Unmarshal(w.export(), &now))
	for _, difference := range lost("export", then, now) {
		w.Error(difference)
	}
	if result := must(w.user.Settle(w.Context(), known.Performed)); !strings.Contains(string(result.Response.Body), `"note":"performed"`) {
		w.Errorf("the kept response is %q", result.Response.Body)
	}
	if saved := agenttest.All(w, conversation.List(w.Context(), w.user)); len(saved) != 1 || saved[0].Cursor == "" {
		w.Errorf("the conversations are %+v", saved)
	}
	if doubts := agenttest.All(w, w.agent.InDoubt(w.Context())); len(doubts) != 1 || doubts[0].User.Name() != "alice" {
		w.Errorf("the doubts are %+v", doubts)
	}
	page := httptest.NewRecorder()
	w.agent.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, known.Link, nil))
	if page.Code != http.StatusSeeOther {
		w.Errorf("the sign-in link answers %d", page.Code)
	}
}

// lost lists what then had and now lacks. A later release may add members.
func lost(path string, then, now any) (differences []string) {
	switch then := then.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for name, value := range then {
			differences = append(differences, lost(path+"."+name, value, now[name])...)
		}
		return differences
	case []any:
		if now, _ := now.([]any); len(now) == len(then) {
			for i, value := range then {
				differences = append(differences, lost(fmt.Sprintf("%s[%d]", path, i), value, now[i])...)
			}
			return differences
		}
	default:
		if then == now {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %v, and is %v", path, then, now)}
}

func (w fixture) checkSessionsAndTokens(known facts) {
	for _, id := range known.OtherSessions {
		agenttest.Open(w, w.user, w.company, &poppy.SessionOptions{ID: id})
	}
	s := agenttest.Open(w, w.user, w.company, nil)
	if s.ID() != known.SessionID || s.SID() != known.SID {
		w.Errorf("the current Session is %s, with the sid %s", s.ID(), s.SID())
	}
	_, _, _ = agenttest.Do(w.Context(), s, http.MethodGet, w.company.APIURL("/orders"), "") // What matters is what it sends.
	first := w.company.RequestsTo(http.MethodGet, "/v1/orders")[0]
	if token := strings.TrimPrefix(first.Header.Get("Authorization"), "DPoP "); !slices.Contains(known.Issued, token) {
		w.Error("the stored access token was not sent")
	}
	if !slices.Equal(signers(first), known.Signers) {
		w.Error("the stored delegation and DPoP key did not sign")
	}
	refresh := must(url.ParseQuery(string(w.company.RequestsTo(http.MethodPost, "*/token")[0].Body)))
	if !slices.Contains(known.Issued, refresh.Get("refresh_token")) {
		w.Error("the stored refresh token was not sent")
	}
}

// checkOpenApprovals sends each, and looks for its stored request at the Company.
func (w fixture) checkOpenApprovals() {
	for _, approval := range agenttest.All(w, w.user.Approvals(w.Context())) {
		before := len(w.company.Requests())
		_, err := w.user.Approve(w.Context(), approval.ID, nil)
		// This Company has ended the sign-in that the confirmations were shown under.
		if again, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok && approval.OperationID == "" {
			_, err = w.user.Approve(w.Context(), again.Approval.ID, nil)
		} else if approval.OperationID == "" {
			w.Errorf("the confirmation of %s has lost its sign-in", approval.Action)
		}
		arrived := slices.ContainsFunc(w.company.Requests()[before:], func(r poppytest.Request) bool {
			sent := r.Header.Get("Poppy-Approval") + string(r.Body)
			return r.Method == http.MethodPost && r.Caller != nil && len(r.Body) > 0 && strings.Contains(sent, approval.OperationID)
		})
		if !arrived {
			w.Errorf("the approval of %s by %s did not arrive: %v", approval.Action, approval.Channel, err)
		}
	}
}
