package tasks_test

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
)

type fixture struct {
	agenttest.Fixture
	session *poppy.Session
	client  *tasks.Client
}

// run gives test a Company and a Client, in fake time.
func run(t *testing.T, offer poppytest.TasksOptions, opts *tasks.Options, test func(w fixture)) {
	synctest.Test(t, func(t *testing.T) {
		w := fixture{Fixture: agenttest.Start(t, &poppytest.Options{InMemory: true, Tasks: offer})}
		w.session = agenttest.Open(t, agenttest.New(t, w.Company).User("alice"), w.Company, nil)
		var err error
		if w.client, err = tasks.New(w.session, opts); err != nil {
			t.Fatal(err)
		}
		test(w)
	})
}

func (w fixture) coverage() *tasks.Coverage {
	w.Helper()
	coverage, err := w.client.Coverage(w.Context())
	if err != nil {
		w.Fatal(err)
	}
	return coverage
}

func (w fixture) wantRequests(path string, want int) {
	w.Helper()
	if got := len(w.Company.RequestsTo("", path)); got != want {
		w.Errorf("%d requests to %s, want %d", got, path, want)
	}
}

func (w fixture) wantError(err, target error, text string) {
	w.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		w.Errorf("got %v, want %v with %q", err, target, text)
	}
}

func answer(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestCoverageCarriesNoTokenEvenWhenSignedIn(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		agenttest.SignIn(w, w.session)
		got := w.coverage()
		if len(got.Excluded) != 2 || got.Excluded[1].Alternative.References[0].URL != "https://shop.example/trade-in" ||
			len(got.Skills) != 2 || !got.TakesFeedback || got.Skipped != nil {
			w.Errorf("got %+v", got)
		}
		request := w.Company.RequestsTo("GET", "/poppy/tasks")[0]
		if request.Caller.SessionID != w.session.SID() || request.Header.Get("Authorization") != "" {
			w.Errorf("the request was %+v", request)
		}
	})
}

func TestCoverageIsReusedAsItsHeadersAllow(t *testing.T) {
	run(t, poppytest.TasksOptions{MaxAge: time.Minute}, nil, func(w fixture) {
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				own := w.coverage()
				own.Excluded[0].Task, own.Excluded[1].Alternative.References[0].URL = "changed", "changed"
			})
		}
		callers.Wait()
		time.Sleep(59 * time.Second)
		if got := w.coverage().Excluded; got[0].Task == "changed" || got[1].Alternative.References[0].URL == "changed" {
			w.Error("a caller changed the kept answer")
		}
		w.wantRequests("/poppy/tasks", 1)
		time.Sleep(time.Second)
		w.coverage()
		w.wantRequests("/poppy/tasks", 2)
	})
	run(t, poppytest.TasksOptions{MaxAge: -1}, nil, func(w fixture) {
		w.coverage()
		w.coverage()
		w.wantRequests("/poppy/tasks", 2)
	})
}

func TestCoverageIsNeverUsedInAnotherSession(t *testing.T) {
	var meanwhile atomic.Pointer[func()]
	bySID := func(caller poppytest.Caller, answer map[string]any) {
		answer["excluded_tasks"] = []poppytest.ExcludedTask{{Task: caller.SessionID}}
		if f := meanwhile.Swap(nil); f != nil {
			(*f)()
		}
	}
	run(t, poppytest.TasksOptions{EditAnswer: bySID}, nil, func(w fixture) {
		seen := map[string]bool{}
		check := func(when string) {
			got := w.coverage().Excluded[0].Task
			if got != w.session.SID() || seen[got] {
				w.Errorf("%s: got the answer for %s in %s", when, got, w.session.SID())
			}
			seen[got] = true
		}
		replace := func() {
			w.Company.EndSessions()
			agenttest.Get(w, w.session, w.Company.APIURL("/products"))
		}
		check("at first")
		replace()
		check("after a replacement")
		replace()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.EndSession})
		check("when the request itself draws session_ended")
		replace()
		meanwhile.Store(&replace)
		check("when the Session is replaced while the answer is on its way")
	})
}

