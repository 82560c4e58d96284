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

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// maxUnreadTurns bounds what a model is told of a talk. It can read the rest.
const maxUnreadTurns = 4

func (h *Handler) listQuestions(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	qs, err := questionsOf(r.Context(), user)
	if err != nil {
		return err
	}
	all, err := qs.list(r.Context())
	if err != nil {
		return err
	}
	data := page{Questions: slices.DeleteFunc(all, func(q *question) bool { return !q.IsOpen() }), CanLogOut: h.hasOwnLogin()}
	if h.tools.opts.AskFirst {
		if data.Allowed, err = tools.AllowedCompanies(r.Context(), user); err != nil {
			data.Problem = poppy.Explain(err).Message
		}
	}
	h.show(w, http.StatusOK, "questions", data)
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
	data := page{Question: q, Problem: q.Problem, Next: q.Next}
	if q.Handoff != nil {
		link, err := url.Parse(q.Handoff.URL)
		if err != nil {
			return err
		}
		data.Host = link.Host
	}
	h.show(w, http.StatusOK, "question", data)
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
		next = q.Handoff.URL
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
		return q
	})
	return err
}

func (h *Handler) noteTurn(q *question, result *tools.Result, declined bool) {
	q.Unread = append(q.Unread[max(len(q.Unread)+1-maxUnreadTurns, 0):], result.Text)
	q.Invitation, q.Problem, q.Next = cmp.Or(result.Invitation, q.Invitation), "", ""
	if result.Err != nil {
		q.Problem = poppy.Explain(result.Err).Message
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
