package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

// A terminal is the User.
type terminal struct {
	in *bufio.Scanner
	io.Writer
}

func (t *terminal) ask(prompt string) (answer string, ok bool) {
	fmt.Fprint(t, prompt)
	if !t.in.Scan() {
		return "", false
	}
	return strings.TrimSpace(t.in.Text()), true
}

func (t *terminal) agrees(question string) bool {
	answer, _ := t.ask(question + " Type yes or no: ") // The end of input is a no.
	return strings.EqualFold(answer, "yes")
}

func (t *terminal) approves(a *poppy.Approval) bool { return t.agrees(a.Text() + "\nApprove?") }

func (t *terminal) signIn(ctx context.Context, user *poppy.User, need *poppy.SignInRequest) bool {
	if !t.agrees(fmt.Sprintf("Sign in to %s, for %q?", poppy.PlainCompany(need.CompanyName, need.Company), need.Scopes)) {
		return false
	}
	err := user.SignIn(ctx, need.ID, signin.BestOf(
		signin.Direct{Open: func(_ context.Context, url string) error {
			_, err := fmt.Fprintf(t, "Open this in your browser:\n%s\n", poppy.PlainText(url))
			return err
		}},
		signin.Device{Show: func(_ context.Context, prompt signin.DevicePrompt) error {
			_, err := fmt.Fprintln(t, prompt)
			return err
		}},
	))
	if err != nil {
		fmt.Fprintln(t, "The sign-in failed:", err)
	}
	return err == nil
}

// settleDoubts ends what an earlier run left in doubt, since that holds back the same action.
func (t *terminal) settleDoubts(ctx context.Context, agent *poppy.Agent) error {
	for doubt, err := range agent.InDoubt(ctx) {
		if err != nil {
			return err
		}
		id := doubt.Approval.ID
		fmt.Fprintf(t, "The answer to this was lost in an earlier run:\n%s\n", doubt.Approval.Text())
		switch _, err := doubt.User.Settle(ctx, id); {
		case err == nil:
			fmt.Fprintln(t, "It went through.")
			continue
		case !errors.Is(err, operations.ErrOutcomeUnknown):
			fmt.Fprintln(t, err)
			continue
		}
		answer, _ := t.ask("If you have checked, type performed or not_performed: ")
		if outcome := operations.Outcome(answer); outcome == operations.Performed || outcome == operations.NotPerformed {
			if err := doubt.User.Resolve(ctx, id, outcome); err != nil {
				return err
			}
		}
	}
	return nil
}
