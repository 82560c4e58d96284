package approvals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// confirmationLifetime is how long a confirmation waits, unless it says.
const confirmationLifetime = 24 * time.Hour

// A Proposal is an action that waits for a yes. poppy.Proposal documents its fields.
type Proposal struct {
	Channel, Action string
	Request         []byte
	Identity        string
	HTTPRequest     *operations.Request

	Operation   *operations.Operation
	Summary     string
	Description string
	Terms       json.RawMessage
	ExpiresAt   time.Time
	Repeatable  bool
	Kind        string

	Scope   string
	AskUser bool
	// Repeat is what the caller knows of the same action, beyond the ledger.
	Repeat Repeat
}

// A DoubtError holds an action back, because an earlier approval of it may have
// been performed (Operations §7).
type DoubtError struct{ Earlier *Entry }

func (*DoubtError) Error() string { return "an earlier approval of this action is in doubt" }

// errBeingSent means that an earlier approval of an action is on its way.
var errBeingSent = errors.New("an earlier approval of this action is being sent")

// errBeingProposed means that another caller is storing an entry for the same action.
var errBeingProposed = errors.New("the same action is being proposed")

// Propose stores p and returns its entry, or an existing one for the same terms.
// It first waits for an approval of the same action that is being sent: no one
// is to be asked until its outcome is known (Operations §7).
func (l *Ledger) Propose(ctx context.Context, p Proposal, at Source) (*Entry, error) {
	for looks := 0; ; looks++ {
		e, err := l.propose(ctx, p, at, true)
		if !errors.Is(err, errBeingSent) {
			return e, err
		}
		if awaitSend(ctx, e.ID, looks) != nil {
			return nil, &DoubtError{e}
		}
	}
}

// Record is Propose without the wait, for terms that can arrive in the course of
// that very sending.
func (l *Ledger) Record(ctx context.Context, p Proposal, at Source) (*Entry, error) {
	return l.propose(ctx, p, at, false)
}

// propose returns errBeingSent, with that entry, only if awaitSends is set.
func (l *Ledger) propose(ctx context.Context, p Proposal, at Source, awaitSends bool) (*Entry, error) {
	for looks := 0; ; looks++ {
		e, err := l.enter(ctx, l.newEntry(p, at), p.Request, awaitSends)
		if !errors.Is(err, errBeingProposed) {
			return e, err
		}
		if err := lease.Await(ctx, looks); err != nil {
			return nil, err
		}
	}
}

// enter stores e, unless there is an entry for the same terms already.
func (l *Ledger) enter(ctx context.Context, e *Entry, request []byte, awaitSends bool) (*Entry, error) {
	if e.Scope != "" {
		if known, err := l.lookupScoped(ctx, e.ID); known != nil || err != nil {
			if err == nil && known.Open() {
				err = l.join(ctx, known)
			}
			return known, err
		}
	}
	ix, err := l.readIndex(ctx)
	if err != nil {
		return nil, err
	}
	alike, err := l.alike(ctx, ix, e)
	if err != nil {
		return nil, err
	}
	if err := l.recallAskMarks(ctx, ix, e.Keys); err != nil {
		return nil, err
	}
	e.AskUser = e.AskUser || ix.mustAsk(e.Keys)
	if ix.justDone(e.Keys) {
		e.Repeat = max(e.Repeat, RepeatsPerformed)
	}

	var pending []*Entry
	for _, other := range alike {
		switch {
		case other.Outcome == operations.Pending:
			pending = append(pending, other)
		case other.Outcome != operations.Unknown:
		case !other.Lease.Live():
			return nil, &DoubtError{other}
		case other.Keys.sameProposal(e.Keys) && e.Scope != "":
			// A reader has seen the answer to an approval before its sender has.
			e.succeed(other)
			e.AskUser = true
		case awaitSends:
			return other, errBeingSent
		case other.Keys.repeats(e.Keys):
			e.Repeat = RepeatsUnknown
		}
	}
	if existing := l.matchingPending(ctx, e, pending); existing != nil {
		existing.AskUser = existing.AskUser || e.AskUser
		return existing, l.join(ctx, existing)
	}

	if e, err = l.create(ctx, e, request, ix); err != nil || e.Previous == "" {
		return e, err
	}
	return e, l.replace(ctx, e)
}