func TestWithNoAnswerCoverageIsEmptyAndTheErrorSaysWhy(t *testing.T) {
	for want, fault := range map[string]poppytest.Fault{
		"status 503":        {Kind: poppytest.Unavailable},
		"status 307":        {Kind: poppytest.Redirect},
		"time limit of 10s": {Kind: poppytest.Delay, Duration: time.Hour},
		"not a JSON object": {Kind: poppytest.Replace, Handler: answer(200, "<!doctype html>")},
		`error "gone"`:      {Kind: poppytest.Replace, Handler: answer(410, `{"error":"gone"}`)},
	} {
		run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
			fault.Times = poppytest.Always
			w.Company.Inject(fault)
			got, err := w.client.Coverage(w.Context())
			w.wantError(err, nil, want)
			if !reflect.DeepEqual(got, &tasks.Coverage{}) {
				w.Errorf("got %+v", got)
			}
			w.Company.ClearFaults()
			time.Sleep(time.Minute)
			w.coverage() // The failure was not kept.
		})
	}
}

func TestACompanyWithoutTasksIsNotOffered(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true, Tasks: poppytest.TasksOptions{Off: true}})
	if _, err := tasks.New(agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil), nil); !errors.Is(err, tasks.ErrNotOffered) {
		t.Errorf("got %v", err)
	}
}

func TestAlternativesKeepOnlyUsableReferences(t *testing.T) {
	listed := poppytest.Reference{Type: "openapi", URL: "https://api.shop.example/v1/openapi.json", OperationID: "listOrders"}
	unusable := []poppytest.Reference{
		{Type: "openapi", URL: "https://other.example/openapi.json"}, {Type: "mcp", URL: listed.URL},
		{Type: "web", URL: "http://shop.example/"}, {Type: "phone", URL: "https://shop.example/"},
	}
	mixed := &poppytest.Alternative{References: append(unusable, listed)}
	want := &operations.Alternative{References: []operations.Reference{operations.Reference(listed)}}
	run(t, poppytest.TasksOptions{
		Excluded:   []poppytest.ExcludedTask{{Task: "a", Alternative: mixed}, {Task: "b", Alternative: &poppytest.Alternative{References: unusable}}},
		OnFeedback: func(poppytest.Feedback) *poppytest.Alternative { return mixed },
	}, nil, func(w fixture) {
		if got := w.coverage().Excluded; !reflect.DeepEqual(got, []tasks.ExcludedTask{{Task: "a", Alternative: want}, {Task: "b"}}) {
			w.Errorf("got %+v", got)
		}
		if got, err := w.client.Report(w.Context(), engraving); err != nil || !reflect.DeepEqual(got, want) {
			w.Errorf("got %+v, %v", got, err)
		}
	})
}

var engraving = tasks.Report{Task: "Engrave a kettle", Description: "No channel takes an inscription."}

func TestAReportTakesBothFormsOfAnswer(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		agenttest.SignIn(w, w.session)
		if got, err := w.client.Report(w.Context(), engraving); got != nil || err != nil {
			w.Errorf("202: got %+v, %v", got, err)
		}
		got, err := w.client.Report(w.Context(), tasks.Report{Task: "Pay with a gift card", Description: "No field takes one."})
		if err != nil || !strings.Contains(got.Instructions, "store credit") {
			w.Errorf("200: got %+v, %v", got, err)
		}
		reports := w.Company.Feedback()
		if first := reports[0]; len(reports) != 2 || first.Description != engraving.Description || first.Caller.SessionID != w.session.SID() || first.Caller.Account != "" {
			w.Errorf("the Company has %+v", reports)
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: answer(200, "thanks")})
		if got, err := w.client.Report(w.Context(), tasks.Report{Task: "x", Description: "y"}); got != nil || err != nil {
			w.Errorf("200 with no alternative: got %+v, %v", got, err)
		}
	})
}

func TestAReportsLimitsAreInCharactersAndCheckedFirst(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		task, description := strings.Repeat("茶", 200), strings.Repeat("🫖", 2000)
		for want, report := range map[string]tasks.Report{
			"task is empty":                   {Task: " \n", Description: "d"},
			"description is empty":            {Task: "t"},
			"task has 201 characters":         {Task: task + "x", Description: "d"},
			"description has 2001 characters": {Task: "t", Description: description + "x"},
		} {
			_, err := w.client.Report(w.Context(), report)
			w.wantError(err, tasks.ErrInvalidReport, want)
		}
		w.wantRequests("/poppy/*", 0)
		if _, err := w.client.Report(w.Context(), tasks.Report{Task: task + "\n", Description: description}); err != nil {
			w.Error(err)
		}
	})
}

