// Hosted is a web assistant for many Users. Two instances of its back end take turns at
// the requests, so a call that is parked on one can be resumed on the other.
//
//	go run ./examples/hosted [-postgres URL]
//
// It runs beside a test Company on loopback, and prints the address to open in a browser.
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
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	origin   = "https://agent.example"
	clientID = origin + "/agent.json"
)

func main() {
	postgresURL := flag.String("postgres", "", "use a new schema at this `URL` in place of SQLite")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *postgresURL, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, postgresURL string, out io.Writer) (err error) {
	db, err := openDatabase(ctx, postgresURL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.close()) }()
	company, err := poppytest.New(shopOptions())
	if err != nil {
		return err
	}
	defer company.Close()
	instances, err := deploy(company, db, scriptedModel)
	if err != nil {
		return err
	}
	address, err := company.Network().BrowserURL(origin + "/")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Running until Ctrl-C. Open %s\n", address)
	return work(ctx, instances)
}

// deploy puts two instances behind a balancer, at agent.example on the Company's network.
// They share the database and three keys, and nothing else.
func deploy(company *poppytest.Company, db *database, model model) (instances []*app, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	logins := logins{key: []byte(rand.Text())}
	config := poppy.Config{
		ClientID: clientID, Name: "Errand", Keys: []crypto.Signer{key},
		Store: db.store, SealingKeys: []poppy.SealingKey{poppy.NewSealingKey()},
		Network: poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
	}
	var handlers []http.Handler
	for _, name := range []string{"A", "B"} {
		a, err := newApp(name, config, threads{db.threads}, logins, model)
		if err != nil {
			return nil, err
		}
		instances, handlers = append(instances, a), append(handlers, a.handler())
	}
	var turn atomic.Uint32
	balancer := http.NewServeMux()
	balancer.Handle("POST /demo/stall", stall(company))
	balancer.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { handlers[turn.Add(1)%2].ServeHTTP(w, r) })
	company.AddAgent(clientID, balancer)
	return instances, nil
}

// work runs the instances until ctx ends, and closes them.
func work(ctx context.Context, instances []*app) (err error) {
	var running sync.WaitGroup
	for _, a := range instances {
		running.Go(func() { a.work(ctx) })
	}
	running.Wait()
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	for _, a := range instances {
		err = errors.Join(err, a.agent.Close(closing))
	}
	return err
}
