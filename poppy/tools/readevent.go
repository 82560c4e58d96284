package tools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/client/watching"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// eventRetryTime is how long after an event a Company that cannot be read is worth
// another try. The User's later events wait meanwhile.
const eventRetryTime = 10 * time.Minute

// ReadEvent returns what a model should hear of an event, or nil if that is nothing.
//
// For [poppy.EventCallReady] it is [Set.Resume]. For a watch's event it reads the
// conversation, the order or the tool of [Set.Watch], and sets [Result.News] for the User.
// Terms, a sign-in and an invitation come as in any call, parked under the event's Origin.
// The model can still read those messages itself.
//
// If a call was resumed with an outcome that was not known, its thread hears the outcome
// once that is: by [poppy.EventApprovalSettled] if it has that event's Origin, and else by
// another EventCallReady. News for a User who has been forgotten since gives nil.
//
// The same event gives the same Result for a week, then with [Result.Replayed] set.
// After an error, try again later.
func (s *Set) ReadEvent(ctx context.Context, e *poppy.Event) (*Result, error) {
	switch {
	case e.Pending != "":
		return s.Resume(ctx, e.Pending)
	case endsApproval(e):
		return readSettled(ctx, s.session.User(), e, s.Resume)
	case !isNews(e):
		return nil, nil
	case s.closed.Load():
		return nil, ErrClosed
	case e.User != s.session.User().Name() || e.Company != s.domain() && e.Company != hook.Of(s.session).Spec().Domain || e.Account != hook.Of(s.session).Spec().Account:
		return nil, fmt.Errorf("%w: the event is of another User, Company or account", poppy.ErrNotFound)
	}
	folder, current, err := folderOf(ctx, s.session.User(), e)
	if !current {
		return nil, err
	}
	ctx = vault.Bind(ctx, folder)
	at := hook.Of(s.session).SecretRecord("news").Named(e.ID)
	earlier, err := vault.Get[storedNews](ctx, at)
	switch {
	case err != nil:
		return nil, err
	case earlier != nil:
		return replay(earlier.Result)
	}

	var nothingNew bool
	r := s.parking(poppy.WithOrigin(ctx, e.Origin), parked.NewID(), nil, func(ctx context.Context) (out output, err error) {
		if e.Kind == poppy.EventOrderChanged {
			return s.readOrderNews(ctx, e.Subject)
		}
		out, err = s.readChatNews(ctx, e.Subject)
		nothingNew = err == nil && out.Value == nil
		return out, err
	})
	switch {
	case nothingNew && r.Pending == "":
		return nil, nil
	case r.Err != nil && r.Pending == "" && (ctx.Err() != nil || mayPass(r.Err) && time.Since(e.At) < eventRetryTime):
		return nil, r.Err
	case r.Err != nil:
		r.Text = "The company has news of " + quote(s.domain(), e.Subject, maxSummary) + "\nIt could not be read. " + r.Text
	}
	// These words cannot be had again, so they are returned even if they cannot be saved.
	_ = retried(func() error {
		return vault.Put(context.WithoutCancel(ctx), at, &storedNews{storeResult(r, "")}, time.Now().Add(feed.Retention))
	})
	return r, nil
}

// ReadEvent is [Set.ReadEvent] for an event at any of the Companies. It returns nil for
// news of one that they may not use, or of another account than theirs.
func (c *Companies) ReadEvent(ctx context.Context, e *poppy.Event) (r *Result, err error) {
	switch {
	case e.Pending != "":
		return c.Resume(ctx, e.Pending)
	case endsApproval(e):
		return readSettled(ctx, c.user, e, c.Resume)
	case !isNews(e):
		return nil, nil
	case e.User != c.user.Name():
		return nil, fmt.Errorf("%w: the event is of another User", poppy.ErrNotFound)
	}
	folder, current, err := folderOf(ctx, c.user, e)
	if !current {
		return nil, err
	}
	ctx = vault.Bind(ctx, folder)
	var opened bool
	if err = c.allow(e.Company); err == nil {
		err = c.with(ctx, e.Company, func(ctx context.Context, s *Set) (err error) {
			opened = true
			if e.Account == hook.Of(s.session).Spec().Account {
				r, err = s.ReadEvent(ctx, e)
			}
			return err
		})
	}
	if err != nil && !opened && ctx.Err() == nil && !errors.Is(err, ErrClosed) && (!mayPass(err) || time.Since(e.At) >= eventRetryTime) {
		return nil, nil
	}
	return r, err
}

