package serve

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	// maxUnreadTurns bounds what a model is told of a talk. It can read the rest.
	maxUnreadTurns = 4
	maxSaid        = 4000
)

// openQuestions has one first contact for each Company, since its answer holds for all.
func openQuestions(ctx context.Context, user *poppy.User) (open []*Question, _ error) {
	qs, err := questionsOf(ctx, user)
	if err != nil {
		return nil, err
	}
	all, err := qs.list(ctx)
	for _, q := range all {
		listed := func(other *Question) bool { return other.Kind == string(forFirstContact) && other.Company == q.Company }
		if q.IsOpen() && (q.Kind != forFirstContact || !slices.ContainsFunc(open, listed)) {
			open = append(open, q.shown())
		}
	}
	return open, err
}

// alsoWaiting adds the questions to the pages' list of what waits.
func (h *Handler) alsoWaiting(ctx context.Context, user *poppy.User) (links []pages.Link, _ error) {
	open, err := openQuestions(ctx, user)
	for _, q := range open {
		links = append(links, pages.Link{Kind: q.Kind, Title: q.Title, URL: q.URL})
	}
	if own := h.opts.Pages.AlsoWaiting; own != nil && err == nil {
		more, err := own(ctx, user)
		return append(links, more...), err
	}
	return links, err
}

func (h *Handler) listQuestions(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	open, err := openQuestions(r.Context(), user)
	if err != nil {
		return err
	}
	page := &Page{Name: "questions", Questions: open}
	if h.tools.opts.AskFirst {
		if page.Allowed, err = tools.AllowedCompanies(r.Context(), user); err != nil {
			page.Problem = new(poppy.Explain(err))
		}
	}
	h.show(w, r, http.StatusOK, page)
	return nil
}

func disallow(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	if err := tools.DisallowCompany(r.Context(), user, r.PostFormValue("disallow")); err != nil {
		return err
	}
	redirect(w, questionsPath)
	return nil
}

func findQuestion(r *http.Request, user *poppy.User) (questions, *question, error) {
	qs, err := questionsOf(r.Context(), user)
	if err != nil {
		return qs, nil, err
	}
	q, err := qs.get(r.Context(), r.PathValue("id"))
	return qs, q, err
}

func (h *Handler) showQuestion(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	_, q, err := findQuestion(r, user)
	if err != nil {
		return err
	}
	h.show(w, r, http.StatusOK, &Page{Name: "question", Question: q.shown(), Problem: q.Problem, NextURL: q.Next})
	return nil
}

// answerQuestion is the only way to answer one, and ends in a redirect, so that a reload repeats nothing.
func (h *Handler) answerQuestion(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	qs, q, err := findQuestion(r, user)
	if err != nil {
		return err
	}
	ctx, answer, next := r.Context(), r.PostFormValue("answer"), q.Path()
	switch {
	case !q.IsOpen():
	case q.Kind == forInvitation:
		err = h.takeTurn(ctx, user, qs, q, r.PostForm)
	case answer != "yes" && answer != "no":
	case q.Kind == forFirstContact:
		err = answerContact(ctx, user, qs, q.Company, answer == "yes")
	default:
		q, err = qs.end(ctx, q.ID, answer == "yes")
	}
	if err != nil {
		return err
	}
	if q.Handoff != nil && q.Yes && answer == "yes" {
		if next, err = q.Handoff.link(ctx, user); err != nil {
			return err
		}
	}
	redirect(w, next)
	return nil
}

// answerContact answers every call that waits for domain.
func answerContact(ctx context.Context, user *poppy.User, qs questions, domain string, yes bool) error {
	if yes {
		if err := tools.AllowCompany(ctx, user, domain); err != nil {
			return err
		}
	}
	all, err := qs.list(ctx)
	for _, q := range all {
		if err == nil && q.Kind == forFirstContact && q.Company == domain && q.IsOpen() {
			_, err = qs.end(ctx, q.ID, yes)
		}
	}
	return err
}

// takeTurn acts on one answer to an invitation, or in the Direct Conversation that came of
// it (§8.10). The turn is claimed first, so that a double tap sends nothing twice.
func (h *Handler) takeTurn(ctx context.Context, user *poppy.User, qs questions, q *question, form url.Values) error {
	answer, words := form.Get("answer"), form.Get("words")
	if answer != "yes" && answer != "no" && (answer != "send" || strings.TrimSpace(words) == "") {
		return nil
	}
	companies, release, err := h.tools.hold(ctx, user)
	if err != nil {
		return err
	}
	defer release()
	ctx = companies.Guard(poppy.WithOrigin(ctx, q.Origin))
	s, err := user.Open(ctx, q.Company, nil)
	if err != nil {
		return err
	}
	set := tools.New(s, nil)
	defer func() { _ = set.Close() }() // It has connected to nothing.

	var claimed bool
	q, err = qs.write(ctx, q.ID, func(q *question) *question {
		claimed = q != nil && q.IsOpen() && strconv.Itoa(q.Turn) == form.Get("turn")
		if !claimed {
			return nil
		}
		q.Turn++
		q.ExpiresAt = time.Now().Add(questionLifetime)
		return q
	})
	if err != nil || !claimed {
		return err
	}
	var result *tools.Result
	switch answer {
	case "yes":
		result = set.Accept(ctx, q.Invitation)
	case "send":
		result = set.Relay(ctx, q.Invitation, words)
	default:
		result = set.Decline(ctx, q.Invitation)
	}
	_, err = qs.update(ctx, q.ID, func(q *question) *question {
		if q != nil {
			h.noteTurn(q, result, answer == "no")
		}
		if q != nil && answer == "send" && result.Err == nil {
			q.Said = plaintext.Shorten(words, maxSaid)
		}
		return q
	})
	return err
}

func (h *Handler) noteTurn(q *question, result *tools.Result, declined bool) {
	q.Unread = append(q.Unread[max(len(q.Unread)+1-maxUnreadTurns, 0):], result.Text)
	q.Invitation, q.Problem, q.Next = cmp.Or(result.Invitation, q.Invitation), nil, ""
	if result.Err != nil {
		q.Problem = new(poppy.Explain(result.Err))
	}
	switch {
	case result.Approval != nil:
		q.Next = h.pages.ApprovalURL(result.Approval.ID)
	case result.SignIn != nil:
		q.Next = h.signInURL(result.SignIn.ID)
	}
	if declined || result.Err == nil && result.Invitation == nil {
		q.AnsweredAt = time.Now()
	}
}