// alike returns the listed entries for e's action, oldest first. It notes in ix
// those that have gone through, and are yet to be unlisted.
func (l *Ledger) alike(ctx context.Context, ix *index, e *Entry) ([]*Entry, error) {
	var entries []*Entry
	for id, s := range ix.Slots {
		if id == e.ID || !s.Keys.sameAction(e.Keys) {
			continue
		}
		other, err := l.lookup(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case other != nil:
			ix.noteRecent(other)
			entries = append(entries, other)
		case time.Since(s.ListedAt).Abs() < l.Lease:
			return nil, errBeingProposed
		}
	}
	return oldestFirst(entries), nil
}

// matchingPending returns the pending entry that asks the User all that e would. If
// there is none, it makes e the next revision of one, or marks it as their repeat.
func (l *Ledger) matchingPending(ctx context.Context, e *Entry, pending []*Entry) *Entry {
	if len(pending) == 0 {
		return nil
	}
	// Simultaneous calls that a permission covers are not merged: the User is not asked.
	permitted := time.Since(pending[0].CreatedAt) < l.Lease && l.mayCover(ctx, e)
	for _, other := range pending {
		revises := e.samePlace(other) && other.Keys.sameProposal(e.Keys)
		mergeable := revises && other.Revision == e.Revision || !revises && !permitted && e.Scope == "" && e.Keys.Headers == other.Keys.Headers
		if mergeable && e.showsSame(other) && other.Repeat >= e.Repeat {
			return other
		}
	}
	for _, other := range pending {
		switch {
		case e.samePlace(other) && other.Keys.sameProposal(e.Keys):
			e.succeed(other)
		case other.Keys.repeats(e.Keys):
			e.Repeat = max(e.Repeat, RepeatsPending)
			e.AskUser = e.AskUser || !permitted
		}
	}
	return nil
}

// reissue puts a changed copy of a pending entry in its place, as its next revision.
func (l *Ledger) reissue(ctx context.Context, e *Entry, change func(next *Entry)) error {
	request, err := l.readRequest(ctx, e.ID)
	if err != nil {
		return err
	}
	next := new(*e)
	next.ID = newID()
	next.CreatedAt = l.nextMoment()
	next.Lease, next.Sends, next.SaidYes = nil, 0, false
	change(next)
	next.succeed(e)
	next, err = l.create(ctx, next, request, nil)
	if err != nil {
		return err
	}
	return l.replace(ctx, next)
}

// replace ends the revision before e, if that is still pending.
func (l *Ledger) replace(ctx context.Context, e *Entry) error {
	_, err := l.conclude(ctx, e.Previous, func(old *Entry) bool {
		if old.Outcome != operations.Pending {
			return false
		}
		old.end(operations.NotPerformed, NewTerms)
		old.Next = e.ID
		old.Repeat = max(old.Repeat, e.Repeat)
		return true
	})
	return err
}

func (l *Ledger) newEntry(p Proposal, at Source) *Entry {
	// Two accounts, or an account and no account, never share an action.
	who := digest(at.Identifier, at.Session.Account)
	e := &Entry{
		Source: at, Channel: p.Channel, Action: p.Action, Repeatable: p.Repeatable, AskUser: p.AskUser, Scope: p.Scope, Repeat: p.Repeat,
		Keys: keys{Channel: p.Channel, Action: digest(p.Action)},
	}
	switch {
	case p.HTTPRequest != nil:
		e.Keys.noteRequest(who, p.HTTPRequest)
	case p.Identity != "":
		e.Keys.Request = digest(who, p.Identity)
	default:
		e.Keys.Request = digestBytes(who, p.Channel+" ", p.Request)
	}
	if p.Operation != nil {
		return l.revised(e, p.Operation)
	}
	e.ID, e.Outcome, e.CreatedAt, e.Scope = newID(), operations.Pending, l.nextMoment(), ""
	if !p.AskUser {
		e.Kind = p.Kind
	}
	e.AskUser, e.Description = e.Kind == "", p.Description
	e.Summary, e.Terms, e.ExpiresAt = p.Summary, p.Terms, cmp.Or(p.ExpiresAt, e.CreatedAt.Add(confirmationLifetime))
	return e
}

