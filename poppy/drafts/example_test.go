package drafts_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

func ExamplePlugin() {
	co, err := poppytest.New(&poppytest.Options{Version: "0.1", InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: "https://agent.example/agent.json",
		Keys:     []crypto.Signer{key},
		Store:    store.NewMemory(),
		Plugins:  []poppy.Plugin{drafts.Plugin(nil)},
		Network:  poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent("https://agent.example/agent.json", agent.Handler())

	s, err := agent.User("alice").Open(context.Background(), "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}
	resp, err := s.Client().Get("https://api.shop.example/v1/products?q=kettle")
	if err != nil {
		log.Fatal(err)
	}
	defer co.Close()
	defer resp.Body.Close()
	fmt.Println(s.Company().Version, resp.Status)
	// Output: 0.1 200 OK
}

func ExampleDialects() {
	client := &discovery.Client{Dialects: drafts.Dialects()}
	report, err := client.CheckFile(context.Background(), []byte(`{
		"protocol_version": "0.2",
		"organization": {"name": "Kettle Shop", "domain": "shop.example"},
		"agent": {"protocols": [{"type": "poppy", "endpoint": "https://shop.example/chat"}]}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Findings)
	// Output: [error: $.auth: it is required, and missing (§3.1); add it, as an object]
}
