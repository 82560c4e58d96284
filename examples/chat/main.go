// Chat is a terminal chat with a Company Agent: streamed replies, sign-in,
// approvals, handoff to a person, and Direct Conversations.
//
// By default it talks to a test Company in the same process:
//
//	go run ./examples/chat
//
// For a real one, publish the agent's documents (docs/identity.md), and run:
//
//	go run ./examples/chat -company shop.example -client-id https://agent.example/agent.json -key agent.pem
//
// Sign-ins and approvals there are kept in the folder that -state names, so you
// stay signed in until you type /signout.
package main

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/local"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], poppy.Network{}, os.Stdin, os.Stdout)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, network poppy.Network, in io.Reader, out io.Writer) (err error) {
	flags := flag.NewFlagSet("chat", flag.ContinueOnError)
	domain := flags.String("company", "", "the Company's `domain` (default: a test Company)")
	clientID := flags.String("client-id", "", "the `URL` at which the agent's description is published")
	keyFile := flags.String("key", "", "the `file` with the agent's private key")
	state := flags.String("state", "chat-state", "the `folder` that keeps sign-ins and approvals at a real Company")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case *domain == "" && *clientID == "" && *keyFile == "" && flags.NArg() == 0:
		return demo(ctx, poppytest.ConversationOptions{Pace: 60 * time.Millisecond, HandoffDelay: 2 * time.Second}, in, out)
	case *domain == "" || *clientID == "" || *keyFile == "" || flags.NArg() > 0:
		return errors.New("give all of -company, -client-id and -key for a real Company, or nothing for a test one")
	}

	data, err := os.ReadFile(*keyFile)
	if err != nil {
		return err
	}
	key, err := session.ReadKey(data)
	if err != nil {
		return fmt.Errorf("%s: %w", *keyFile, err)
	}
	agent, err := local.Open(ctx, *state, newConfig(*clientID, key, network))
	if err != nil {
		return err
	}
	defer func() {
		// Closing saves a token that is being refreshed, so an interrupt must not cut it short.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 90*time.Second)
		defer cancel()
		err = errors.Join(err, agent.Close(ctx))
	}()
	return talk(ctx, agent.Agent, *domain, func(_ context.Context, url string) error {
		_, err := fmt.Fprintf(out, "* To sign in, open this in your browser:\n  %s\n", url)
		return err
	}, in, out)
}

// demo talks to a test Company, at which the sign-in page is answered for the User.
func demo(ctx context.Context, chat poppytest.ConversationOptions, in io.Reader, out io.Writer) (err error) {
	co, err := poppytest.New(&poppytest.Options{Conversations: chat})
	if err != nil {
		return err
	}
	defer co.Close()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	const clientID = "https://agent.example/agent.json"
	config := newConfig(clientID, key, poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true})
	config.Store = store.NewMemory() // The Company ends with this process too.
	agent, err := poppy.New(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Close(context.WithoutCancel(ctx))) }()
	co.AddAgent(clientID, agent.Handler())
	fmt.Fprintln(out, `* This is a test Company. Try "copper kettle", "returns", "cancel order 1001" or "specialist".`)
	return talk(ctx, agent, co.Domain(), func(ctx context.Context, url string) error {
		fmt.Fprintln(out, "* Signing in to the test account.")
		return co.Consent(ctx, url)
	}, in, out)
}

func newConfig(clientID string, key crypto.Signer, network poppy.Network) poppy.Config {
	return poppy.Config{
		ClientID: clientID, Name: "Chat", Keys: []crypto.Signer{key}, Network: network,
		Plugins: []poppy.Plugin{conversation.Plugin(&conversation.PluginOptions{ShowsLinks: true, ShowsDisclosures: true})},
	}
}

func talk(ctx context.Context, agent *poppy.Agent, domain string, open func(context.Context, string) error, in io.Reader, out io.Writer) (err error) {
	c := &chat{user: agent.User("me"), input: readLines(in), screen: screen{out: out}}
	c.session, err = c.user.Open(ctx, domain, &poppy.SessionOptions{
		OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return signin.Direct{Open: open}, nil
		},
		OnApproval: c.confirm,
	})
	if err != nil {
		return err
	}
	c.client, err = conversation.New(c.session, nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "* Chatting with %s.\n%s\n", c.session.Company().Domain, help)
	return c.loop(ctx)
}