// revised returns a pending entry for from's action under op's terms.
func (l *Ledger) revised(from *Entry, op *operations.Operation) *Entry {
	e := &Entry{
		ID: newID(), Source: from.Source, Channel: from.Channel, Action: from.Action, Repeatable: true,
		Scope: from.Scope, AskUser: from.AskUser || op.UserApprovalRequired, Keys: from.Keys, Repeat: from.Repeat,
		OperationID: op.ID, Revision: op.Revision, Summary: op.Summary, Terms: op.Terms,
		Outcome: operations.Pending, CreatedAt: l.nextMoment(), ExpiresAt: op.ExpiresAt,
	}
	e.Stamp, e.IssuedUnder, e.NeedsUser = "", cmp.Or(from.Stamp, from.IssuedUnder), op.UserApprovalRequired
	if e.SignedOut {
		e.IssuedUnder = ""
	}
	if latest := e.CreatedAt.Add(longestPending); e.ExpiresAt.After(latest) {
		e.ExpiresAt = latest
	}
	if e.Scope != "" {
		e.ID = l.scopedID(e.Identifier, e.Scope, op.ID, op.Revision)
	}
	e.Keys.Operation, e.Keys.Terms = digest(e.Identifier, op.ID), ""
	if terms := Canonical(op.Terms); terms != "{}" {
		e.Keys.Terms = digest(e.Identifier, e.Session.Account, terms)
	}
	return e
}

// An ID starts with a letter, so that no command line takes it for a flag.
const idPrefix = "apr_"

// IDPattern matches the ID of any entry, which a Company knows as an approval's
// reference and may repeat.
var IDPattern = regexp.MustCompile(idPrefix + `(?:[A-Z2-7]{26}|[A-Za-z0-9_-]{24})`)

func newID() string { return idPrefix + session.NewID() }

// scopedID is the same on every instance, and cannot be worked out without the
// store's index key. Two Companies never share one (Operations §6), even at one provider.
func (l *Ledger) scopedID(identifier, scope, operationID, revision string) string {
	return idPrefix + digest(l.folder.Named(digest(identifier, scope, operationID, revision)).Key())
}

// create stores e after its slot and its request, so that whoever finds the
// entry finds those too. seen is that of [Ledger.list].
func (l *Ledger) create(ctx context.Context, e *Entry, request []byte, seen *index) (*Entry, error) {
	if len(request) > maxRequest {
		return nil, bounded.Exceeded("a request that has to be kept for an approval", maxRequest)
	}
	if e.whyNotRenewable() == "" {
		e.RenewBy = e.ExpiresAt.Add(renewFor)
	}
	e.measure(request)
	l.folder.Group(false)
	e, err := l.createRecords(ctx, e, request, seen)
	if err := cmp.Or(l.folder.EndGroup(ctx), err); err != nil {
		return nil, err
	}
	l.announced(ctx)
	return e, nil
}

func (l *Ledger) createRecords(ctx context.Context, e *Entry, request []byte, seen *index) (*Entry, error) {
	if err := l.admit(ctx, e, seen); err != nil {
		return nil, err
	}
	mark := e.mark()
	if seen != nil { // It is a call's own proposal, and no revision that the ledger makes.
		mark = parked.Join(ctx, mark)
		e.Call = mark.Call
	}
	if err := l.announce(ctx, mark); err != nil {
		return nil, err
	}
	if err := l.keepRequest(ctx, e, request); err != nil {
		return nil, err
	}
	stored, err := vault.Update(ctx, l.entryPath(e.ID).LikelyNew(), func(stored *Entry) (*Entry, time.Time, error) {
		if stored != nil {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return e, l.keptUntil(e), nil
	})
	if err != nil {
		return nil, err
	}
	return cmp.Or(stored, e).asOfNow(), nil
}
