package poppy_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

const (
	poppyJSONPath      = "/.well-known/poppy.json"
	issuerMetadataPath = "/.well-known/oauth-authorization-server"
	descriptionPath    = "/v1/openapi.json"
)

// A documentsFixture has a sealed store that holds Alice's sign-in and the Company's documents.
type documentsFixture struct {
	agenttest.Fixture
	sealing poppy.SealingKey
	first   *poppy.Agent

	mu        sync.Mutex
	exchanges []poppy.Exchange
}

func withStoredDocuments(t *testing.T, test func(*documentsFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &documentsFixture{Fixture: agenttest.Start(t, &poppytest.Options{InMemory: true}), sealing: poppy.NewSealingKey()}
		f.first = f.process()
		agenttest.SignIn(t, agenttest.Open(t, f.first.User("alice"), f.Company, nil))
		f.Must(f.call(t.Context(), f.first))
		f.sent()
		test(f)
	})
}

func (f *documentsFixture) process(edits ...func(*poppy.Config)) *poppy.Agent {
	return f.Instance(append(edits, func(c *poppy.Config) {
		c.SealingKeys = []poppy.SealingKey{f.sealing}
		c.OnExchange = func(_ context.Context, e poppy.Exchange) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.exchanges = append(f.exchanges, e)
		}
	})...)
}

func (f *documentsFixture) call(ctx context.Context, agent *poppy.Agent) error {
	s, err := agent.User("alice").Open(ctx, f.Company.Domain(), nil)
	if err != nil {
		return err
	}
	status, _, err := agenttest.Do(ctx, s, http.MethodGet, f.Company.APIURL("/orders"), "")
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("status %d", status)
	}
	return err
}

// sent returns the requests since it was last called: for documents, and the others.
func (f *documentsFixture) sent() (documents, others []poppy.Exchange) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.exchanges {
		if e.Purpose == "discovery" || e.Purpose == "description" {
			documents = append(documents, e)
		} else {
			others = append(others, e)
		}
	}
	f.exchanges = nil
	return documents, others
}

// wantFetches makes a call in agent.
func (f *documentsFixture) wantFetches(agent *poppy.Agent, want int) {
	f.Helper()
	f.Must(f.call(f.Context(), agent))
	if documents, _ := f.sent(); len(documents) != want {
		f.Errorf("%d documents were fetched, want %d: %v", len(documents), want, documents)
	}
}

// rewrite serves a document as it is now, after edit, and with a header of the test's own.
func (f *documentsFixture) rewrite(host, path string, edit func(w http.ResponseWriter, r *http.Request, body string) string) {
	resp, err := f.Company.Client().Get("https://" + host + path)
	f.Must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	f.Must(err)
	f.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, edit(w, r, string(body)))
	})})
}

func (f *documentsFixture) delay(path string, d time.Duration) {
	f.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: path, Duration: d, Times: poppytest.Always})
}

func (f *documentsFixture) records() []store.Record {
	records, err := f.Store.List(f.Context(), "shared/document/", "", 100)
	f.Must(err)
	if len(records) == 0 {
		f.Fatal("no document is stored")
	}
	return records
}

func TestDocuments_AgeCountsFromTheFetch(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		time.Sleep(59 * time.Second)
		f.wantFetches(f.process(), 0)
		time.Sleep(240 * time.Second)
		agent := f.process()
		f.wantFetches(agent, 1) // The API's missing metadata is fresh for a minute.
		time.Sleep(time.Second)
		f.wantFetches(agent, 4)
		f.wantFetches(f.first, 0) // It takes what the other has just fetched.
	})
}

func TestDocuments_Validators(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		f.rewrite(f.Company.Domain(), poppyJSONPath, func(w http.ResponseWriter, r *http.Request, body string) string {
			w.Header().Set("ETag", `"1"`)
			if r.Header.Get("If-None-Match") == `"1"` {
				w.WriteHeader(http.StatusNotModified)
				return ""
			}
			return body
		})
		for _, want := range []int{http.StatusOK, http.StatusNotModified, http.StatusNotModified} {
			time.Sleep(time.Hour)
			f.Must(f.call(f.Context(), f.process()))
			documents, _ := f.sent()
			if !slices.ContainsFunc(documents, func(e poppy.Exchange) bool { return e.Path == poppyJSONPath && e.Status == want }) {
				f.Errorf("poppy.json did not answer %d: %v", want, documents)
			}
			f.wantFetches(f.process(), 0)
		}
	})
}

