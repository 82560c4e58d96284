package tasks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// The longest that the fields of a [Report] can be, in characters (§9.3).
const (
	MaxTaskLength        = 200
	MaxDescriptionLength = 2000
)

// A Report tells a Company of a task that could not be done there. It describes
// the task, not the User: keep names, order numbers and secrets out of it (§9.3).
type Report struct {
	// Task is a short phrase, such as "Pay with a gift card".
	Task string `json:"task"`
	// Description says what the agent was trying to do, and why.
	Description string `json:"description"`
}

// An ExcludedError means that a [Report] was not sent, because the Company
// already lists that very task as excluded (§9.3).
type ExcludedError struct {
	Company string
	ExcludedTask
}

// Error names the Company and the task.
func (e *ExcludedError) Error() string {
	return fmt.Sprintf("%s lists %s as a task that it does not offer, so there is no need to report it", e.Company, plaintext.Quote(e.Task))
}

// As serves poppy.Explain.
func (e *ExcludedError) As(target any) bool { return problem.NotOffered.Note(target, e.Company) }

// A receipt is how a report ended that the Company has, or may have.
type receipt struct {
	alternative *operations.Alternative
	doubt       error
}

// Report sends feedback, without a token. If the task can be done after all, the
// Company may answer with an alternative; otherwise the result is nil.
//
// A report has no ID by which a Company could tell a repeat, so it is never
// retried. Once one has arrived, or may have, this Client answers further reports
// of the same task for an hour with the first result, and sends nothing. An error
// matches [operations.ErrNotPerformed] or [operations.ErrOutcomeUnknown].
func (c *Client) Report(ctx context.Context, r Report) (*operations.Alternative, error) {
	r.Task, r.Description = strings.TrimSpace(r.Task), strings.TrimSpace(r.Description)
	endpoint, err := c.feedbackEndpoint(ctx, r)
	if err != nil {
		return nil, outcome.NotPerformed(problem.At(c.domain(), err))
	}
	got, err := c.reports.Get(ctx, phrase(r.Task), func(ctx context.Context, _ *cache.Entry[receipt]) (cache.Entry[receipt], error) {
		alternative, err := c.send(ctx, endpoint, r)
		if outcome.IsNotPerformed(err) {
			return cache.Entry[receipt]{}, err
		}
		return cache.Entry[receipt]{Value: receipt{alternative, err}, Expires: time.Now().Add(time.Hour)}, nil
	})
	if err == nil {
		err = got.doubt
	}
	if err == nil {
		return c.usable(got.alternative), nil
	}
	if !outcome.IsNotPerformed(err) {
		err = outcome.Unknown(err)
	}
	return nil, problem.Errorf(c.domain(), "sending feedback to %s: %w", c.domain(), err)
}

// feedbackEndpoint returns where r goes, if it is to go at all.
func (c *Client) feedbackEndpoint(ctx context.Context, r Report) (string, error) {
	if err := errors.Join(checkLength("task", r.Task, MaxTaskLength), checkLength("description", r.Description, MaxDescriptionLength)); err != nil {
		return "", err
	}
	coverage, _, err := c.current(ctx)
	if err != nil {
		return "", err
	}
	task := phrase(r.Task)
	for _, excluded := range coverage.Excluded {
		if phrase(excluded.Task) == task {
			excluded.Alternative = c.usable(excluded.Alternative)
			return "", &ExcludedError{Company: c.domain(), ExcludedTask: excluded}
		}
	}
	if !coverage.TakesFeedback {
		return "", problem.Errorf(c.domain(), "%w by %s", ErrNoFeedback, c.domain())
	}
	return coverage.feedback, ctx.Err()
}

func checkLength(field, text string, limit int) error {
	switch length := utf8.RuneCountInString(text); {
	case length == 0:
		return fmt.Errorf("%w: its %s is empty", ErrInvalidReport, field)
	case length > limit:
		return fmt.Errorf("%w: its %s has %d characters, and the limit is %d", ErrInvalidReport, field, length, limit)
	}
	return nil
}

// phrase makes two spellings of one task equal.
func phrase(task string) string {
	return strings.TrimRight(strings.ToLower(plaintext.Line(task)), ".!")
}

func (c *Client) send(ctx context.Context, endpoint string, r Report) (*operations.Alternative, error) {
	// A report needs no scope, and a token would only tie it to the account.
	listed, err := destination.List(endpoint, destination.Destination{
		Kind: destination.Endpoint, NoToken: true, Purpose: guard.Purpose{Name: "feedback", Section: "§9.3"},
	}, nil)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	body, err := json.Marshal(r)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	limits := c.session.Limits()
	ctx, cancel := context.WithTimeout(ctx, limits.DocumentTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, outcome.NotPerformed(guard.WithoutURL(err))
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	resp, err := hook.Of(c.session).Client(pipeline.Options{Endpoint: listed}).Do(req)
	if err != nil {
		return nil, guard.WithoutURL(err)
	}
	defer resp.Body.Close()
	switch {
	case outcome.Refuses(resp.StatusCode):
		return nil, outcome.NotPerformed(statusError(resp))
	case resp.StatusCode/100 != 2:
		return nil, statusError(resp)
	case resp.StatusCode != http.StatusOK:
		return nil, nil
	}
	// The report has arrived, whatever becomes of the advice.
	answer, err := bounded.Body(resp, limits.ResponseBytes, "the answer")
	if err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "the alternative in an answer to feedback was lost", "company", c.domain(), "error", err)
	}
	var alternative *operations.Alternative
	if strictjson.Unmarshal(answer, &alternative) != nil {
		return nil, nil
	}
	return alternative, nil
}