func TestAReportIsNeverRetried(t *testing.T) {
	for _, c := range []struct {
		fault poppytest.Fault
		want  error
		total int // requests, once the application has tried again
	}{
		{poppytest.Fault{Kind: poppytest.LoseAnswer}, operations.ErrOutcomeUnknown, 1},
		{poppytest.Fault{Kind: poppytest.Unavailable}, operations.ErrOutcomeUnknown, 1},
		{poppytest.Fault{Kind: poppytest.Replace, Handler: answer(303, "")}, operations.ErrOutcomeUnknown, 1},
		{poppytest.Fault{Kind: poppytest.Redirect}, operations.ErrNotPerformed, 2},
		{poppytest.Fault{Kind: poppytest.Delay, Duration: time.Hour}, operations.ErrOutcomeUnknown, 1},
		{poppytest.Fault{Kind: poppytest.RateLimit}, operations.ErrNotPerformed, 2},
		{poppytest.Fault{Kind: poppytest.Replace, Handler: answer(400, `{"error":"invalid_request"}`)}, operations.ErrNotPerformed, 2},
	} {
		t.Run(string(c.fault.Kind), func(t *testing.T) {
			run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
				c.fault.Method = "POST"
				w.Company.Inject(c.fault)
				_, err := w.client.Report(w.Context(), engraving)
				w.wantError(err, c.want, "shop.example")
				w.wantRequests("/poppy/feedback", 1)
				time.Sleep(time.Minute)
				if _, err = w.client.Report(w.Context(), engraving); (err == nil) != (c.total == 2) {
					w.Errorf("the second time: %v", err)
				}
				w.wantRequests("/poppy/feedback", c.total)
			})
		})
	}
}

func TestATaskIsReportedOnceAndAnExcludedOneNever(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		for _, task := range []string{"Pay with a gift card", "pay with a  gift card."} {
			if got, err := w.client.Report(w.Context(), tasks.Report{Task: task, Description: task}); got == nil || err != nil {
				w.Errorf("got %v, %v", got, err)
			}
		}
		_, err := w.client.Report(w.Context(), tasks.Report{Task: "trade in an old kettle", Description: "d"})
		if excluded, ok := errors.AsType[*tasks.ExcludedError](err); !ok || excluded.Alternative == nil {
			w.Errorf("got %v", err)
		}
		w.wantRequests("/poppy/feedback", 1)
	})
}

func TestFeedbackGoesOnlyWhereTheAnswerSays(t *testing.T) {
	run(t, poppytest.TasksOptions{NoFeedback: true}, nil, func(w fixture) {
		_, err := w.client.Report(w.Context(), engraving)
		w.wantError(err, tasks.ErrNoFeedback, "shop.example")
	})
	const elsewhere = "https://desk.example/in?shop=7"
	run(t, poppytest.TasksOptions{EditAnswer: func(_ poppytest.Caller, answer map[string]any) {
		answer["feedback"] = map[string]any{"endpoint": elsewhere}
	}}, nil, func(w fixture) {
		w.Company.Handle("POST desk.example/in", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if poppytest.Verify(rw, r) {
				rw.WriteHeader(http.StatusAccepted)
			}
		}))
		if _, err := w.client.Report(w.Context(), engraving); err != nil {
			w.Error(err)
		}
		_, _, err := agenttest.Do(w.Context(), w.session, "POST", elsewhere, "{}")
		w.wantError(err, poppy.ErrNotListed, "desk.example")
		w.wantRequests("/in", 1)
	})
}

func TestTheTestCompanyRecordsBadFeedback(t *testing.T) {
	run(t, poppytest.TasksOptions{}, nil, func(w fixture) {
		for body, want := range map[string]int{
			`[]`: 400, `{"task":"t"}`: 400, `{"task":"` + strings.Repeat("t", 201) + `","description":"d"}`: 400,
			`{"task":"t","description":"` + strings.Repeat("d", 2001) + `"}`: 400, `{"task":"Close an account","description":"d"}`: 202,
		} {
			status, _, err := agenttest.Do(w.Context(), w.session, "POST", "https://shop.example/poppy/feedback", body)
			if violations := w.Company.TakeViolations(poppytest.BadFeedback); status != want || len(violations) != 1 {
				w.Errorf("%.30s: status %d, %v, %v", body, status, err, violations)
			}
		}
	})
}
