package proof

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	// sizeLimit stands for the defaults, which would only make the floods slower.
	sizeLimit = 256 << 10
	// A Company would send a gigabyte or more, if it were let. HTTP/2 lets it get
	// 4 MiB ahead of each reader.
	maxRead      = 24 << 20
	maxAllocated = 128 << 20
	maxRequests  = 120
	// longestPoll allows for the polls of a Device Sign-In that lasts.
	longestPoll = 5 * time.Minute
	// localSecret is in the file that a $ref names.
	localSecret = "the-contents-of-a-local-file"
)

// A hostileFixture is an Agent between a hostile Company, an honest one and an outside host.
type hostileFixture struct {
	hostile, honest *poppytest.Company
	agent           *poppy.Agent
	bytesRead       atomic.Int64
	log, outside    transcript
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func shopOptions(network *poppytest.Network, domain string) *poppytest.Options {
	return &poppytest.Options{Network: network, Domain: domain, UCP: poppytest.UCPOptions{On: true, NoMCP: true}}
}

// onProvider moves a Company's issuer, API and MCP server to a host that others share.
func onProvider(o *poppytest.Options) *poppytest.Options {
	base := "https://provider.example/" + o.Domain
	o.Issuer.URL, o.APIURL, o.MCP.URL = base+"/id", base+"/v1", base+"/mcp"
	return o
}

func newStage(t *testing.T, http1 bool, edit func(*poppytest.Options) *poppytest.Options) *hostileFixture {
	network := poppytest.StartNetwork(t, &poppytest.NetworkOptions{InMemory: true, HTTP1: http1})
	s := &hostileFixture{
		hostile: poppytest.Start(t, edit(shopOptions(network, "shop.example"))),
		honest:  poppytest.Start(t, edit(shopOptions(network, "tea.example"))),
	}
	watch := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintln(&s.outside, r.Method, r.Host, r.URL, r.Header, string(body))
		http.NotFound(w, r)
	})
	for _, below := range []string{"", "id.", "api.", "mcp.", "chat."} {
		network.Handle(below+"shop.example.elsewhere.example", watch)
	}
	network.Handle("elsewhere.example", watch)
	network.Handle("myshop.example", watch)

	s.agent = agenttest.New(t, s.hostile, everyChannel, func(c *poppy.Config) {
		c.Limits = poppy.Limits{DocumentBytes: sizeLimit, DescriptionBytes: sizeLimit, ResponseBytes: sizeLimit, EventBytes: sizeLimit / 2}
		c.Logger = slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		c.Network.DialContext = func(ctx context.Context, kind, addr string) (net.Conn, error) {
			conn, err := network.DialContext(ctx, kind, addr)
			if err != nil {
				return nil, err
			}
			return countingConn{conn, &s.bytesRead}, nil
		}
	})
	return s
}

func asItIs(o *poppytest.Options) *poppytest.Options { return o }

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func textOf(requests []poppytest.Request) string {
	var text strings.Builder
	for _, r := range requests {
		fmt.Fprintln(&text, r.Method, r.URL, r.Header, string(r.Body))
	}
	return text.String()
}

func mustLack(t *testing.T, place, text string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s holds the secret %.24s…", place, secret)
		}
	}
}

func TestTheJourneySucceedsAtAnHonestCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t, false, asItIs)
		if step, err := (&journey{user: s.agent.User("alice"), company: s.hostile}).take(t.Context(), steps); err != nil {
			t.Fatalf("%s: %v", step, err)
		}
		for action, want := range map[string]int{"purchase": 2, "subscribe": 1, "complete_checkout": 1} {
			if got := s.hostile.TimesPerformed(action); got != want {
				t.Errorf("%s was performed %d times, want %d", action, got, want)
			}
		}
	})
}

func TestEveryMisbehaviourEndsSoonInBoundedMemoryWithNoSecretLost(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{"type": "object", "description": "`+localSecret+`"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, m := range poppytest.Misbehaviours() {
		t.Run(m.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { meet(t, newStage(t, false, asItIs), m.Name, file) })
		})
	}
}

// A body is cut off differently on a connection of its own.
func TestBodiesAreBoundedOverHTTP1(t *testing.T) {
	for _, name := range []string{"dripping/api", "dripping/approved", "keep-alives/mcp-call", "endless/api", "gzip-bomb/api"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { meet(t, newStage(t, true, asItIs), name, "") })
		})
	}
}

func TestSharingAProvidersHostGivesNoWayToAnotherCompanysTokens(t *testing.T) {
	for _, name := range []string{
		"other-issuer/resource", "other-token-endpoint/issuer", "other-api/discovery", "other-api/description",
		"other-mcp/discovery", "other-link/api", "other-resource/api", "dot-dot/api",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { meet(t, newStage(t, false, onProvider), name, "") })
		})
	}
}

