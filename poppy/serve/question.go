package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	questionPrefix   = "qst_"
	questionLifetime = 24 * time.Hour
	maxOpenQuestions = 50
)

// A question is a first contact, an invitation or a hand-off that waits for the User.
// It is stored, and its ID is the call's pending value.
type question struct {
	parked.Question
	Kind waitKind `json:"kind"`
	// Named is the domain that the model named, on first contact.
	Named string `json:"named,omitempty"`
	// Repeat is the call to make after a yes to that, if it is safe to.
	Repeat     *repeat           `json:"repeat,omitempty"`
	Handoff    *handoff          `json:"handoff,omitempty"`
	Invitation *tools.Invitation `json:"invitation,omitempty"`

	Yes bool `json:"yes,omitempty"`
	// Turn counts the answers to an invitation, so that a form counts once.
	Turn int `json:"turn,omitempty"`
	// Said is what the User last wrote there.
	Said string `json:"said,omitempty"`
	// Unread are the results of the latest turns, for the model.
	Unread []string `json:"unread,omitempty"`
	// Problem is what went wrong in the last turn, and Next the page that it needs.
	Problem *poppy.Problem `json:"problem,omitempty"`
	Next    string         `json:"next,omitempty"`
	Resumed bool           `json:"resumed,omitempty"`
}

// Path returns that of the question's page.
func (q *question) Path() string { return questionsPath + q.ID }

func (q *question) asksTheSame(other *question) bool {
	switch {
	case q.Kind != other.Kind || q.Company != other.Company || q.Origin != other.Origin:
		return false
	case q.Handoff != nil:
		return *q.Handoff == *other.Handoff
	case q.Invitation != nil:
		return q.Invitation.ConversationID == other.Invitation.ConversationID
	case q.Repeat != nil && other.Repeat != nil:
		return q.Repeat.fingerprint() == other.Repeat.fingerprint()
	}
	return q.Repeat == other.Repeat
}

// questions are one User's.
type questions struct{ user vault.Path }

func questionsOf(ctx context.Context, user *poppy.User) (questions, error) {
	observed, err := hook.Of(user).Observed(ctx)
	if err != nil {
		return questions{}, err
	}
	return questions{observed.Folder}, nil
}

func (qs questions) get(ctx context.Context, id string) (*question, error) {
	q, err := vault.Get[question](ctx, parked.Questions(qs.user).Named(id))
	if err == nil && q == nil {
		err = poppy.ErrNotFound
	}
	return q, err
}

// list returns the oldest first, and leaves out what cannot be read.
func (qs questions) list(ctx context.Context) (all []*question, err error) {
	for q, err := range vault.List[question](ctx, parked.Questions(qs.user)) {
		if err == nil {
			all = append(all, q)
		} else if !vault.Unreadable(err) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b *question) int { return a.AskedAt.Compare(b.AskedAt) })
	return all, nil
}

// update stores what change makes of a question, unless that is nil. Its mark goes
// first, so that no crash leaves an answer without its event.
func (qs questions) update(ctx context.Context, id string, change func(*question) *question) (*question, error) {
	var announced jobs.Announcement
	mark := jobs.Mark{Subject: jobs.Subject{Kind: jobs.Question, ID: id}, Until: time.Now().Add(questionLifetime)}
	if err := announced.Before(ctx, qs.user, mark); err != nil {
		return nil, err
	}
	defer announced.After(ctx, qs.user)
	return qs.write(ctx, id, change)
}

