package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// An approvalChoice says how a command lets a person pick an approval.
type approvalChoice struct {
	// fits is true of those to offer. Nil offers none, as for a command that will not ask.
	fits func(*poppy.Approval) bool
	// asksAnyway means that the command shows the terms and asks, so one alone needs no choosing.
	asksAnyway bool
}

func isPending(p *poppy.Approval) bool { return p.Outcome == operations.Pending }
func isInDoubt(p *poppy.Approval) bool { return p.Outcome == operations.Unknown }

// withApproval runs work on the approval whose ID starts with args[0], or that the person chooses.
func (a *app) withApproval(ctx context.Context, args []string, choice approvalChoice, work func(*poppy.User, *poppy.Approval) error) error {
	if !a.console.Interactive() {
		choice.fits = nil
	}
	if len(args) == 0 && choice.fits == nil {
		return usagef("give the approval's ID, or the start of it; `%s` lists them", a.suggest("approvals"))
	}
	return a.withUser(ctx, func(user *poppy.User) (err error) {
		var p *poppy.Approval
		if len(args) > 0 {
			p, err = a.findApproval(ctx, user, strings.TrimSpace(args[0]), choice)
		} else {
			open, unread := collect(user.Approvals(ctx))
			if err = a.unlessDamaged(unread); err == nil {
				p, err = a.chooseApproval(ctx, open, choice)
			}
		}
		if err != nil {
			return err
		}
		return work(user, p)
	})
}

// findApproval counts those that have ended too, so that a command which is repeated
// cannot land on another approval.
func (a *app) findApproval(ctx context.Context, user *poppy.User, typed string, choice approvalChoice) (*poppy.Approval, error) {
	if p, err := user.Approval(ctx, typed); !errors.Is(err, poppy.ErrNotFound) {
		return p, err
	}
	all, err := collect(user.Ledger(ctx))
	if err := a.unlessDamaged(err); err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all, func(p *poppy.Approval) bool { return !startsID(p.ID, typed) })
	switch {
	case len(found) == 0:
		return nil, fail(codeUnknownApproval, "there is no approval %q for the user %q; `%s` lists them", typed, user.Name(), a.suggest("approvals"))
	case len(found) == 1:
		return found[0], nil
	case choice.fits != nil && slices.ContainsFunc(found, choice.fits):
		return a.chooseApproval(ctx, found, choice)
	}
	return nil, fail(codeUnknownApproval, "%q fits %s: type more of the ID. `%s` lists them", typed, count(len(found), "approval"), a.suggest("approvals", "--all"))
}

// startsID reports whether typed is the start of id, in any case, and with or without its kind, such as apr_.
func startsID(id, typed string) bool {
	id, typed = strings.ToLower(id), strings.ToLower(typed)
	_, bare, _ := strings.Cut(id, "_")
	return typed != "" && (strings.HasPrefix(id, typed) || strings.HasPrefix(bare, typed))
}

func (a *app) chooseApproval(ctx context.Context, all []*poppy.Approval, choice approvalChoice) (*poppy.Approval, error) {
	all = slices.DeleteFunc(all, func(p *poppy.Approval) bool { return !choice.fits(p) })
	switch {
	case len(all) == 0:
		return nil, fail(codeUnknownApproval, "no approval waits for that")
	case len(all) == 1 && choice.asksAnyway:
		return all[0], nil
	}
	var options []console.Option
	for _, p := range all {
		options = append(options, console.Option{Name: p.ID[:min(len(p.ID), 10)], Description: p.Company + ": " + whatOf(p)})
	}
	i, err := a.console.Choose(ctx, "Which one? Its number, or Enter for none:", options)
	if err != nil {
		return nil, err
	}
	if i < 0 {
		return nil, fail(codeConfirmationRequired, "none was chosen, and nothing was done")
	}
	return all[i], nil
}

// whatOf says in a line what an approval is for.
func whatOf(p *poppy.Approval) string {
	if p.Summary == "" || p.OperationID == "" {
		return p.Action
	}
	return strings.ReplaceAll(p.Summary, "**", "") // It may be Markdown.
}
