package crashtest

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

const replicas = 3

var (
	killSeed = flag.Uint64("kill-seed", seed, "the seed of the moments at which replicas are killed")
	// The default outlasts the longest time between two looks at a subject.
	longestStall = flag.Duration("longest-stall", 2*time.Minute, "how long the replicas may go with no progress")
)

func TestKilledReplicas_ResumeEveryCallOnPostgreSQL(t *testing.T) { runReplicas(t, testpg.Postgres(t)) }

func TestKilledReplicas_ResumeEveryCallOnSQLite(t *testing.T) {
	runReplicas(t, filepath.Join(t.TempDir(), "agent.db"))
}

func runReplicas(t *testing.T, database string) {
	if testing.Short() {
		t.Skip("it takes some seconds")
	}
	co := poppytest.Start(t, nil)
	brief := poppytest.Start(t, &poppytest.Options{Network: co.Network(), Domain: unansweredDomain, OperationLifetime: time.Second})
	key, err := x509.MarshalPKCS8PrivateKey(agenttest.Key())
	must(t, err)
	f := &fleet{t: t, dir: t.TempDir(), setup: setup{
		Database: database, Addr: co.Addr(), Domain: co.Domain(), Certificate: co.CertificatePEM(), Key: key, SealingKey: poppy.NewSealingKey().Reveal(),
	}}
	own, err := f.next().start(t.Context(), hosted)
	must(t, err)
	t.Cleanup(func() {
		must(t, errors.Join(own.agent.Close(context.Background()), own.store.Close(), own.journal.Close()))
	})
	co.AddAgent(agenttest.ClientID, own.agent.Handler())

	ctx, stop := context.WithCancel(t.Context())
	var dying, running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for slot := range replicas {
		lives := f.lives(slot)
		dying.Add(1)
		running.Go(func() {
			for _, l := range lives {
				if l.Phase == "" {
					dying.Done()
				}
				l.run(ctx, t)
			}
		})
	}
	dying.Wait()

	var now audit
	least, since := -1, time.Now()
	for {
		declineIgnoredSignIns(t, own, co, brief)
		now = f.audit(own)
		if len(now.missing) == 0 || t.Failed() {
			break
		}
		for _, e := range now.unsent {
			_ = answerTerms(t.Context(), own.agent.User(e.User), e) // If this fails, the next round tries again.
		}
		if len(now.missing) != least {
			least, since = len(now.missing), time.Now()
		}
		if time.Since(since) > *longestStall {
			t.Errorf("these never came:\n%s", strings.Join(now.missing, "\n"))
		}
		time.Sleep(300 * time.Millisecond)
	}
	now.check(t, slices.Concat(co.Performed(), brief.Performed()))
	t.Logf("%d kills, %d resumed calls, %d purchases, events: %v", len(f.journals)-1-replicas, len(now.taken), len(co.Performed()), now.kinds)
}

// lives returns a slot's replicas in turn. Each phase has a kill, and the last replica lives.
func (f *fleet) lives(slot int) (lives []life) {
	random := rand.New(rand.NewPCG(*killSeed, uint64(slot)))
	phases := []phase{working, approving, calling, resuming, signingIn, working, approving, resuming}
	if testenv.Race { // Everything takes several times as long.
		phases = phases[:5]
	}
	random.Shuffle(len(phases), func(i, j int) { phases[i], phases[j] = phases[j], phases[i] })
	writes := map[phase]int64{working: 300, calling: 30, approving: 6, signingIn: 8, resuming: 10}
	for _, p := range phases {
		lives = append(lives, life{Setup: f.next(), Slot: slot, Phase: p, Write: 1 + random.Int64N(writes[p]), After: random.IntN(2) == 0})
	}
	return append(lives, life{Setup: f.next(), Slot: slot})
}

// run returns when the replica is dead, as it is at once if ctx has ended.
func (l life) run(ctx context.Context, t *testing.T) {
	self, selfErr := os.Executable()
	text, textErr := json.Marshal(l)
	var output bytes.Buffer
	process := exec.CommandContext(ctx, self)
	process.Env = append(os.Environ(), replicaVariable+"="+string(text))
	process.Stdout, process.Stderr = &output, &output
	_, pipeErr := process.StdinPipe() // It closes if this process dies.
	err := errors.Join(selfErr, textErr, pipeErr, process.Run())
	if _, ran := errors.AsType[*exec.ExitError](err); !ran && ctx.Err() == nil || output.Len() > 0 {
		t.Errorf("replica %d failed: %v\n%s", l.Setup.Number, err, &output)
	}
}

// declineIgnoredSignIns ends what would otherwise wait for longer than a test can.
func declineIgnoredSignIns(t *testing.T, own *instance, companies ...*poppytest.Company) {
	for _, w := range agenttest.All(t, own.agent.Waiting(t.Context())) {
		if w.SignIn != nil && ignoresSignIns(w.User.Name()) {
			at := slices.IndexFunc(companies, func(co *poppytest.Company) bool { return co.Domain() == w.SignIn.Company })
			// If this fails, the next round tries again.
			_ = w.User.SignIn(t.Context(), w.SignIn.ID, signin.Direct{Open: poppytest.Person{Company: companies[at], Deny: true}.Consent})
		}
	}
}

