package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const maxListed = 20

var outcomeDescription = tools.Tool{
	Name: mcpserver.OutcomeTool,
	Description: "Learn what became of a call that waited for the user's approval, and get its result. It approves nothing, and never causes the action again. " +
		"If the terms still wait, or the ticket is a sign-in's, the user is asked again where that is possible. Without a ticket it lists the latest tickets, as after a call that timed out.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"ticket":{"type":"string","description":"From the result of the call that waited."}},"additionalProperties":false}`),
	Hints:       tools.Hints{Idempotent: true},
}

// ticket is the model's name for an approval or a sign-in. No command takes it, and
// the ID cannot be worked out from it. It needs no storing, so it survives a restart.
func ticket(id string) string {
	sum := sha256.Sum256([]byte("gateway ticket " + id))
	return fmt.Sprintf("ticket-%x", sum[:8])
}

// howToFollow issues a's ticket, and returns the end of a sentence that has it.
func (g *Gateway) howToFollow(a *poppy.Approval) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.issued, a.ID) {
		g.issued = append(slices.Delete(g.issued, 0, max(len(g.issued)+1-maxListed, 0)), a.ID)
	}
	return followTicket(a.ID)
}

func followTicket(id string) string { return mcpserver.FollowTicket(ticket(id)) }

func (c *call) outcome(ctx context.Context, args json.RawMessage) step {
	given, ok := mcpserver.ReadTicket(args)
	if !ok {
		return say(true, mcpserver.BadTicketArguments)
	}
	if given == "" {
		return c.listTickets(ctx)
	}
	if s, found := c.followTalk(ctx, given); found {
		return s
	}
	var unread error // One damaged record must not hide the others.
	for a, err := range c.user.Ledger(ctx) {
		unread = errors.Join(unread, err)
		if err == nil && a.Origin == Origin && ticket(a.ID) == given {
			return c.report(ctx, a.ID)
		}
	}
	for request, err := range c.user.SignIns(ctx) {
		unread = errors.Join(unread, err)
		if err == nil && ticket(request.ID) == given {
			return c.advance(ctx, &tools.Result{SignIn: request, Text: "A call that needed this sign-in can be made again once the user has signed in."})
		}
	}
	if unread != nil {
		return c.finish(tools.Outcome(ctx, c.user, nil, unread, nil))
	}
	return say(true, "No call has that ticket. Give it exactly as you got it, or leave it out to list the latest.")
}

// listTickets has none of a Company's words, and nothing from before this run or
// from another host.
func (c *call) listTickets(ctx context.Context) step {
	c.mu.Lock()
	ids := slices.Clone(c.issued)
	c.mu.Unlock()
	if len(ids) == 0 {
		return say(false, "No call has waited for the user's approval since this server started.")
	}
	lines := []string{"The calls that have waited for the user's approval, newest first:"}
	for _, id := range slices.Backward(ids) {
		a, err := c.user.Approval(ctx, id)
		if err != nil {
			return c.finish(tools.Outcome(ctx, c.user, nil, err, nil))
		}
		state := strings.TrimSpace(fmt.Sprint(a.Outcome, " ", a.Reason))
		lines = append(lines, fmt.Sprintf("%s at %s, %s ago: %s", ticket(id), a.Company, time.Since(a.CreatedAt).Round(time.Second), state))
	}
	return say(false, lines...)
}