func TestDocuments_NotForSharing(t *testing.T) {
	for _, control := range []string{"no-store", "Private, max-age=600"} {
		withStoredDocuments(t, func(f *documentsFixture) {
			f.rewrite(f.Company.Domain(), poppyJSONPath, func(w http.ResponseWriter, _ *http.Request, body string) string {
				w.Header().Set("Cache-Control", control)
				return body
			})
			before := len(f.records())
			time.Sleep(time.Hour)
			f.wantFetches(f.process(), 5)
			f.wantFetches(f.process(), 3)
			if after := len(f.records()); after >= before {
				f.Errorf("%s: %d records, and %d before", control, after, before)
			}
		})
	}
}

func TestDocuments_ReadersOwnRules(t *testing.T) {
	refuse := func(context.Context, string, string) error { return errors.New("refused") }
	onlyOwnHost := func(ctx context.Context, company, host string) error {
		if host == "id.elsewhere.example" {
			return refuse(ctx, company, host)
		}
		return nil
	}
	for name, edit := range map[string]func(*poppy.Config){
		"Companies":        func(c *poppy.Config) { c.Companies = []string{"other.example"} },
		"DocumentBytes":    func(c *poppy.Config) { c.Limits.DocumentBytes = 100 },
		"DescriptionBytes": func(c *poppy.Config) { c.Limits.DescriptionBytes = 100 },
		"RootCAs":          func(c *poppy.Config) { c.Network.RootCAs = x509.NewCertPool() },
		"VetHost":          func(c *poppy.Config) { c.Network.VetHost = onlyOwnHost },
	} {
		t.Run(name, func(t *testing.T) {
			withStoredDocuments(t, func(f *documentsFixture) {
				if name == "VetHost" {
					f.Company = poppytest.Start(f.T, &poppytest.Options{InMemory: true, Issuer: poppytest.IssuerOptions{URL: "https://id.elsewhere.example"}})
					f.Store = store.NewMemory()
					agenttest.Open(f, f.process().User("alice"), f.Company, nil)
					f.sent()
				}
				err := f.call(f.Context(), f.process(edit))
				if _, others := f.sent(); err == nil || len(others) > 0 {
					f.Errorf("got %v, after %v", err, others)
				}
			})
		})
	}
}

func TestDocuments_StoreShowsNoCompany(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		const sealingBytes = 54
		for _, r := range f.records() {
			if strings.Contains(r.Key, "shop") || bytes.Contains(r.Value, []byte("shop.example")) || bits.OnesCount(uint(len(r.Value)-sealingBytes)) != 1 {
				f.Errorf("%s, of %d bytes, tells whose it is", r.Key, len(r.Value))
			}
			if left := time.Until(r.Expires); left != 7*24*time.Hour {
				f.Errorf("%s lasts %v", r.Key, left)
			}
		}
	})
}

func TestDocuments_Damaged(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		for _, r := range f.records() {
			r.Value[len(r.Value)/2] ^= 1
			_, err := f.Store.Swap(f.Context(), r.Key, r.Version, r.Value, r.Expires)
			f.Must(err)
		}
		f.wantFetches(f.process(), 5)
		f.wantFetches(f.process(), 0)
	})
}

// A troubledDocuments store does something else first, for the records of documents.
type troubledDocuments struct {
	store.Store
	trouble func(context.Context) error
}

func (s troubledDocuments) Get(ctx context.Context, key string) (store.Record, error) {
	if agenttest.IsDocument(key) {
		if err := s.trouble(ctx); err != nil {
			return store.Record{}, err
		}
	}
	return s.Store.Get(ctx, key)
}

func TestDocuments_FailingStore(t *testing.T) {
	for _, trouble := range []func(context.Context) error{
		func(context.Context) error { return errors.New("down") },
		func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		withStoredDocuments(t, func(f *documentsFixture) {
			f.Store = troubledDocuments{f.Store, trouble}
			agent, start := f.process(), time.Now()
			f.wantFetches(agent, 5)
			if took := time.Since(start); took > 2*time.Second {
				f.Errorf("the call took %v", took)
			}
			f.Must(agent.Close(f.Context()))
		})
	}
}

