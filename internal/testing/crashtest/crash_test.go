package crashtest

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	seed      = 4
	processes = 4
	teaCap    = 2
)

func TestKilledProcessesDoNothingTwiceOnSQLite(t *testing.T) {
	run(t, filepath.Join(t.TempDir(), "agent.db"), false)
}

func TestKilledProcessesDoNothingTwiceOnPostgreSQL(t *testing.T) { run(t, testpg.Postgres(t), false) }

func TestKilledProcesses_ConfirmationsOnSQLite(t *testing.T) {
	run(t, filepath.Join(t.TempDir(), "agent.db"), true)
}

func TestKilledProcesses_ConfirmationsOnPostgreSQL(t *testing.T) { run(t, testpg.Postgres(t), true) }

// run takes every purchase through a confirmation if noOperations is set, and through terms otherwise.
func run(t *testing.T, database string, noOperations bool) {
	if testing.Short() {
		t.Skip("it takes some seconds")
	}
	f := &fleet{t: t, dir: t.TempDir(), answered: make(chan answer), refreshes: map[string][]poppytest.Request{}}
	co := poppytest.Start(t, &poppytest.Options{NoOperations: noOperations, OnRequest: f.onRequest, Issuer: poppytest.IssuerOptions{TokenLifetime: time.Second}})
	key, err := x509.MarshalPKCS8PrivateKey(agenttest.Key())
	must(t, err)
	f.setup = setup{
		Database: database, Addr: co.Addr(), Domain: co.Domain(), API: strings.TrimSuffix(co.APIURL("/"), "/"),
		Certificate: co.CertificatePEM(), Key: key, SealingKey: poppy.NewSealingKey().Reveal(),
	}
	own, err := f.next().start(t.Context())
	must(t, err)
	t.Cleanup(func() {
		f.killAll()
		must(t, errors.Join(own.agent.Close(context.Background()), own.store.Close(), own.journal.Close()))
	})
	co.AddAgent(agenttest.ClientID, own.agent.Handler())
	for i := range users {
		user := own.agent.User(userName(i))
		agenttest.SignIn(t, agenttest.Open(t, user, co, nil))
		_, err := user.Permit(t.Context(), poppy.Permission{
			Instruction: "Keep me in tea", Company: co.Domain(), Action: "POST " + co.APIURL("/purchases"),
			Check: "tea", MaxCount: teaCap, ExpiresAt: time.Now().Add(time.Hour),
		})
		must(t, err)
	}

	co.Inject(
		poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "*/purchases", OnlyApproved: !noOperations, Probability: 0.05, Seed: seed},
		poppytest.Fault{Kind: poppytest.Conflict, Path: "*/purchases", OnlyApproved: !noOperations, Probability: 0.1, Seed: seed},
	)
	f.havoc()
	co.ClearFaults()

	checkLedgers(f, own, co, false)
	lost := signInAgain(t, own, co)
	checkLosses(f, lost)
	time.Sleep(lease) // The last holders' leases run out.
	doubts := agenttest.All(t, own.agent.InDoubt(t.Context()))
	for _, doubt := range doubts {
		// On a slow machine, a token can expire each time before it arrives.
		for range 5 {
			if _, err := doubt.User.Settle(t.Context(), doubt.Approval.ID); err == nil {
				break
			}
		}
	}
	// A confirmation is never sent again, so its doubt stays.
	checkLedgers(f, own, co, !noOperations)
	if noOperations && len(doubts) == 0 {
		t.Error("no kill left a confirmation in doubt")
	}
	t.Logf("%d kills, %d refreshes, %d purchases, %d doubts at the end, %d sign-ins lost",
		len(f.journals)-1, co.Stats().Refreshes, co.TimesPerformed("purchase"), len(doubts), len(lost))
}

// havoc runs the workers, and kills and replaces them: most at any moment, and
// some at the worst ones. It goes by their progress, never by the clock. Fewer
// kills can cost a sign-in than there are Users.
func (f *fleet) havoc() {
	random := rand.New(rand.NewPCG(seed, 0))
	moments := strings.Fields("any any any any any any any refresh refresh purchase purchase purchase purchase")
	if testenv.Race { // Everything takes several times as long.
		moments = moments[5:10]
	}
	random.Shuffle(len(moments), func(i, j int) { moments[i], moments[j] = moments[j], moments[i] })
	for _, moment := range append(moments, "purchase") {
		for len(f.workers) < processes {
			f.spawn()
		}
		requests := 10 + random.IntN(30)
		f.await(func(poppytest.Request) bool { requests--; return requests == 0 })
		switch moment {
		case "any":
			time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond)
			f.kill(f.workers[random.IntN(processes)].Number)
		case "refresh":
			f.await(func(r poppytest.Request) bool { return isGrantedRefresh(r) && f.kill(f.senderOf(r).number) })
		case "purchase":
			f.await(func(r poppytest.Request) bool { return isPurchase(r) && f.kill(buyerOf(r)) })
		}
	}
	f.killAll()
}