// An audit holds the ledgers, the feed, the journals and the application's record against each other.
type audit struct {
	// missing is what has yet to happen.
	missing []string
	// unsent tell of terms that still wait after their answer. A yes that is known not
	// to have left has to be given again.
	unsent  []*poppy.Event
	ledger  []*poppy.Approval
	journal []event
	// taken is the application's record, by Pending.
	taken map[string]event
	kinds map[poppy.EventKind]int
}

func (f *fleet) audit(own *instance) audit {
	t, ctx := f.t, f.t.Context()
	a := audit{taken: map[string]event{}, kinds: map[poppy.EventKind]int{}}
	has := map[string]bool{}
	need := func(fact string) {
		if !has[fact] {
			a.missing = append(a.missing, fact)
		}
	}
	// What is done is read before what is asked for, so that no step can pass between them unseen.
	records, err := own.store.List(ctx, takenPrefix, "", 10_000)
	must(t, err)
	for _, record := range records {
		var turn event
		must(t, json.Unmarshal(record.Value, &turn))
		a.taken[turn.ID], has["the resuming of "+turn.ID] = turn, true
	}
	for number := range f.journals {
		a.journal = append(a.journal, f.events(number)...)
	}
	for _, e := range a.journal {
		has[e.Kind+" has "+e.ID] = true
		if e.Kind == "parked" {
			need("the resuming of " + e.ID)
		}
		if strings.Contains(e.Words, "expired") {
			has["the expiry in "+e.Thread] = true
		}
	}
	var feed []*poppy.Event
	for i := range replicaUsers {
		user := own.agent.User(userName(i))
		feed = append(feed, agenttest.All(t, user.Events(ctx, ""))...)
		a.ledger = append(a.ledger, agenttest.All(t, user.Ledger(ctx))...)
	}
	for _, e := range feed {
		a.kinds[e.Kind]++
		has[fmt.Sprint(e.Kind, " of ", e.Subject)] = true
		has[fmt.Sprint(e.Kind, " of ", e.Subject, " as ", e.Outcome)] = true
		has[fmt.Sprint(e.Kind, " of ", e.User, " at ", e.Company)] = true
	}
	for _, e := range feed {
		need("OnEvent has " + e.ID)
		for slot := range replicas {
			need(fmt.Sprint("cursor ", slot, " has ", e.ID))
		}
		if e.Pending != "" {
			need("the resuming of " + e.Pending)
		}
		waits := slices.ContainsFunc(a.ledger, func(entry *poppy.Approval) bool { return entry.ID == e.Subject && entry.Outcome == operations.Pending })
		if waits && e.Company != unansweredDomain && has["OnEvent has "+e.ID] {
			a.unsent = append(a.unsent, e)
		}
		if e.Reason == poppy.ReasonDone {
			need(fmt.Sprint(poppy.EventSignedIn, " of ", e.User, " at ", e.Company))
		}
		if e.Kind == poppy.EventSignInNeeded || e.Pending != "" && e.Outcome == "" {
			need(fmt.Sprint(poppy.EventSignInNeeded, " of ", e.Subject))
			need(fmt.Sprint(poppy.EventSignInEnded, " of ", e.Subject))
			need(fmt.Sprint(poppy.EventCallReady, " of ", e.Subject))
		}
	}
	// A call that died before it returned is in no journal, but its terms are in the ledger.
	for _, entry := range a.ledger {
		end := poppy.EventApprovalSettled
		if entry.Reason == poppy.ReasonExpired {
			end = poppy.EventApprovalExpired
		}
		need(fmt.Sprint(poppy.EventApprovalWaiting, " of ", entry.ID))
		need(fmt.Sprint(end, " of ", entry.ID, " as ", entry.Outcome))
		// On a slow machine terms can expire before their call returns, which then is not parked.
		if end != poppy.EventApprovalExpired || !has["the expiry in "+entry.Origin] {
			need(fmt.Sprint(poppy.EventCallReady, " of ", entry.ID))
		}
	}
	return a
}

// check finds what happened twice, and words that are not true.
func (a audit) check(t *testing.T, performed []poppytest.Performed) {
	bought, told, first := map[any]int{}, map[any]int{}, map[string]bool{}
	for _, p := range performed {
		bought[p.Terms["note"]]++
	}
	for _, e := range a.journal {
		if e.Kind != "resumed" {
			continue
		}
		if !e.Replayed && first[e.ID] || e.Words != a.taken[e.ID].Words {
			t.Errorf("thread %s was resumed anew, with %q after %q", e.Thread, e.Words, a.taken[e.ID].Words)
		}
		first[e.ID] = first[e.ID] || !e.Replayed
	}
	for _, turn := range a.taken {
		if strings.Contains(turn.Words, "and it was done") {
			told[turn.Thread]++
		}
	}
	asked := map[string]bool{}
	for _, entry := range a.ledger {
		if asked[entry.Origin] {
			t.Errorf("thread %s asked for terms twice", entry.Origin)
		}
		asked[entry.Origin] = true
		var want int
		if entry.Outcome == operations.Performed {
			want = 1
		}
		if bought[entry.Origin] != want || told[entry.Origin] != want {
			t.Errorf("thread %s is %s in the ledger, bought %d times, and was told so %d times", entry.Origin, entry.Outcome, bought[entry.Origin], told[entry.Origin])
		}
		delete(bought, entry.Origin)
	}
	if len(bought) > 0 || len(performed) == 0 {
		t.Errorf("of %d purchases, these are in no ledger: %v", len(performed), bought)
	}
}