// write is update for a change that leads to no event.
func (qs questions) write(ctx context.Context, id string, change func(*question) *question) (*question, error) {
	q, err := vault.Update(ctx, parked.Questions(qs.user).Named(id), func(q *question) (*question, time.Time, error) {
		if q = change(q); q == nil {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return q, q.KeptUntil(), nil
	})
	if err == nil && q == nil {
		err = poppy.ErrNotFound
	}
	return q, err
}

// end gives a question its answer, if it is open.
func (qs questions) end(ctx context.Context, id string, yes bool) (*question, error) {
	return qs.update(ctx, id, func(q *question) *question {
		if q == nil || !q.IsOpen() {
			return nil
		}
		q.AnsweredAt, q.Yes = time.Now(), yes
		return q
	})
}

// A notAskedError tells a model why the User is not asked.
type notAskedError string

func (e notAskedError) Error() string { return string(e) }

const saidNo = "The user said no. Do not try again, or try another way, unless they ask."

// add stores q, or returns the question that stands for it already.
func (qs questions) add(ctx context.Context, q *question) (*question, error) {
	all, err := qs.list(ctx)
	if err != nil {
		return nil, err
	}
	var open int
	unwelcome := map[string]bool{}
	for _, other := range all {
		if other.ID == q.ID {
			return other, nil
		}
		if other.IsOpen() && q.asksTheSame(other) {
			return qs.write(ctx, other.ID, func(stored *question) *question {
				if stored == nil || q.Invitation == nil {
					return nil
				}
				stored.Invitation = q.Invitation // The Company may have said more.
				return stored
			})
		}
		if other.IsOpen() {
			open++
		}
		if q.Kind != forFirstContact || other.Kind != forFirstContact || other.Yes {
			continue
		}
		if other.Company == q.Company && time.Since(other.AnsweredAt) < mcpserver.UnwelcomeWindow {
			return nil, notAskedError(saidNo)
		}
		if time.Since(other.AskedAt) < mcpserver.UnwelcomeWindow && other.Company != q.Company {
			unwelcome[other.Company] = true
		}
	}
	if open >= maxOpenQuestions || len(unwelcome) >= mcpserver.MaxUnwelcome {
		return nil, notAskedError("The user has been asked too much lately, and is not asked this for now.")
	}
	return qs.update(ctx, q.ID, func(stored *question) *question {
		if stored != nil {
			return nil
		}
		return q
	})
}

// put has the call wait for q. A result that ticket gives again leads to the same question.
func (c *call) put(ctx context.Context, r reply, ticket, company string, q *question) reply {
	now := time.Now()
	q.Question = parked.Question{ID: questionPrefix + rand.Text(), Company: company, Origin: c.origin, AskedAt: now, ExpiresAt: now.Add(questionLifetime)}
	qs, err := questionsOf(ctx, c.user)
	if err == nil && ticket != "" {
		q.ID = questionPrefix + parked.DerivedID(ticket)
		var resumed *parked.Call
		resumed, err = parked.Get(ctx, qs.user, ticket)
		if resumed != nil {
			q.Origin = resumed.Origin
		}
	}
	if err == nil {
		q, err = qs.add(ctx, q)
	}
	if err != nil {
		return c.notAsked(ctx, r, err)
	}
	return c.waitingFor(r, q)
}

func (c *call) notAsked(ctx context.Context, r reply, err error) reply {
	if reason, ok := errors.AsType[notAskedError](err); ok {
		r.advice = string(reason)
		return r
	}
	c.logger.ErrorContext(ctx, "a question was not saved", "error", err)
	r.advice = "The user could not be asked, and has been shown nothing."
	return r
}

func (c *call) waitingFor(r reply, q *question) reply {
	r.pending, r.url, r.waitsFor = q.ID, c.opts.URL+q.Path(), q.Kind
	if q.Repeat != nil {
		r.text += " Do not make the call again: after a yes, its outcome has its result."
	}
	r.message = "Your assistant has a question for you about " + q.Company + ", on this page."
	return c.withAdvice(r, questionsPath)
}

func (c *call) resumeQuestion(ctx context.Context, id string) (reply, error) {
	qs, err := questionsOf(ctx, c.user)
	if err != nil {
		return reply{}, err
	}
	var replayed bool
	q, err := qs.write(ctx, id, func(q *question) *question {
		replayed = q != nil && q.Resumed
		if q == nil || q.IsOpen() || replayed {
			return nil
		}
		q.Resumed = true
		return q
	})
	if err != nil {
		return reply{}, err
	}
	r := reply{replayed: replayed}
	switch {
	case !q.Resumed:
		return c.waitingFor(reply{failed: true, text: "Not done yet: this is still waiting for the user."}, q), nil
	case q.Yes && q.Repeat != nil:
		return c.repeat(ctx, qs, q)
	case len(q.Unread) > 0:
		r.text = strings.Join(q.Unread, "\nSince then:\n")
		r.advice = "Read the conversation to see how things stand."
	case q.AnsweredAt.IsZero():
		r.failed, r.text = true, "Not done: the user did not answer in time. If they still want it, start again."
	case !q.Yes:
		r.failed, r.text = true, "Not done. "+saidNo
	case q.Kind == forFirstContact:
		r.text = "The user has allowed you to use " + q.Company + ". Nothing has been sent there yet, so make your call again."
	default:
		r.text = "The user has gone to the page. You will not see what they do there, or whether they pay: ask them, or check at the company."
	}
	return r, nil
}
