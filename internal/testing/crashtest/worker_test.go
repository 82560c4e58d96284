package crashtest

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

const (
	workerVariable = "POPPY_CRASHTEST_WORKER"
	users          = 10
	lease          = 400 * time.Millisecond
)

func TestMain(m *testing.M) {
	if text := os.Getenv(workerVariable); text != "" {
		log.Fatal(work(text))
	}
	if text := os.Getenv(replicaVariable); text != "" {
		log.Fatal(serve(text))
	}
	os.Exit(m.Run())
}

// A setup is all that one instance needs to know.
type setup struct {
	Database, Addr, Domain, API string
	Certificate, Key            []byte
	SealingKey, Journal         string
	Number                      int
}

// An event is a line of an instance's journal. It is written before the instance
// goes on, so a kill leaves a true record of how far it got.
type event struct {
	At   time.Time
	Kind string // "begin", "sign", "report" or "end", or one of a replica's
	// User is set on a begin, Digest on a sign, and ID and Outcome on a report.
	User, Digest, ID string
	Outcome          operations.Outcome
	// Thread, Words and Replayed are of a replica's call.
	Thread, Words string
	Replayed      bool
}

type instance struct {
	setup
	agent   *poppy.Agent
	journal *os.File
	store   closingStore
}

func (in *instance) note(e event) {
	e.At = time.Now()
	if err := json.NewEncoder(in.journal).Encode(e); err != nil {
		log.Fatal(err)
	}
}

// A notingKey tells, by the digest of a client assertion, who sent a refresh.
type notingKey struct {
	crypto.Signer
	in *instance
}

func (k notingKey) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	k.in.note(event{Kind: "sign", Digest: hex.EncodeToString(digest)})
	return k.Signer.Sign(random, digest, opts)
}

type closingStore interface {
	store.Store
	io.Closer
}

func openStore(ctx context.Context, database string) (closingStore, error) {
	if strings.Contains(database, "://") {
		return postgres.Open(ctx, database, nil)
	}
	return sqlite.Open(ctx, database, nil)
}

func (s setup) start(ctx context.Context, edits ...func(*poppy.Config)) (*instance, error) {
	key, keyErr := x509.ParsePKCS8PrivateKey(s.Key)
	sealingKey, sealingErr := poppy.ParseSealingKey(s.SealingKey)
	journal, journalErr := os.OpenFile(s.Journal, os.O_WRONLY|os.O_APPEND, 0)
	records, storeErr := openStore(ctx, s.Database)
	err := errors.Join(keyErr, sealingErr, journalErr, storeErr)
	if err != nil {
		return nil, err
	}
	in, roots := &instance{setup: s, journal: journal, store: records}, x509.NewCertPool()
	roots.AppendCertsFromPEM(s.Certificate)
	config := poppy.Config{
		ClientID: agenttest.ClientID, Keys: []crypto.Signer{notingKey{key.(crypto.Signer), in}},
		Store: records, SealingKeys: []poppy.SealingKey{sealingKey}, Limits: poppy.Limits{Lease: lease},
		Network: poppy.Network{RootCAs: roots, InsecureAllowAnyAddress: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
		}},
		Checks: map[string]poppy.Check{"tea": func(_ context.Context, a *poppy.Approval, _ *poppy.Permission) (poppy.CheckResult, error) {
			return poppy.CheckResult{Covered: bytes.Contains(a.Terms, []byte("tea-green"))}, nil
		}},
	}
	for _, edit := range edits {
		edit(&config)
	}
	in.agent, err = poppy.New(config)
	return in, err
}

func userName(i int) string { return fmt.Sprint("user-", i) }

func exitWithParent() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// work takes one step after another until it is killed, or its parent is gone.
func work(text string) error {
	go exitWithParent()
	var s setup
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	ctx := context.Background()
	in, err := s.start(ctx)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(seed, uint64(s.Number)))
	for step := 0; ; step++ {
		user := in.agent.User(userName(random.IntN(users)))
		in.note(event{Kind: "begin", User: user.Name()})
		in.step(ctx, user, random.IntN(6), fmt.Sprintf("%d.%d", s.Number, step))
		in.note(event{Kind: "end"})
		time.Sleep(10 * time.Millisecond)
	}
}

// step lets errors pass, as a server would. What they claim is in the journal.
func (in *instance) step(ctx context.Context, user *poppy.User, choice int, note string) {
	var asked string
	s, err := user.Open(ctx, in.Domain, &poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
		if choice == 1 {
			return poppy.Answer{}, nil // for any instance to approve
		}
		asked = a.ID
		return poppy.Yes("tap"), nil
	}})
	if err != nil {
		return
	}
	switch choice {
	case 0:
		_, _, _ = agenttest.Do(ctx, s, http.MethodGet, in.API+"/orders", "")
	case 1, 2, 3:
		sku := map[bool]string{true: "tea-green", false: "kettle-steel"}[choice == 3]
		status, _, err := agenttest.Do(ctx, s, http.MethodPost, in.API+"/purchases", fmt.Sprintf(`{"sku":%q,"note":%q}`, sku, note))
		if asked != "" && status == http.StatusOK {
			in.note(event{Kind: "report", ID: asked, Outcome: operations.Performed})
		}
		in.report(nil, err)
	default:
		for a, err := range user.Approvals(ctx) {
			if err == nil {
				in.report(user.Approve(ctx, a.ID, nil))
			}
		}
	}
}

// report notes an outcome that was given as final.
func (in *instance) report(result *poppy.Result, err error) {
	if failure, ok := errors.AsType[*poppy.NotPerformedError](err); ok && failure.Approval.Outcome != operations.Pending {
		in.note(event{Kind: "report", ID: failure.Approval.ID, Outcome: operations.NotPerformed})
	} else if result != nil {
		in.note(event{Kind: "report", ID: result.Approval.ID, Outcome: operations.Performed})
	}
}
