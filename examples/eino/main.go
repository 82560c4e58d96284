// Eino shows a sign-in and an approval as interrupts of an Eino agent. A scripted model
// buys tea at a test Company, the terminal asks you, and a new instance resumes the run
// after each answer.
//
//	go run .
//
// Copy tool.go: it is all that joins the two libraries.
package main

import (
	"bufio"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
)

const (
	shop         = "shop.example"
	user, thread = "alice", "thread-1"
)

func main() {
	company, err := poppytest.New(&poppytest.Options{InMemory: true})
	if err == nil {
		err = run(context.Background(), company, os.Stdin, os.Stdout)
		company.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A deployment is what the instances share.
type deployment struct {
	config      poppy.Config
	checkpoints memoryCheckpoints
}

// deploy returns a deployment, and an Agent of it that company knows.
func deploy(company *poppytest.Company) (*deployment, *poppy.Agent, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	d := &deployment{config: poppy.Config{
		ClientID: "https://agent.example/agent.json", Name: "Errand", Keys: []crypto.Signer{key},
		Store: store.NewMemory(), Plugins: []poppy.Plugin{tools.Plugin(nil)},
		Network: poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
	}}
	agent, err := poppy.New(d.config)
	if err != nil {
		return nil, nil, err
	}
	company.AddAgent(d.config.ClientID, agent.Handler())
	return d, agent, nil
}

// onNewInstance runs step on an Agent that has seen nothing so far.
func (d *deployment) onNewInstance(ctx context.Context, step func(*assistant) (reply, error)) (reply, error) {
	agent, err := poppy.New(d.config)
	if err != nil {
		return reply{}, err
	}
	last, err := step(&assistant{agent, scriptedModel{}, &d.checkpoints})
	return last, errors.Join(err, agent.Close(ctx))
}

func run(ctx context.Context, company *poppytest.Company, in io.Reader, out io.Writer) (err error) {
	d, agent, err := deploy(company)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Close(ctx)) }()
	last, err := d.onNewInstance(ctx, func(a *assistant) (reply, error) { return a.ask(ctx, user, thread, "Buy green tea.") })
	if err != nil {
		return err
	}
	you := terminal{bufio.NewScanner(in), out, company}
	// A server would do this in the OnEvent of Agent.Work.
	for e, err := range agent.User(user).FollowEvents(ctx, "") {
		switch {
		case err != nil:
		case e.Pending != "":
			last, err = d.onNewInstance(ctx, func(a *assistant) (reply, error) { return a.resume(ctx, e.User, e.Origin) })
		default:
			err = you.answer(ctx, agent.User(e.User), e)
		}
		if err != nil {
			return err
		}
		if !last.interrupted {
			break
		}
	}
	fmt.Fprintln(out, "The model was told:", last.text)
	return ctx.Err()
}

type terminal struct {
	in      *bufio.Scanner
	out     io.Writer
	company *poppytest.Company
}

// answer asks what e calls for. Any answer but y or n leaves it to expire.
func (t terminal) answer(ctx context.Context, u *poppy.User, e *poppy.Event) error {
	switch e.Kind {
	case poppy.EventSignInNeeded:
		switch t.ask("Sign in to " + e.Company + "?") {
		case "y":
			return u.SignIn(ctx, e.Subject, signin.Device{Show: func(ctx context.Context, prompt signin.DevicePrompt) error {
				return t.company.Consent(ctx, prompt.URL) // It stands in for your browser.
			}})
		case "n":
			return u.CancelSignIn(ctx, e.Subject)
		}
	case poppy.EventApprovalWaiting:
		approval, err := u.Approval(ctx, e.Subject)
		if err != nil {
			return err
		}
		switch t.ask(fmt.Sprintf("%s asks: %q Approve?", e.Company, approval.Summary)) {
		case "y":
			_, err = u.Approve(ctx, approval.ID, nil)
		case "n":
			err = u.Deny(ctx, approval.ID)
		}
		// The model hears of a refusal or of new terms when its call is resumed.
		if _, refused := errors.AsType[*poppy.NotPerformedError](err); refused {
			return nil
		}
		if _, revised := errors.AsType[*poppy.ApprovalRequiredError](err); !revised {
			return err
		}
	}
	return nil
}

func (t terminal) ask(question string) string {
	fmt.Fprint(t.out, question, " [y/n] ")
	t.in.Scan()
	return strings.TrimSpace(t.in.Text())
}
