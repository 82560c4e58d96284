// Connect calls one operation of a real Company's API, and asks on the terminal
// for whatever sign-in and approval that needs.
//
//	go run ./examples/connect -client-id https://agent.example/agent.json -key key.pem shop.example listOrders
//	go run ./examples/connect -client-id … -key … shop.example cancelOrder '{"order_id":"1001"}'
//
// With no operation it lists them. The client ID has to serve the agent's
// documents first: see docs/identity.md. Sign-ins and approvals are kept in the
// folder that -state names, so you stay signed in until a run with -sign-out.
package main

import (
	"bufio"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/local"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

var errUsage = errors.New("usage: connect -client-id URL -key FILE [-state DIR] [-sign-out] DOMAIN [OPERATION [ARGUMENTS-AS-JSON]]")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], poppy.Network{}, &terminal{bufio.NewReader(os.Stdin), os.Stdout})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, network poppy.Network, user *terminal) (err error) {
	flags := flag.NewFlagSet("connect", flag.ContinueOnError)
	clientID := flags.String("client-id", "", "the `URL` of the agent's client metadata")
	keyFile := flags.String("key", "", "the `file` with the agent's private key")
	state := flags.String("state", "connect-state", "the `folder` that keeps sign-ins and approvals")
	signOut := flags.Bool("sign-out", false, "sign out before ending")
	if flags.Parse(args) != nil || *clientID == "" || *keyFile == "" || flags.NArg() < 1 || flags.NArg() > 3 {
		return errUsage
	}
	key, err := readKey(*keyFile)
	if err != nil {
		return err
	}
	agent, err := local.Open(ctx, *state, poppy.Config{ClientID: *clientID, Keys: []crypto.Signer{key}, Network: network})
	if err != nil {
		return err
	}
	defer func() {
		// Closing saves a token that is being refreshed, so an interrupt must not cut it short.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 90*time.Second)
		defer cancel()
		err = errors.Join(err, agent.Close(ctx))
	}()
	if err := user.settleDoubts(ctx, agent.Agent); err != nil {
		return err
	}

	s, err := agent.User("me").Open(ctx, flags.Arg(0), &poppy.SessionOptions{OnSignIn: user.signIn, OnApproval: user.approve})
	if err != nil {
		return err
	}
	if *signOut {
		defer func() { err = errors.Join(err, s.SignOut(context.WithoutCancel(ctx))) }()
	}
	fmt.Fprintf(user, "Found %q at %s, on Poppy %s\n", s.Company().Name, s.Company().Domain, s.Company().Version)

	api, err := openapi.Connect(ctx, s, nil)
	if err != nil {
		return err
	}
	if flags.NArg() == 1 {
		for op := range api.Operations() {
			fmt.Fprintf(user, "  %-24q %q\n", op.Name, op.Summary)
		}
		return nil
	}
	arguments := json.RawMessage("{}")
	if flags.NArg() == 3 {
		arguments = json.RawMessage(flags.Arg(2))
	}
	resp, err := api.Call(ctx, flags.Arg(1), arguments, nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(user, "Status %d\n%s\n", resp.Status, poppy.PlainText(string(resp.Body)))
	return nil
}

func readKey(path string) (crypto.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := session.ReadKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// A terminal is the User.
type terminal struct {
	in *bufio.Reader
	io.Writer
}

func (t *terminal) signIn(_ context.Context, need *poppy.SignInRequest) (signin.Flow, error) {
	fmt.Fprintf(t, "%q (%s) needs you to sign in, for %q\n", need.CompanyName, need.Company, need.Scopes)
	return signin.BestOf(
		signin.Direct{Open: func(_ context.Context, url string) error {
			_, err := fmt.Fprintf(t, "Open this in your browser:\n%s\n", poppy.PlainText(url))
			return err
		}},
		signin.Device{Show: func(_ context.Context, prompt signin.DevicePrompt) error {
			_, err := fmt.Fprintln(t, prompt)
			return err
		}},
	), nil
}

func (t *terminal) approve(_ context.Context, approval *poppy.Approval) (poppy.Answer, error) {
	fmt.Fprintf(t, "%s\nType yes to approve: ", approval.Text())
	answer, _ := t.in.ReadString('\n') // The end of input is a no.
	if strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return poppy.Yes("typed"), nil
	}
	return poppy.No(), nil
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
		fmt.Fprint(t, "If you have checked, type performed or not_performed: ")
		answer, _ := t.in.ReadString('\n')
		if outcome := operations.Outcome(strings.TrimSpace(answer)); outcome == operations.Performed || outcome == operations.NotPerformed {
			if err := doubt.User.Resolve(ctx, id, outcome); err != nil {
				return err
			}
		}
	}
	return nil
}
