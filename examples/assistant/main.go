// Assistant is a whole agent loop: a model from Anthropic or OpenAI acts for you
// at one Company, and the terminal asks you for each sign-in and approval.
//
//	export ANTHROPIC_API_KEY=…   # or OPENAI_API_KEY
//	go run . -vendor anthropic -model MODEL -client-id https://agent.example/agent.json -key key.pem shop.example
//
// The client ID has to serve the agent's documents first: see docs/identity.md.
// Sign-ins and approvals are kept in the folder that -state names, so you stay
// signed in until a run with -sign-out.
package main

import (
	"bufio"
	"context"
	"crypto"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/local"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/session"
)

var errUsage = errors.New("usage: assistant -vendor anthropic|openai -model MODEL -client-id URL -key FILE [-state DIR] [-sign-out] DOMAIN")

func main() {
	if err := run(context.Background(), os.Args[1:], poppy.Network{}, &terminal{bufio.NewScanner(os.Stdin), os.Stdout}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, network poppy.Network, user *terminal) (err error) {
	flags := flag.NewFlagSet("assistant", flag.ContinueOnError)
	vendor := flags.String("vendor", "anthropic", "anthropic or openai")
	name := flags.String("model", "", "the vendor's `name` for the model")
	clientID := flags.String("client-id", "", "the `URL` of the agent's client metadata")
	keyFile := flags.String("key", "", "the `file` with the agent's private key")
	state := flags.String("state", "assistant-state", "the `folder` that keeps sign-ins and approvals")
	signOut := flags.Bool("sign-out", false, "sign out before ending")
	if flags.Parse(args) != nil || *name == "" || *clientID == "" || *keyFile == "" || flags.NArg() != 1 {
		return errUsage
	}
	var m model
	switch *vendor {
	case "anthropic":
		m = newAnthropic(*name)
	case "openai":
		m = newOpenAI(*name)
	default:
		return errUsage
	}
	pem, err := os.ReadFile(*keyFile)
	if err != nil {
		return err
	}
	key, err := session.ReadKey(pem)
	if err != nil {
		return fmt.Errorf("%s: %w", *keyFile, err)
	}

	agent, err := local.Open(ctx, *state, poppy.Config{ClientID: *clientID, Keys: []crypto.Signer{key}, Network: network, Plugins: []poppy.Plugin{tools.Plugin(nil)}})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
		defer cancel()
		err = errors.Join(err, agent.Close(ctx))
	}()
	if err := user.settleDoubts(ctx, agent.Agent); err != nil {
		return err
	}
	s, err := agent.User("me").Open(ctx, flags.Arg(0), nil)
	if err != nil {
		return err
	}
	if *signOut {
		defer func() { err = errors.Join(err, s.SignOut(ctx)) }()
	}
	set := tools.New(s, nil)
	defer func() { err = errors.Join(err, set.Close()) }()

	fmt.Fprintf(user, "What would you like to do at %s? End with Ctrl-D.\n", s.Company().Domain)
	a := &assistant{model: m, set: set, user: user}
	for {
		task, ok := user.ask("> ")
		if !ok {
			return nil
		}
		if task == "" {
			continue
		}
		if err := a.work(ctx, task); err != nil {
			return err
		}
	}
}