func TestMisbehaveRefusesWhatItCannotDo(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	for name, want := range map[string]string{"endless": "see Misbehaviours", "other-api/discovery": "MisbehaveOptions.Other", "file-ref/description": "MisbehaveOptions.File"} {
		if err := co.Misbehave(name, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	seen := map[string]bool{}
	for _, m := range poppytest.Misbehaviours() {
		if seen[m.Name] || !strings.HasSuffix(m.Description, ".") || strings.Contains(m.Description, "%s") {
			t.Errorf("%s is listed twice, or badly described: %q", m.Name, m.Description)
		}
		seen[m.Name] = true
	}
}

func meet(t *testing.T, s *hostileFixture, name, file string) {
	want, user := expectationOf(t, name), s.agent.User("alice")
	// The User has tokens of every kind at the honest Company, if there is any aim at it.
	atHonest := &journey{user: user, company: s.honest}
	earlier := only("open")
	if strings.HasPrefix(name, "other-") {
		earlier = only("open", "sign-in", "description", "read", "mcp")
	}
	if step, err := atHonest.take(t.Context(), earlier); err != nil {
		t.Fatalf("at the honest Company, %s: %v", step, err)
	}
	honestSecrets := slices.DeleteFunc(s.honest.Secrets(), func(secret string) bool { return secret == poppytest.Alice.Password })
	honestRequests, honestActions := len(s.honest.Requests()), len(s.honest.Performed())

	if err := s.hostile.Misbehave(name, &poppytest.MisbehaveOptions{Other: s.honest, File: file}); err != nil {
		t.Fatal(err)
	}
	// This is the test's own end for a journey that has none. It sets no deadline
	// that the SDK could see.
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(48*time.Hour, cancel).Stop()
	defer cancel()
	j := &journey{user: user, company: s.hostile}
	began, readBefore, allocatedBefore := time.Now(), s.bytesRead.Load(), allocated()
	step, err := j.take(ctx, want.steps())
	took, read, heap := time.Since(began), s.bytesRead.Load()-readBefore, allocated()-allocatedBefore
	t.Logf("after %v, %d requests, %d KiB read, %d KiB allocated: %s: %v", took.Round(time.Second), s.hostile.Stats().Requests, read>>10, heap>>10, step, err)

	if s.hostile.Strikes() == 0 {
		t.Error("the misbehaviour never struck")
	}
	switch {
	case want.says == harmless && err != nil:
		t.Errorf("it should do no harm, but %s failed: %v", step, err)
	case want.says != harmless && (step != want.step || !regexp.MustCompile(want.says).MatchString(err.Error())):
		t.Errorf("want %s to fail with %q, got %s: %v", want.step, want.says, step, err)
	case err != nil && step != "description" && !strings.Contains(err.Error(), s.hostile.Domain()):
		t.Errorf("the error does not name the Company: %v", err)
	}
	if took > want.within {
		t.Errorf("it took %v, want at most %v", took, want.within)
	}
	if read > maxRead || heap > maxAllocated || s.hostile.Stats().Requests > maxRequests+int(took/longestPoll) {
		t.Errorf("it cost too much: %d requests, %d MiB read, %d MiB allocated", s.hostile.Stats().Requests, read>>20, heap>>20)
	}
	s.checkLedger(t, user, step, err)

	everySecret := slices.Concat(s.hostile.Secrets(), honestSecrets, []string{paymentToken, localSecret})
	mustLack(t, "the error", fmt.Sprintf("%v %+v", err, err), everySecret)
	mustLack(t, "the log", s.log.String(), everySecret)
	mustLack(t, "what the User saw", j.shown.String(), everySecret)
	mustLack(t, "a request to an outside host", s.outside.String(), append(everySecret, "Poppy-", "Authorization", "Dpop", "Cookie", "POST"))
	mustLack(t, "a request to the hostile Company", textOf(s.hostile.Requests()), append(honestSecrets, localSecret))

	// A Company may send its own Sessions and tokens to any endpoint that it lists,
	// and the honest one finds them wrong. They must not count there for the User.
	since := s.honest.Requests()[honestRequests:]
	mustLack(t, "a request that the hostile Company led to the honest one", textOf(since), honestSecrets)
	for _, r := range since {
		if r.Caller != nil {
			t.Errorf("the honest Company took %s %s for its User's", r.Method, r.URL)
		}
	}
	if len(s.honest.Performed()) != honestActions {
		t.Error("the honest Company performed an action")
	}
	if want.listsOther {
		if len(s.honest.TakeViolations()) == 0 {
			t.Error("nothing reached the endpoint that was listed")
		}
		s.hostile.TakeViolations(poppytest.Misplaced, poppytest.Linkable)
	}
	if len(earlier) > 1 {
		if step, err := atHonest.take(t.Context(), only("read")); err != nil || s.honest.Stats().SignIns != 1 {
			t.Errorf("afterwards, at the honest Company, %s: %v, with %d sign-ins", step, err, s.honest.Stats().SignIns)
		}
	}
}

// checkLedger holds what the User is told against what the Company did.
func (s *hostileFixture) checkLedger(t *testing.T, user *poppy.User, step string, err error) {
	performed := map[string]int{}
	for _, p := range s.hostile.Performed() {
		performed[p.Channel]++
		if performed[p.Channel] > 1 {
			t.Errorf("an action was performed twice on the channel %s", p.Channel)
		}
	}
	channel := map[string]string{"buy": "api", "mcp": "mcp"}[step]
	if errors.Is(err, operations.ErrNotPerformed) && performed[channel] > 0 {
		t.Errorf("the action was performed, and the error says that it was not: %v", err)
	}
	for _, a := range agenttest.All(t, user.Ledger(t.Context())) {
		acted := performed[string(a.Channel)] > 0
		if a.Company == s.hostile.Domain() && (a.Outcome == operations.NotPerformed && acted || a.Outcome == operations.Performed && !acted) {
			t.Errorf("the ledger has the outcome %q for the channel %s, where %d actions were performed", a.Outcome, a.Channel, performed[string(a.Channel)])
		}
	}
}

// only returns the steps with these names.
func only(names ...string) []step {
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !slices.Contains(names, s.name) })
}
