package serve_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/serve"
)

func TestNew_Refuses(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		for reason, edit := range map[string]func(*serve.Options){
			"any caller could act":    func(o *serve.Options) { o.Issuer = "" },
			"https URL":               func(o *serve.Options) { o.Issuer = "http://login.example" },
			"calls itself":            func(o *serve.Options) { o.Issuer += "/" },
			"own login":               func(o *serve.Options) { o.LoginClientID = "" },
			"could pass for":          func(o *serve.Options) { o.LoginClientID = origin + "/mcp" },
			"cannot name a User":      func(o *serve.Options) { o.UserClaim = "email" },
			"no path":                 func(o *serve.Options) { o.URL = origin + "/below" },
			"has to be on agent.exam": func(o *serve.Options) { o.URL = "https://other.example" },
			"a..example":              func(o *serve.Options) { o.Allow = []string{"a..example"} },
		} {
			opts := f.options()
			edit(&opts)
			if _, err := serve.New(f.Context(), agenttest.Config(f.Company), opts); err == nil || !strings.Contains(err.Error(), reason) {
				f.Errorf("want %q, got %v", reason, err)
			}
		}
	})
}

func TestHealth_FollowsTheStore(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		for _, status := range []int{http.StatusOK, http.StatusServiceUnavailable, http.StatusOK} {
			f.storeDown.Store(status != http.StatusOK)
			time.Sleep(2 * time.Second)
			f.bearer("").do(status, "/healthz", "")
		}
	})
}

func TestLimits_RateAndSize(t *testing.T) {
	inService(t, nil, func(o *serve.Options) { o.Rate = 1 }, func(f *fixture) {
		browser := f.browser("alice")
		browser.do(http.StatusOK, "/", "")
		time.Sleep(time.Minute)
		alice, stranger := f.bearer(f.issuer.token("alice", nil)), f.bearer("junk")
		for c, status := range map[*caller]int{alice: http.StatusOK, stranger: http.StatusUnauthorized} {
			for range 20 {
				c.do(status, "/mcp", ping)
			}
			c.do(http.StatusTooManyRequests, "/mcp", ping)
		}
		stranger.do(http.StatusTooManyRequests, "/login", "")
		stranger.do(http.StatusOK, "/agent.json", "")
		browser.do(http.StatusOK, "/poppy/", "")
		f.bearer(f.issuer.token("bob", nil)).do(http.StatusOK, "/mcp", ping)
		time.Sleep(time.Second)
		alice.do(http.StatusOK, "/mcp", ping)

		large := strings.Repeat(" ", 1<<20) + ping
		for _, body := range []io.Reader{strings.NewReader(large), io.MultiReader(strings.NewReader(large))} {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", body)
			r.Header.Set("Authorization", "Bearer "+f.issuer.token("carol", nil))
			f.instances[0].ServeHTTP(w, r)
			if w.Code != http.StatusRequestEntityTooLarge {
				f.Errorf("status %d for a length of %d", w.Code, r.ContentLength)
			}
		}
	})
}

func (f *fixture) stream(token, path, lastID string) *bufio.Scanner {
	req, err := http.NewRequestWithContext(f.Context(), http.MethodGet, origin+path, nil)
	f.Must(err)
	req.Header.Set("Accept", "text/event-stream")
	req.Header.Set("Last-Event-ID", lastID)
	resp, err := f.bearer(token).client.Do(req)
	f.Must(err)
	f.Cleanup(func() { _ = resp.Body.Close() })
	return bufio.NewScanner(resp.Body)
}

func rest(stream *bufio.Scanner) (text string) {
	for stream.Scan() {
		text += stream.Text() + "\n"
	}
	return text
}

func TestEvents_CursorsStreamsAndOperators(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice, bob := f.assistant("alice", withRequests, nil), f.assistant("bob", withRequests, nil)
		approval := alice.call("subscribe", newsletter)
		first, cursor := alice.events("/events")
		if others, _ := bob.events("/events?after=" + cursor); len(first) != 1 || first[0].URL != approval.url || len(others) != 0 {
			f.Fatalf("Alice has %+v, and Bob %+v", first, others)
		}
		alice.do(http.StatusBadRequest, "/events/?after=junk", "")
		alice.do(http.StatusBadRequest, "/events?cursor="+cursor, "")

		brief := claims{"exp": time.Now().Add(time.Minute).Unix()}
		hers, his := f.stream(f.issuer.token("alice", brief), "/events", cursor), f.stream(f.issuer.token("bob", brief), "/events", "")
		f.browser("alice").answer(approval.url, "answer=no")
		streamed := rest(hers)
		f.contains(streamed, "id: ", "approval_settled", approval.pending)
		f.lacks(streamed, first[0].ID)
		f.lacks(rest(his), "data:")
		if lasted := time.Since(time.Unix(brief["exp"].(int64), 0)); lasted != 30*time.Second {
			f.Errorf("the stream ended %s after its token, which is taken for 30s more", lasted)
		}

		synctest.Wait() // The workers look at this moment too, which could make Bob's event late.
		bob.call("subscribe", newsletter)
		operator := claims{"scope": "poppy:operator"}
		f.bearer(f.issuer.token("alice", operator)).do(http.StatusForbidden, "/events/all", "")
		f.bearer(f.issuer.token("backend", nil)).do(http.StatusForbidden, "/events/all", "")
		backend := f.bearer(f.issuer.token("backend", operator))
		backend.do(http.StatusForbidden, "/mcp", ping)
		all, cursor := backend.events("/events/all")
		if len(all) != 4 || all[0].User != "alice" || all[3].User != "bob" {
			f.Errorf("got %+v", all)
		}
		bob.do(http.StatusBadRequest, "/events?after="+cursor, "")
	})
}

func TestShutdown_EndsStreamsAndFinishesApprovals(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		var done bool
		f.Company.HandleAPI(poppytest.Route{
			Method: http.MethodPost, Path: "/slow", Name: "slow",
			Terms: func(*http.Request) (poppytest.Terms, error) {
				return poppytest.Terms{Summary: "Slow", Values: claims{"a": 1}}, nil
			},
			Handler: func(http.ResponseWriter, *http.Request) {
				time.Sleep(5 * time.Second)
				done = true
			},
		})
		approval, browser := f.assistant("alice", withRequests, nil).call("slow", "{}"), f.browser("alice")
		stream := f.stream(f.issuer.token("alice", nil), "/events", "")
		var all sync.WaitGroup
		all.Go(func() { browser.answer(approval.url, "answer=yes") })
		synctest.Wait()
		began := time.Now()
		for _, h := range f.instances {
			all.Go(func() { f.Must(h.Shutdown(f.Context())) })
		}
		rest(stream)
		f.bearer("").do(http.StatusServiceUnavailable, "/healthz", "")
		all.Wait()
		a := agenttest.All(f, f.instances[0].Agent().User("alice").Ledger(f.Context()))[0]
		if took := time.Since(began); !done || a.Outcome != "performed" || took != 5*time.Second {
			f.Errorf("after %s the approval is %s", took, a.Outcome)
		}
	})
}
