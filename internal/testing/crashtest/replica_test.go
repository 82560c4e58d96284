package crashtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	replicaVariable = "POPPY_CRASHTEST_REPLICA"
	// unansweredDomain is a Company whose terms no one answers, and which last a second.
	unansweredDomain = "brief.example"
	replicaUsers     = 24
	// mostWrites ends a life whose own moment is slow to come.
	mostWrites = 600
)

// A phase is what a replica is doing when it writes to the store.
type phase string

const (
	calling   phase = "calling"
	approving phase = "approving"
	signingIn phase = "signing in"
	resuming  phase = "resuming"
	working   phase = "working"
)

type phaseKey struct{}

func during(ctx context.Context, p phase) context.Context {
	return context.WithValue(ctx, phaseKey{}, p)
}

// A life is the setup of one replica of a hosted assistant, and the moment of its death.
type life struct {
	Setup setup
	// Slot names the cursor that it takes over.
	Slot int
	// It is killed at its Write'th write in Phase: before that, or After. With no Phase it
	// lives on, and makes no new calls.
	Phase phase
	Write int64
	After bool
}

// A fatalStore sends its process SIGKILL. A timer would seldom hit the gap between two writes.
type fatalStore struct {
	store.Store
	life            life
	inPhase, writes atomic.Int64
}

func (s *fatalStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	due := ctx.Value(phaseKey{}) == s.life.Phase && s.inPhase.Add(1) == s.life.Write || s.writes.Add(1) == mostWrites
	if !due {
		return s.Store.Swap(ctx, key, old, value, expires)
	}
	if s.life.After {
		_, _ = s.Store.Swap(ctx, key, old, value, expires)
	}
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		log.Fatal(err)
	}
	select {}
}

func hosted(c *poppy.Config) {
	c.Plugins, c.Limits.Lease = []poppy.Plugin{tools.Plugin(nil)}, time.Second
}

// serve runs a replica until it is killed.
func serve(text string) error {
	go exitWithParent()
	var l life
	if err := json.Unmarshal([]byte(text), &l); err != nil {
		return err
	}
	ctx := context.Background()
	in, err := l.Setup.start(ctx, hosted, func(c *poppy.Config) {
		if l.Phase != "" {
			c.Store = &fatalStore{Store: c.Store, life: l}
		}
	})
	if err != nil {
		return err
	}
	go func() { log.Fatal(in.follow(ctx, l.Slot)) }()
	if l.Phase != "" {
		go func() { log.Fatal(in.call(during(ctx, calling))) }()
	}
	return in.agent.Work(during(ctx, working), &poppy.WorkOptions{OnEvent: in.onEvent, Interval: 100 * time.Millisecond, Concurrency: 4})
}

func (in *instance) companies(user string) (*tools.Companies, error) {
	return tools.NewCompanies(in.agent.User(user), &tools.CompaniesOptions{Allow: []string{"*"}})
}

// call begins one thread after another, each with a purchase whose note is the thread's name.
func (in *instance) call(ctx context.Context) error {
	random := rand.New(rand.NewPCG(seed, uint64(in.Number)))
	for step := 0; ; step++ {
		thread, domain := fmt.Sprintf("%d.%d", in.Number, step), in.Domain
		if random.IntN(5) == 0 {
			domain = unansweredDomain
		}
		companies, err := in.companies(userName(random.IntN(replicaUsers)))
		if err != nil {
			return err
		}
		args := fmt.Appendf(nil, `{"domain":%q,"name":"purchase","arguments":{"body":{"sku":"tea-green","quantity":1,"note":%q}}}`, domain, thread)
		r := companies.Call(poppy.WithOrigin(ctx, thread), "poppy_call_tool", args)
		in.note(event{Kind: "returned", Thread: thread, Words: r.Text})
		if r.Pending != "" {
			in.note(event{Kind: "parked", Thread: thread, ID: r.Pending})
		}
		_ = companies.Close()
		time.Sleep(150 * time.Millisecond)
	}
}

// follow reads the feed from the cursor that the slot's last replica stored.
func (in *instance) follow(ctx context.Context, slot int) error {
	key := fmt.Sprint("app/cursor/", slot)
	cursor, err := in.store.Get(ctx, key)
	if err != nil {
		return err
	}
	for e, err := range in.agent.FollowEvents(during(ctx, working), string(cursor.Value)) {
		if errors.Is(err, poppy.ErrStoreUnavailable) {
			continue
		}
		if err != nil {
			return err
		}
		in.note(event{Kind: fmt.Sprint("cursor ", slot), ID: e.ID})
		// A dead replica's last write can land late, so the version is read each time.
		cursor, _ = in.store.Get(ctx, key)
		_, _ = in.store.Swap(ctx, key, cursor.Version, []byte(e.Cursor), time.Time{})
	}
	return errors.New("the feed ended")
}

// draw returns the same number below n for the same name, on every replica.
func draw(name string, n uint32) uint32 { return crc32.ChecksumIEEE([]byte(name)) % n }

func ignoresSignIns(user string) bool { return draw(user, 8) == 0 }

func (in *instance) onEvent(ctx context.Context, e *poppy.Event) (err error) {
	user := in.agent.User(e.User)
	switch {
	case e.Pending != "":
		err = in.resume(during(ctx, resuming), e)
	case e.Kind == poppy.EventApprovalWaiting && e.Company != unansweredDomain:
		err = answerTerms(during(ctx, approving), user, e)
	case e.Kind == poppy.EventSignInNeeded && !ignoresSignIns(e.User):
		err = answerSignIn(during(ctx, signingIn), user, e)
	}
	if err == nil {
		in.note(event{Kind: "OnEvent", ID: e.ID})
	}
	return err
}

// answerTerms leaves a doubt to the worker.
func answerTerms(ctx context.Context, user *poppy.User, e *poppy.Event) error {
	a, err := user.Approval(ctx, e.Subject)
	switch {
	case err != nil || a.Outcome != operations.Pending:
		return err
	case draw(e.Origin, 3) == 0:
		return user.Deny(ctx, a.ID)
	}
	_, err = user.Approve(ctx, a.ID, nil)
	return err
}

func answerSignIn(ctx context.Context, user *poppy.User, e *poppy.Event) (err error) {
	if draw(e.User, 8) == 1 {
		err = user.CancelSignIn(ctx, e.Subject)
	} else {
		err = user.SignIn(ctx, e.Subject, agenttest.Flow(poppytest.Alice))
	}
	if errors.Is(err, poppy.ErrNotFound) {
		return nil
	}
	return err
}

const takenPrefix = "app/taken/"

// resume adds a call's words to the application's record, unless they are there.
func (in *instance) resume(ctx context.Context, e *poppy.Event) error {
	companies, err := in.companies(e.User)
	if err != nil {
		return err
	}
	defer func() { _ = companies.Close() }()
	r, err := companies.Resume(ctx, e.Pending)
	if err != nil {
		return err
	}
	turn := event{Kind: "resumed", Thread: e.Origin, ID: e.Pending, Words: r.Text, Replayed: r.Replayed}
	in.note(turn)
	if r.Pending == e.Pending {
		log.Fatalf("a call that was ready still waits: %s", r.Text)
	}
	if r.Pending != "" {
		in.note(event{Kind: "parked", Thread: e.Origin, ID: r.Pending})
	}
	text, err := json.Marshal(turn)
	if err == nil {
		_, err = in.store.Swap(ctx, takenPrefix+e.Pending, 0, text, time.Time{})
	}
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}