// folderOf returns the User's folder, through which nothing is stored once they are
// forgotten. current is false if they have been since e.
func folderOf(ctx context.Context, user *poppy.User, e *poppy.Event) (folder vault.Path, current bool, err error) {
	observed, err := hook.Of(user).Observed(ctx)
	if err != nil {
		return vault.Path{}, false, err
	}
	current, err = feed.MayHold(ctx, observed.Folder, e.ID)
	return observed.Folder, current, err
}

type storedNews struct {
	Result []byte `json:"result"`
}

func isNews(e *poppy.Event) bool {
	return e.Kind == poppy.EventMessage || e.Kind == poppy.EventInvitation || e.Kind == poppy.EventOrderChanged
}

// mayPass reports whether a later read could do better.
func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*CompanyError](err); ok {
		return refusal.Status >= http.StatusInternalServerError || refusal.Status == http.StatusTooManyRequests
	}
	_, first := errors.AsType[*FirstContactError](err)
	_, signIn := errors.AsType[*poppy.SignInRequiredError](err)
	return !first && !signIn && !isAny(err, poppy.ErrNotFound, poppy.ErrBlocked, poppy.ErrForgotten, ErrNoTool, discovery.ErrNotAllowed, pipeline.ErrNotARead)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// readChatNews returns no Value if another reader has had the news.
func (s *Set) readChatNews(ctx context.Context, id string) (output, error) {
	c, err := s.openChat(ctx, id)
	if err != nil {
		return output{}, err
	}
	// With no reader's name, the model's own place stays where it is.
	c.reader = ""
	c.use(c.conv)
	before := c.conv.Saved().Handled
	hook.Of(c.client).LimitReplies(chatTime)
	reply, trouble := c.conv.Reply(ctx)
	switch {
	case len(reply.Messages) > 0, c.conv.Saved().Handled > before && (reply.Invitation != nil || reply.Authorization != nil):
	case reply.Incomplete:
		return output{}, chatError(trouble)
	default:
		return output{}, nil
	}
	out := c.output(ctx, shownReply{}, reply, trouble).withLead("The company has written in a conversation since you last heard.")
	for _, m := range reply.Messages {
		out.News += attributed(m)
	}
	return out, nil
}

// attributed returns a line with a Company's message and who wrote it (§8.8), or "" if it says nothing.
func attributed(m *conversation.Message) string {
	switch {
	case m.String() == "":
		return ""
	case m.Author.Type == conversation.Human:
		return "A person: " + m.String() + "\n"
	}
	return "An AI: " + m.String() + "\n"
}

func (s *Set) readOrderNews(ctx context.Context, subject string) (out output, err error) {
	read, err := watchedReads(s.session).Get(ctx, subject)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	known, err := baskets.At(ctx, s.session)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	lead := "There is news of an order. This is how it stands now."
	switch basket, isCheckout := known.Find(subject); {
	case read != nil:
		lead = "What the user is watching has changed. This is how it stands now."
		out, err = s.readWatched(ctx, subject, *read)
	case isCheckout && basket.Handle() == subject:
		out, err = s.call(ctx, ownPrefix+"get_checkout", toJSON(map[string]string{"checkout_id": subject}))
	default:
		out, err = s.readOrder(ctx, subject, known)
	}
	if err != nil {
		return output{}, err
	}
	out.News = readable(out.Value)
	if out.Shown != nil {
		out.News = readable(out.Shown)
	}
	return out.withLead(lead), nil
}

// readOrder makes do with the order's checkout where the order cannot be read unasked, as at most hosted stores.
func (s *Set) readOrder(ctx context.Context, id string, known baskets.List) (output, error) {
	out, err := s.call(watching.Quietly(ctx), ownPrefix+"get_order", toJSON(map[string]string{"order_id": id}))
	i := slices.IndexFunc(known, func(b baskets.Basket) bool { return b.OrderID == id })
	if i < 0 || !watching.NeedsUser(err) && !errors.Is(err, ErrNoTool) {
		return out, err
	}
	return s.call(ctx, ownPrefix+"get_checkout", toJSON(map[string]string{"checkout_id": known[i].Handle()}))
}
