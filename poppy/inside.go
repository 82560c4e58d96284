package poppy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/descriptions"
	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/internal/outcome"
	"github.com/poppygo/poppy-go/internal/pipeline"
	"github.com/poppygo/poppy-go/internal/sessions"
	"github.com/poppygo/poppy-go/internal/vault"
	"github.com/poppygo/poppy-go/operations"
)

func init() {
	channel.Of = func(s interface{ Client() *http.Client }) channel.Session { return inside{s.(*Session)} }
	channel.Public = func(s channel.Session) interface{ Client() *http.Client } { return s.(inside).Session }
	channel.UserRecords = func(ctx context.Context, user interface{ Name() string }, kind string) (vault.Path, error) {
		folder, err := user.(*User).folder(ctx)
		if err != nil {
			return vault.Path{}, err
		}
		return channelRecords(folder).Kind(kind), nil
	}
}

func channelRecords(user vault.Path) vault.Path { return user.Kind("channel") }

// inside is a Session as this module's typed clients see it. Package channel
// documents its methods.
type inside struct{ *Session }

func (in inside) Logger() *slog.Logger   { return in.agent.logger }
func (in inside) Spec() sessions.Spec    { return in.core.View().Spec }
func (in inside) Plugin(name string) any { return in.agent.registry.Provided(name) }

func (in inside) Protocol() sessions.Protocol { return in.core.View().Protocol }

func (in inside) Limits() channel.Limits { return in.agent.limits.forChannels() }

func (l Limits) forChannels() channel.Limits {
	return channel.Limits{
		Document: l.DocumentBytes, Response: l.ResponseBytes, Event: l.EventBytes, Request: l.RequestBytes,
		Timeout: l.DocumentTimeout, ResponseTimeout: l.ResponseTimeout, RetryAfter: l.RetryAfter,
	}
}

func (in inside) Client(opts pipeline.Options) *http.Client {
	transport := in.transport
	transport.Options, transport.Timed = opts, true
	return transport.Client()
}

func (in inside) Unsigned() http.RoundTripper {
	return in.agent.path.BrowserTransport(in.agent.network, in.core.User(), in.Company().Domain)
}

func (in inside) Fetch(ctx context.Context, url string, opts guard.GetOptions) (*guard.Document, error) {
	return guard.Get(guard.WithCompany(ctx, in.Company().Domain), in.agent.documents, url, opts)
}

func (in inside) Description(ctx context.Context, api discovery.API) (*descriptions.Description, error) {
	return in.agent.sessions.Sites.Descriptions.Get(ctx, in.Company().Domain, api.URL)
}

func (in inside) Replace(ctx context.Context, endedSID string) error {
	return in.core.Replace(ctx, endedSID)
}

func (in inside) Records(kind string) vault.Path {
	return channelRecords(in.core.Folder()).Kind(kind).Named(in.core.View().UserID())
}

func (in inside) Stamp(ctx context.Context) (string, error) {
	account := in.core.View().Account
	if account == nil {
		return "", nil
	}
	state, err := account.State(ctx)
	if err != nil {
		return "", err
	}
	return state.Stamp(), nil
}

func (in inside) RequireSignIn(ctx context.Context, url string, scopes []string, anew bool, opts pipeline.Options) error {
	view := in.core.View()
	u, err := guard.ParseHTTPS(url)
	if err != nil {
		return err
	}
	to, err := view.Find(ctx, http.MethodPost, u, opts.Endpoint)
	if err != nil {
		return err
	}
	need := pipeline.Need{Scopes: scopes, Unattended: opts.Unattended}
	if need.Stamp, err = in.Stamp(ctx); err != nil {
		return err
	}
	if view.Account != nil {
		if need.Resource, err = view.Resource(ctx, to); err != nil {
			return err
		}
		if !anew {
			if covered, err := view.Account.Cover(ctx, view, need.Resource, scopes, nil); covered || err != nil {
				return err
			}
		}
	}
	return person{in.Session}.SignIn(ctx, view, need)
}

func (in inside) Propose(ctx context.Context, p approvals.Proposal, send approvals.Send) (channel.Verdict, error) {
	book, entry, err := in.record(ctx, p, (*approvals.Book).Propose)
	if err != nil {
		return failedProposal(err)
	}
	var ask approvals.Ask
	if in.onApproval != nil {
		ask = in.ask
	}
	result, err := book.Decide(ctx, entry, ask, func(ctx context.Context, e *approvals.Entry) (approvals.Send, error) {
		return in.asIssued(e, send), e.CheckSignIn(ctx, in.Stamp)
	})
	if err != nil {
		// Another caller may be sending it, so only the ledger can tell.
		if result = book.Standstill(context.WithoutCancel(ctx), entry.ID, err); result.Entry == nil {
			return channel.Verdict{ID: entry.ID, Outcome: operations.Unknown}, &OutcomeUnknownError{Approval: approval(entry), Err: err}
		}
	}
	if _, held := errors.AsType[*approvals.DoubtError](result.Cause); held {
		return failedProposal(result.Cause)
	}
	err = resultError(result)
	if waiting, ok := errors.AsType[*ApprovalRequiredError](err); ok && in.agent.registry.Senders[p.Channel] == nil {
		// Otherwise the mistake would show only when the User answers, perhaps hours later.
		waiting.noPlugin = true
		in.agent.logger.WarnContext(ctx, "this instance cannot send an approval that is given later", "channel", p.Channel, "error", ErrNoPlugin)
	}
	return verdict(result.Entry, result.Response), err
}

func (in inside) Record(ctx context.Context, p approvals.Proposal) (channel.Verdict, error) {
	_, entry, err := in.record(ctx, p, (*approvals.Book).Record)
	if err != nil {
		return failedProposal(err)
	}
	return verdict(entry, nil), nil
}

func (in inside) NoteDecline(ctx context.Context, scope string, decline *operations.Decline) error {
	book, err := in.User().book(ctx)
	if err != nil {
		return err
	}
	return book.NoteDecline(ctx, in.Company().Identifier, scope, usable(decline, in.Company()))
}

func (in inside) record(ctx context.Context, p approvals.Proposal,
	enter func(*approvals.Book, context.Context, approvals.Proposal, approvals.Place) (*approvals.Entry, error),
) (*approvals.Book, *approvals.Entry, error) {
	book, err := in.User().book(ctx)
	if err != nil {
		return nil, nil, err
	}
	stamp, err := in.Stamp(ctx)
	if err != nil {
		return nil, nil, err
	}
	view := in.core.View()
	entry, err := enter(book, ctx, p, approvals.Place{
		Session: view.Spec, Identifier: view.Company.Identifier, CompanyName: view.Company.Name,
		SignedOut: p.Operation != nil && stamp == "", Origin: in.origin, Stamp: stamp,
	})
	return book, entry, err
}

func failedProposal(err error) (channel.Verdict, error) {
	if doubt, ok := errors.AsType[*approvals.DoubtError](err); ok {
		return verdict(doubt.Earlier, nil), &OutcomeUnknownError{Approval: approval(doubt.Earlier), Earlier: true}
	}
	return channel.Verdict{Outcome: operations.NotPerformed}, outcome.NotPerformed(err)
}

func verdict(e *approvals.Entry, response *operations.Response) channel.Verdict {
	return channel.Verdict{ID: e.ID, Outcome: e.Outcome, Reason: e.Reason, Response: response}
}
