package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// serveVariable holds the settings of the process that runs the Companies.
const serveVariable = "POPPY_SOAK_COMPANIES"

// A command goes to that process, which answers each one, and its end, in JSON.
type command struct {
	Metadata, JWKS []byte
	// Faults turns them on, or off.
	Faults bool
}

type address struct {
	Addr        string
	Certificate []byte
}

// truth is what the Companies saw and did.
type truth struct {
	Violations []string
	// Performed counts the purchases by their notes.
	Performed map[string]int
	// Requests and Faults are counted while faults were on.
	Requests, Faults                             int
	Refreshes, RefreshReuses, RefreshesAfterLoss int
}

func domain(company int) string { return fmt.Sprintf("shop%d.example", company) }

func account(user int) poppytest.Account {
	name := fmt.Sprint("user", user)
	return poppytest.Account{Name: name, Email: name + "@mail.example", Password: "the-password-of-" + name}
}

// companiesOf gives every tenth User a second Company, to which they must be a stranger.
func (s settings) companiesOf(user int) []int {
	home := user % s.Companies
	if user/s.Companies%10 == 0 && s.Companies > 1 {
		return []int{home, (home + 1) % s.Companies}
	}
	return []int{home}
}

// companies is the agent's end of the second process.
type companies struct {
	address
	process *exec.Cmd
	in      io.WriteCloser
	out     *json.Decoder
}

func startCompanies(ctx context.Context, s settings) (*companies, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, _ := json.Marshal(s)
	c := &companies{process: exec.CommandContext(ctx, self)}
	c.process.Env, c.process.Stderr = append(os.Environ(), serveVariable+"="+string(encoded)), os.Stderr
	if c.in, err = c.process.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := c.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.process.Start(); err != nil {
		return nil, err
	}
	c.out = json.NewDecoder(out)
	if err := c.out.Decode(&c.address); err != nil {
		c.kill()
		return nil, fmt.Errorf("starting the Companies: %w", err)
	}
	return c, nil
}

func (c *companies) send(cmd command) error {
	if err := json.NewEncoder(c.in).Encode(cmd); err != nil {
		return fmt.Errorf("the Companies have stopped: %w", err)
	}
	return c.out.Decode(new(struct{}))
}

func (c *companies) finish() (t truth, err error) {
	return t, errors.Join(c.in.Close(), c.out.Decode(&t))
}

func (c *companies) kill() {
	_ = c.process.Process.Kill()
	_ = c.process.Wait()
}

// serveIfAsked does not return in the process that runs the Companies.
func serveIfAsked() {
	encoded := os.Getenv(serveVariable)
	if encoded == "" {
		return
	}
	var s settings
	err := json.Unmarshal([]byte(encoded), &s)
	if err == nil {
		err = serve(s, json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak: the Companies:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve runs the Companies until its input ends, as it does if the agent's process dies.
func serve(s settings, in *json.Decoder, out *json.Encoder) error {
	network, err := poppytest.NewNetwork(nil)
	if err != nil {
		return err
	}
	defer network.Close()
	accounts := make([][]poppytest.Account, s.Companies)
	for user := range s.Users {
		for _, company := range s.companiesOf(user) {
			accounts[company] = append(accounts[company], account(user))
		}
	}
	var mu sync.Mutex
	t := truth{Performed: map[string]int{}}
	var all []*poppytest.Company
	for i := range s.Companies {
		co, err := poppytest.New(&poppytest.Options{
			Network: network, Domain: domain(i), Accounts: accounts[i], MaxLog: -1,
			NoOperations: i%2 == 1, // There each purchase is a confirmation.
			Issuer:       poppytest.IssuerOptions{TokenLifetime: s.TokenLifetime, DPoP: poppytest.DPoPMode(i % 3)},
			OnPerformed: func(p poppytest.Performed) {
				mu.Lock()
				defer mu.Unlock()
				t.Performed[fmt.Sprint(p.Terms["note"])]++
			},
		})
		if err != nil {
			return err
		}
		all = append(all, co)
	}
	if err := out.Encode(address{network.Addr(), network.CertificatePEM()}); err != nil {
		return err
	}

	for {
		var cmd command
		if in.Decode(&cmd) != nil {
			break
		}
		for i, co := range all {
			switch stats := co.Stats(); {
			case cmd.Metadata != nil:
				err = cmp.Or(err, co.AddAgentDocuments(cmd.Metadata, cmd.JWKS))
			case cmd.Faults:
				t.Requests -= stats.Requests
				co.Inject(faults(s.Faults, s.Seed+uint64(i))...)
			default:
				t.Requests += stats.Requests
				co.ClearFaults()
			}
		}
		if err = cmp.Or(err, out.Encode(struct{}{})); err != nil {
			return err
		}
	}
	network.Close()
	for _, co := range all {
		stats := co.Stats()
		t.Faults += stats.Faults
		t.Refreshes += stats.Refreshes
		t.RefreshReuses += stats.RefreshReuses
		t.RefreshesAfterLoss += stats.RefreshesAfterLoss
		for _, v := range co.Violations() {
			t.Violations = append(t.Violations, v.String())
		}
	}
	return out.Encode(t)
}

// faults gives most of share to the kinds that can strike any request, and the rest
// to those that need a Session or an approval.
func faults(share float64, seed uint64) []poppytest.Fault {
	if share == 0 {
		return nil
	}
	var all []poppytest.Fault
	for _, kind := range []poppytest.FaultKind{poppytest.HangUp, poppytest.LoseAnswer, poppytest.Unavailable, poppytest.RateLimit, poppytest.Delay} {
		all = append(all, poppytest.Fault{Kind: kind, Path: "*", Probability: share / 6, Seed: seed, Duration: 200 * time.Millisecond})
	}
	for _, kind := range []poppytest.FaultKind{poppytest.ExpireToken, poppytest.EndSession} {
		all = append(all, poppytest.Fault{Kind: kind, Probability: share / 12, Seed: seed})
	}
	for _, kind := range []poppytest.FaultKind{poppytest.ChangeTerms, poppytest.Decline, poppytest.Performing} {
		all = append(all, poppytest.Fault{Kind: kind, OnlyApproved: true, Probability: share / 3, Seed: seed})
	}
	return all
}
