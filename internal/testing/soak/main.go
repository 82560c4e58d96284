// Soak runs many Users against faulty test Companies on loopback, and fails on a
// violation, an action performed twice, an untrue outcome, or a heap or a number of
// goroutines that keeps growing.
//
//	go run ./internal/testing/soak
//	go run ./internal/testing/soak -duration 30s -users 200 -rate 50
//
// Every second Company lacks Operations, so that confirmations are tried too.
//
// What it measures is a process with two instances of an agent and nothing else.
// The Companies run in a second process. The ledger grows by design, so the store
// is SQLite, and what each call was told goes to a file: both are checked at the
// end against what the Companies did.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"
)

type settings struct {
	Users, Companies, Rate  int
	Duration, TokenLifetime time.Duration
	Faults                  float64
	Seed                    uint64
}

func main() {
	serveIfAsked()
	var s settings
	flag.IntVar(&s.Users, "users", 2000, "how many Users")
	flag.IntVar(&s.Companies, "companies", 20, "how many Companies")
	flag.IntVar(&s.Rate, "rate", 200, "errands to start each second")
	flag.DurationVar(&s.Duration, "duration", 5*time.Minute, "how long to run, once everyone has signed in")
	flag.DurationVar(&s.TokenLifetime, "token-lifetime", 30*time.Second, "how long an access token lasts")
	flag.Float64Var(&s.Faults, "faults", 0.05, "the share of requests that meet a fault")
	flag.Uint64Var(&s.Seed, "seed", 1, "the seed of faults and errands")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer) error {
	if min(s.Users, s.Companies, s.Rate) < 1 || s.Rate > 100_000 || min(s.Duration, s.TokenLifetime) < time.Second || s.Faults < 0 || s.Faults > 0.5 {
		return errors.New("-users, -companies and -rate have to be positive, -rate at most 100000, the times a second or more, and -faults from 0 to 0.5")
	}
	// Whatever hangs, the run ends.
	ctx, cancel := context.WithTimeout(ctx, s.Duration+10*time.Minute+time.Duration(s.Users)*100*time.Millisecond)
	defer cancel()
	dir, err := os.MkdirTemp("", "poppy-soak-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	companies, err := startCompanies(ctx, s)
	if err != nil {
		return err
	}
	defer companies.kill()
	f, err := newFleet(ctx, s, dir, companies)
	if err != nil {
		return err
	}
	defer f.close()
	began := time.Now()
	if err := f.seatEveryone(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d Users have %d sign-ins at %d Companies, after %v\n", s.Users, len(f.seats), s.Companies, time.Since(began).Round(time.Second))

	if err := companies.send(command{Faults: true}); err != nil {
		return err
	}
	samples := f.load(ctx, out)
	if err := companies.send(command{}); err != nil {
		return err
	}
	f.settle(ctx)
	truth, err := companies.finish()
	if err != nil {
		return err
	}
	return f.judge(ctx, truth, samples, out)
}