// checkLedgers holds all that was stored or reported against what the Company did.
func checkLedgers(f *fleet, own *instance, co *poppytest.Company, settled bool) {
	t := f.t
	outcomes := map[string]operations.Outcome{}
	// The Company never hears of a confirmation, so its purchase is known by its note.
	confirmed := map[any]string{}
	for i := range users {
		for _, a := range agenttest.All(t, own.agent.User(userName(i)).Ledger(t.Context())) {
			outcomes[a.ID] = a.Outcome
			var request struct{ Body struct{ Note string } }
			must(t, json.Unmarshal(a.Terms, &request))
			if a.OperationID == "" && a.Approver != "" {
				confirmed[request.Body.Note] = a.ID
			}
		}
	}
	notes, performed, byAgent := map[any]int{}, map[string]bool{}, map[string]int{}
	for _, p := range co.Performed() {
		notes[p.Terms["note"]]++
		if notes[p.Terms["note"]] > 1 {
			t.Errorf("purchase %v was performed twice", p.Terms["note"])
		}
		approval := cmp.Or(p.Approval, &poppytest.Approval{Reference: confirmed[p.Terms["note"]]})
		performed[approval.Reference] = true
		if outcomes[approval.Reference] == "" {
			t.Errorf("purchase %v is in no ledger", p.Terms["note"])
		}
		if approval.Approver == "agent" {
			byAgent[p.Caller.UserID]++
			if byAgent[p.Caller.UserID] > teaCap {
				t.Errorf("purchase %v is over its permission's cap", p.Terms["note"])
			}
		}
	}
	for id, outcome := range outcomes {
		if outcome == operations.Unknown && settled || outcome != operations.Unknown && performed[id] != (outcome == operations.Performed) {
			t.Errorf("the ledger has %s as %s; performed: %v", id, outcome, performed[id])
		}
	}
	for number := range f.journals {
		for _, e := range f.events(number) {
			if e.Kind == "report" && performed[e.ID] != (e.Outcome == operations.Performed) {
				t.Errorf("worker %d reported %s as %s", number, e.ID, e.Outcome)
			}
		}
	}
}

// signInAgain returns the Users who were told to.
func signInAgain(t *testing.T, own *instance, co *poppytest.Company) (lost []string) {
	for i := range users {
		own.note(event{Kind: "begin", User: userName(i)})
		s := agenttest.Open(t, own.agent.User(userName(i)), co, nil)
		var err error
		var needed *poppy.SignInRequiredError
		for range 5 {
			if _, _, err = agenttest.Do(t.Context(), s, http.MethodGet, co.APIURL("/orders"), ""); err == nil || errors.As(err, &needed) {
				break
			}
		}
		own.note(event{Kind: "end"})
		if needed == nil {
			must(t, err)
			continue
		}
		if !needed.Disconnected || needed.Reason != poppy.ReasonRefreshLost {
			t.Errorf("a lost sign-in is reported as: %v", err)
		}
		lost = append(lost, userName(i))
		agenttest.SignIn(t, s)
	}
	return lost
}

// checkLosses finds the cause of each lost sign-in. A refresh token was granted
// and then came again, after the lease and its grace period. The instance that
// sent it first was killed before it had finished that very step, or else the
// machine held it up for all that time.
func checkLosses(f *fleet, lost []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	causes := map[string]string{}
	for _, sent := range f.refreshes {
		reused := slices.ContainsFunc(sent, func(r poppytest.Request) bool { return r.Status == http.StatusBadRequest })
		if !reused || !slices.ContainsFunc(sent, isGrantedRefresh) {
			continue
		}
		var senders []sending
		for _, r := range sent {
			senders = append(senders, f.senderOf(r))
		}
		slices.SortFunc(senders, func(a, b sending) int { return a.signed.Compare(b.signed) })
		first, last := senders[0], senders[len(senders)-1]
		switch {
		case last.signed.Sub(first.signed) < 3*lease:
			f.t.Errorf("a refresh token of %s was sent again within the lease and its grace period", first.user)
		case first.ended.IsZero():
			causes[first.user] = "a kill"
		case first.ended.Sub(first.signed) >= 3*lease:
			causes[first.user] = "a stall"
		default:
			f.t.Errorf("worker %d refreshed for %s and went on, yet its old token was sent again", first.number, first.user)
		}
	}
	f.t.Logf("sign-ins were lost to: %v", causes)
	if explained := slices.Sorted(maps.Keys(causes)); len(lost) == 0 || !slices.Equal(lost, explained) {
		f.t.Errorf("%v had to sign in again; refreshes were cut off for %v", lost, explained)
	}
}
