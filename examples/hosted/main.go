// Hosted is a small web assistant: two instances of its back end take turns at
// the requests, over one SQLite file. A sign-in or an approval that begins on one
// ends on the other.
//
//	go run ./examples/hosted
//
// It runs beside a test Company on loopback, and prints how to start a browser
// that reaches both.
package main

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

const (
	origin   = "https://agent.example"
	clientID = origin + "/agent.json"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "poppy-hosted")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	company, err := poppytest.New(nil)
	if err != nil {
		return err
	}
	defer company.Close()
	shutDown, err := deploy(ctx, company, filepath.Join(dir, "agent.db"))
	if err != nil {
		return err
	}
	fmt.Printf("Running until Ctrl-C. Open it in a browser that reaches nothing else:\n\n"+
		"  chromium --user-data-dir=%q --ignore-certificate-errors --host-resolver-rules='MAP * %s' %s\n",
		filepath.Join(dir, "browser"), company.Addr(), origin)
	<-ctx.Done()
	return shutDown()
}

// deploy starts two instances behind a balancer, at agent.example on the
// Company's network. They share the database and three keys, and nothing else.
func deploy(ctx context.Context, company *poppytest.Company, database string) (shutDown func() error, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	sealingKey, logins := poppy.NewSealingKey(), logins{key: []byte(rand.Text())}

	var instances []http.Handler
	var closers []func() error
	shutDown = func() (err error) {
		for _, closer := range closers {
			err = errors.Join(err, closer())
		}
		return err
	}
	for _, name := range []string{"A", "B"} {
		db, err := sqlite.Open(ctx, database, nil)
		if err != nil {
			return nil, errors.Join(err, shutDown())
		}
		a := &assistant{instance: name, logins: logins, domain: company.Domain()}
		a.agent, err = poppy.New(poppy.Config{
			ClientID: clientID, Name: "Errand", Keys: []crypto.Signer{key},
			Store: db, SealingKeys: []poppy.SealingKey{sealingKey},
			HostedSignIn: poppy.HostedSignIn{IdentifyUser: logins.user, Done: a.signedIn},
			Network:      poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
		})
		if err != nil {
			return nil, errors.Join(err, db.Close(), shutDown())
		}
		instances = append(instances, a.handler())
		closers = append(closers, func() error { return errors.Join(a.agent.Close(context.Background()), db.Close()) })
	}

	var turn atomic.Uint32
	company.AddAgent(clientID, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		instances[turn.Add(1)%2].ServeHTTP(w, r)
	}))
	return shutDown, nil
}
