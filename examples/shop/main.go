// Command shop searches a store over UCP, fills a cart, shows every total and
// warning, and hands the User off to pay. The store is a local one from package
// poppytest that behaves like those that Shopify hosts.
//
//	go run ./examples/shop          # kettles
//	go run ./examples/shop green tea
package main

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"os"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

const clientID = "https://agent.example/agent.json"

func main() {
	store, err := poppytest.New(poppytest.ShopifyLike())
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), os.Stdout, store, cmp.Or(strings.Join(os.Args[1:], " "), "kettle"))
	store.Close()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, store *poppytest.Company, query string) (err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: clientID, Name: "Errand", Keys: []crypto.Signer{key},
		Plugins: []poppy.Plugin{ucp.Plugin(nil)},
		// Only a local store needs this. Leave it out on the internet.
		Network: poppy.Network{RootCAs: store.RootCAs(), DialContext: store.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Close(ctx)) }()
	// A real store fetches the agent's documents from its host.
	store.AddAgent(clientID, agent.Handler())

	s, err := agent.User("alice").Open(ctx, store.Domain(), nil)
	if err != nil {
		return err
	}
	return goShopping(ctx, out, s, query)
}
