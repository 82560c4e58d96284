package tasks_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"io/fs"
	"log"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
)

func Example() {
	ctx := context.Background()
	s, done := openSession(ctx)
	defer done()

	client, err := tasks.New(s, nil)
	if err != nil {
		log.Fatal(err)
	}
	coverage, err := client.Coverage(ctx)
	if err != nil {
		log.Print(err) // coverage is empty: carry on
	}
	for _, excluded := range coverage.Excluded {
		fmt.Printf("not offered: %q\n", excluded.Task)
	}

	skill, err := client.OpenSkill(ctx, "cancel-an-order")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fs.Glob(skill, "references/*"))

	alternative, err := client.Report(ctx, tasks.Report{Task: "Pay with a gift card", Description: "No channel takes one."})
	if err != nil {
		log.Fatal(err)
	}
	if alternative != nil {
		fmt.Printf("instead: %q\n", alternative.References[0].URL)
	}
	// Output:
	// not offered: "Close an account"
	// not offered: "Trade in an old kettle"
	// [references/statuses.md] <nil>
	// instead: "https://shop.example/gift-cards"
}

// openSession opens a Session at a test Company.
func openSession(ctx context.Context) (s *poppy.Session, done func()) {
	const clientID = "https://agent.example/agent.json"
	co, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: clientID, Name: "Errand", Keys: []crypto.Signer{key},
		Network: poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent(clientID, agent.Handler())
	if s, err = agent.User("alice").Open(ctx, co.Domain(), nil); err != nil {
		log.Fatal(err)
	}
	return s, func() {
		_ = agent.Close(ctx)
		co.Close()
	}
}