func TestDocuments_CloseFinishesWrites(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		time.Sleep(time.Hour)
		agent := f.process(func(c *poppy.Config) {
			c.Store = troubledDocuments{f.Store, func(context.Context) error { time.Sleep(100 * time.Millisecond); return nil }}
		})
		f.wantFetches(agent, 5)
		f.Must(agent.Close(f.Context()))
		f.wantFetches(f.process(), 0)
	})
}

func TestDocuments_IssuerNoLongerVouches(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		f.rewrite(f.Company.Domain(), poppyJSONPath, func(_ http.ResponseWriter, _ *http.Request, body string) string {
			return strings.ReplaceAll(body, descriptionPath, "/v1/unchecked.json")
		})
		f.rewrite("id."+f.Company.Domain(), issuerMetadataPath, func(_ http.ResponseWriter, _ *http.Request, body string) string {
			time.Sleep(2 * time.Second)
			return strings.ReplaceAll(body, `"https://`+f.Company.Domain()+`"`, `"https://other.example"`)
		})
		time.Sleep(6 * time.Minute)
		// The expired copy, then none, and then a store that never had one.
		for _, agent := range []*poppy.Agent{f.process(), f.first, f.process(func(c *poppy.Config) { c.Store = store.NewMemory() })} {
			err := f.call(f.Context(), agent)
			documents, others := f.sent()
			if !errors.Is(err, discovery.ErrInvalid) || len(others) > 0 {
				f.Errorf("got %v, after %v", err, others)
			}
			if slices.ContainsFunc(documents, func(e poppy.Exchange) bool { return e.Path == "/v1/unchecked.json" }) {
				f.Error("a URL of the new poppy.json was used before the issuer's check")
			}
		}
		f.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "/.well-known/oauth-protected-resource", Times: poppytest.Always})
		if err := f.call(f.Context(), f.process()); !errors.Is(err, discovery.ErrUndetermined) {
			f.Errorf("a disproved Company stood in: %v", err)
		}
	})
}

// moveDomain redirects every path, and makes sure that poppy.json is not the first to say where.
func moveDomain(from *poppytest.Company, to string) {
	from.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*", Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == poppyJSONPath {
			time.Sleep(time.Second)
		}
		http.Redirect(w, r, "https://"+to+r.URL.Path, http.StatusMovedPermanently)
	})})
}

func TestDocuments_KnownCompanyMovesToABlockedOne(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		tea := poppytest.Start(f, &poppytest.Options{Domain: "tea.example", Network: f.Company.Network()})
		f.Must(f.first.Block(f.Context(), tea.Domain()))
		before := len(tea.Requests())
		moveDomain(f.Company, tea.Domain())
		time.Sleep(6 * time.Minute)
		for _, agent := range []*poppy.Agent{f.process(), f.first} {
			err := f.call(f.Context(), agent)
			synctest.Wait()
			if sent := tea.Requests()[before:]; !errors.Is(err, poppy.ErrBlocked) || len(sent) > 0 {
				f.Errorf("got %v, after %v", err, sent)
			}
		}
	})
}

func TestDocuments_NoneAheadFromACompanyNotAllowed(t *testing.T) {
	agents := map[string]func(*documentsFixture) *poppy.Agent{
		"blocked": func(f *documentsFixture) *poppy.Agent {
			f.Must(f.first.Block(f.Context(), f.Company.Domain()))
			return f.process()
		},
		"not listed": func(f *documentsFixture) *poppy.Agent {
			return f.process(func(c *poppy.Config) { c.Companies = []string{"old.example"} })
		},
	}
	for name, start := range agents {
		t.Run(name, func(t *testing.T) {
			withStoredDocuments(t, func(f *documentsFixture) {
				old := poppytest.Start(f, &poppytest.Options{Domain: "old.example", Network: f.Company.Network()})
				moveDomain(old, f.Company.Domain())
				agent := start(f)
				before := len(f.Company.Requests())
				_, err := agent.Discover(f.Context(), "old.example")
				if sent := f.Company.Requests()[before:]; !errors.Is(err, discovery.ErrNotAllowed) || len(sent) > 0 {
					f.Errorf("got %v, after %v", err, sent)
				}
			})
		})
	}
}

