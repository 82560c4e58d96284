package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	// maxSteps keeps a model that never finishes from running up a bill.
	maxSteps = 25
	// maxQuestions bounds the sign-ins and revisions of terms for one call.
	maxQuestions = 6
)

// A model is one vendor's API, and the transcript in that vendor's form.
type model interface {
	// tell adds the User's words to the transcript.
	tell(text string)
	// step asks for the model's next turn, and adds it.
	step(ctx context.Context, offered []tools.Tool) (text string, calls []call, err error)
	// report adds the results of that turn's calls.
	report(calls []call)
}

type call struct {
	id, name  string
	arguments json.RawMessage
	result    *tools.Result
}

type assistant struct {
	model model
	set   *tools.Set
	user  *terminal
}

// work runs the model on a task until it has no more calls to make.
func (a *assistant) work(ctx context.Context, task string) error {
	a.model.tell(task)
	for range maxSteps {
		offered, err := a.set.Tools(ctx) // A sign-in can change them.
		if err != nil {
			return err
		}
		text, calls, err := a.model.step(ctx, offered)
		if err != nil {
			return err
		}
		if text != "" {
			// A model can repeat whatever a Company wrote.
			fmt.Fprintln(a.user, poppy.PlainText(text))
		}
		if len(calls) == 0 {
			return nil
		}
		for i, c := range calls {
			calls[i].result = a.call(ctx, c)
		}
		a.model.report(calls)
	}
	fmt.Fprintf(a.user, "Stopped after %d steps. Say so to go on.\n", maxSteps)
	return nil
}

// call makes one call, and puts to the User whatever it waits for. Their answers
// come from the terminal, and never pass through the model.
func (a *assistant) call(ctx context.Context, c call) *tools.Result {
	result := a.set.Call(ctx, c.name, c.arguments)
	for range maxQuestions {
		switch {
		case result.SignIn != nil:
			if !a.user.signIn(ctx, a.set.Session().User(), result.SignIn) {
				result.Text += "\nThe user did not sign in."
				return result
			}
			if result.Err == nil { // A message that arrived is not sent again.
				result.Text += "\nThe user has signed in now."
				return result
			}
			result = a.set.Call(ctx, c.name, c.arguments)
		case result.Approval != nil:
			result = a.decide(ctx, result.Approval) // It can bring new terms.
		case result.Handoff != nil && result.Handoff.Page:
			fmt.Fprintf(a.user, "Open this page from the website of %s: %s\n", result.Handoff.Company, poppy.PlainText(result.Handoff.URL))
			return result
		case result.Handoff != nil:
			fmt.Fprintf(a.user, "To pay at %s, open %s\n", result.Handoff.Company, poppy.PlainText(result.Handoff.URL))
			if result.Handoff.Notice != "" {
				fmt.Fprintln(a.user, result.Handoff.Notice)
			}
			return result
		case result.Invitation != nil && (result.Invitation.Text != "" || !result.Invitation.Accepted):
			before := result.Text
			result = a.talk(ctx, result.Invitation)
			result.Text = before + "\n" + result.Text
			if result.Err != nil {
				return result
			}
		default:
			return result
		}
	}
	return result
}

// talk takes one turn of the User's own conversation with the Company.
func (a *assistant) talk(ctx context.Context, invitation *tools.Invitation) *tools.Result {
	fmt.Fprintf(a.user, "%s says to you: %q\n", invitation.Company, invitation.Text)
	if !invitation.Accepted {
		if a.user.agrees("Talk with it yourself?") {
			return a.set.Accept(ctx, invitation)
		}
		return a.set.Decline(ctx, invitation)
	}
	if words, _ := a.user.ask("Your answer, or nothing to finish: "); words != "" {
		return a.set.Relay(ctx, invitation, words)
	}
	return a.set.Decline(ctx, invitation)
}

func (a *assistant) decide(ctx context.Context, approval *poppy.Approval) *tools.Result {
	user := a.set.Session().User()
	var done *poppy.Result
	var err error
	if a.user.approves(approval) {
		done, err = user.Approve(ctx, approval.ID, &poppy.ApproveOptions{InputType: "typed"})
	} else if err = user.Deny(ctx, approval.ID); err == nil {
		done, err = user.Settle(ctx, approval.ID) // It sends nothing, and reports the no.
	}
	return tools.Outcome(ctx, user, done, err, nil)
}
