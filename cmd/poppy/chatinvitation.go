package main

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

// firstWordsWait is how long the Company has to speak first, before the User may.
const firstWordsWait = 10 * time.Second

// offerInvitation shows an open invitation once, whichever process read it first (§8.10).
func (t *agentChat) offerInvitation(ctx context.Context) error {
	invitation := t.conv.Saved().Invitation
	if invitation == nil || invitation.EventID == t.invited {
		return nil
	}
	t.invited = invitation.EventID
	t.console.Printf("%s\n%s\n", console.Faint("The Company asks to talk with you yourself, in a direct conversation:"), console.Indent(invitation.Reason))
	if t.console.Interactive() {
		t.console.DiscardTyped(ctx)
		answer, err := t.console.Ask(ctx, "Accept? [y/n]")
		if err != nil {
			return err
		}
		if answer != console.NoAnswer {
			return t.answerInvitation(ctx, answer == console.Yes)
		}
	}
	t.console.Printf("%s\n", console.Faint("Say /accept or /decline. Until then, your words stay in this conversation."))
	return nil
}

func (t *agentChat) answerInvitation(ctx context.Context, accept bool) error {
	invitation := t.conv.Saved().Invitation
	switch {
	case invitation == nil && accept && t.conv.ParentID() != "":
		return t.catchUp(ctx) // It was accepted earlier.
	case invitation == nil:
		return usagef("no invitation has been read in this conversation, or it has been answered")
	case !accept:
		return t.turn(ctx, func(ctx context.Context) (*conversation.Reply, error) {
			if err := t.conv.Decline(ctx, invitation); err != nil {
				return nil, err
			}
			return t.conv.Reply(ctx)
		})
	}
	direct, err := t.conv.Accept(ctx, invitation)
	if err != nil {
		return err
	}
	t.use(direct)
	t.console.Printf("%s\n", console.Faint("You are in the direct conversation. /close ends it."))
	return t.turn(ctx, t.firstWords)
}

func (t *agentChat) firstWords(ctx context.Context) (*conversation.Reply, error) {
	limited, cancel := context.WithTimeout(ctx, firstWordsWait)
	defer cancel()
	reply, err := t.conv.Await(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && reply.Authorization == nil && len(reply.Approvals) == 0 {
		err = nil
	}
	return reply, err
}