func TestDocuments_OnAnotherHost(t *testing.T) {
	const metadataPath = "/.well-known/oauth-protected-resource"
	for path, host := range map[string]string{metadataPath: "shop.example", metadataPath + "/v1": "api.shop.example", descriptionPath: "api.shop.example"} {
		withStoredDocuments(t, func(f *documentsFixture) {
			resp, err := f.Company.Client().Get("https://" + host + path)
			f.Must(err)
			defer resp.Body.Close()
			document, err := io.ReadAll(resp.Body)
			f.Must(err)
			cdn := poppytest.Start(f, &poppytest.Options{Domain: "cdn.example", Network: f.Company.Network()})
			cdn.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*", Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write(document)
			})})
			f.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: path, Times: poppytest.Always, Location: cdn.WebsiteURL("/shop.json")})
			time.Sleep(6 * time.Minute)
			f.Must(f.call(f.Context(), f.first))
			if sent := cdn.Requests(); len(sent) != 1 {
				f.Errorf("for %s, the other host was sent %v", path, sent)
			}
		})
	}
}

func TestDocuments_RevalidatedBeforeUse(t *testing.T) {
	for _, path := range []string{poppyJSONPath, "/.well-known/oauth-protected-resource", issuerMetadataPath, descriptionPath, "/.well-known/oauth-protected-resource/v1"} {
		withStoredDocuments(t, func(f *documentsFixture) {
			f.delay(path, 2*time.Second)
			for _, agent := range []*poppy.Agent{f.first, f.process()} {
				time.Sleep(6 * time.Minute)
				start := time.Now()
				f.Must(f.call(f.Context(), agent))
				_, others := f.sent()
				if waited := others[0].Start.Sub(start); waited != 2*time.Second {
					f.Errorf("with %s slow, the User's first request went out after %v", path, waited)
				}
			}
		})
	}
}

func TestDocuments_HostsHang(t *testing.T) {
	for _, paths := range [][]string{{poppyJSONPath}, {issuerMetadataPath}, {descriptionPath}, {"/.well-known/*", descriptionPath}} {
		withStoredDocuments(t, func(f *documentsFixture) {
			for _, path := range paths {
				f.delay(path, time.Hour)
			}
			open := agenttest.Open(f, f.first.User("alice"), f.Company, nil)
			time.Sleep(301 * time.Second)
			for i := range 12 {
				ctx, cancel := context.WithTimeout(f.Context(), 6*time.Second)
				var err error
				switch i % 3 {
				case 0:
					_, _, err = agenttest.Do(ctx, open, http.MethodGet, f.Company.APIURL("/orders"), "")
				case 1:
					err = f.call(ctx, f.first)
				default:
					err = f.call(ctx, f.process())
				}
				cancel()
				if err != nil {
					f.Errorf("%v, call %d: %v", paths, i, err)
				}
				time.Sleep(35 * time.Second)
			}
			time.Sleep(25 * time.Hour)
			for _, agent := range []*poppy.Agent{f.first, f.process()} {
				if err := f.call(f.Context(), agent); err == nil {
					f.Errorf("%v: a copy stood in past its time", paths)
				}
			}
		})
	}
}

func TestDocuments_Withdrawn(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		time.Sleep(6 * time.Minute)
		f.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: poppyJSONPath, Handler: http.NotFoundHandler()})
		if err := f.call(f.Context(), f.process()); !errors.Is(err, discovery.ErrNotFound) {
			f.Errorf("got %v", err)
		}
		synctest.Wait()
		f.delay(poppyJSONPath, time.Hour)
		err := f.call(f.Context(), f.process())
		if _, others := f.sent(); !errors.Is(err, discovery.ErrUndetermined) || len(others) > 0 {
			f.Errorf("a withdrawn Company stood in: %v, after %v", err, others)
		}
	})
}

func TestDocuments_Swapped(t *testing.T) {
	withStoredDocuments(t, func(f *documentsFixture) {
		records := f.records()
		for i, r := range records {
			_, err := f.Store.Swap(f.Context(), r.Key, r.Version, records[(i+1)%len(records)].Value, r.Expires)
			f.Must(err)
		}
		f.wantFetches(f.process(), 5)
	})
}
