package speed

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// publishers are Companies that all serve documents of one shape.
type publishers struct {
	descriptions int    // how many each lists
	members      string // further ones in poppy.json, each with its comma
	description  string // "" for one that never comes

	tb      testing.TB
	network *poppytest.Company
	agent   *poppy.Agent
	fetches atomic.Int64 // of descriptions
}

// start makes an Agent with no store, so that all memory is its caches'.
func (p *publishers) start(tb testing.TB, limits poppy.Limits) *publishers {
	p.tb, p.network = tb, poppytest.Start(tb, &poppytest.Options{InMemory: true, MaxLog: -1})
	p.agent = agenttest.New(tb, p.network, func(c *poppy.Config) {
		c.Store, c.Limits, c.Plugins = nil, limits, []poppy.Plugin{tools.Plugin(nil)}
	})
	return p
}

func (p *publishers) open(i int) *poppy.Session {
	domain := fmt.Sprintf("c%d.example", i)
	p.network.Network().Handle(domain, p)
	return must(p.agent.User("alice").Open(p.tb.Context(), domain, nil))
}

func (p *publishers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=3600")
	switch {
	case r.URL.Path == "/.well-known/poppy.json":
		apis := joined(p.descriptions, `{"type":"openapi","url":"https://`+r.Host+`/d/#","description":"d"}`)
		fmt.Fprintf(w, `{"protocol_version":"1.0","organization":{"name":"N","domain":%q},%s"web":{},"apis":[%s]}`, r.Host, p.members, apis)
	case strings.HasPrefix(r.URL.Path, "/.well-known/"):
		http.NotFound(w, r)
	case strings.HasPrefix(r.URL.Path, "/d/") && p.description == "":
		<-r.Context().Done()
	case strings.HasPrefix(r.URL.Path, "/d/"):
		p.fetches.Add(1)
		_, _ = io.WriteString(w, p.description)
		fmt.Fprintf(w, "%*s", len(r.Host)+int(r.URL.Path[3]-'0')+16*int(r.Host[1]), "") // No two are alike.
	case strings.HasPrefix(r.URL.Path, "/hop/") && len(r.URL.Path) < 13:
		time.Sleep(6 * time.Second)
		http.Redirect(w, r, r.URL.Path+"x", http.StatusFound)
	default:
		_, _ = io.WriteString(w, "{}")
	}
}

// joined repeats an item with commas between, and its number in the place of each #.
func joined(n int, item string) string { return strings.TrimSuffix(numbered(n, item+","), ",") }

func numbered(n int, item string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(item, "#", strconv.Itoa(i)))
	}
	return all.String()
}

func described(paths, rest string) string {
	return `{"openapi":"3.1.0","servers":[{"url":"/"}],"paths":{` + paths + `},"x-rest":` + rest + `}`
}

const ordinaryPath = `"/things#/{id}":{"post":{"operationId":"change#","summary":"Changes one of the things of kind #, and says how it went.",
"parameters":[{"name":"id","in":"path","required":true,"schema":{"type":"string","pattern":"^[a-z]{1,40}$"}}],
"requestBody":{"content":{"application/json":{"schema":{"type":"object","properties":{"name":{"type":"string"},"size":{"type":"integer"}}}}}}}}`

func heapBytes() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// wantWithin uses Companies that together far outgrow a cache, and weighs what stays.
func (p *publishers) wantWithin(stated int64, companies int, use func(*poppy.Session)) {
	if testenv.Race {
		p.tb.Skip("the race detector gives small objects more room")
	}
	before := heapBytes()
	for i := range companies {
		use(p.open(i))
	}
	_ = p.agent.Close(p.tb.Context()) // for its connections
	synctest.Wait()
	ratio := float64(heapBytes()-before) / float64(stated)
	p.tb.Logf("%.2f times what is stated", ratio)
	if ratio > 1.5 {
		p.tb.Errorf("the live heap is %.2f times what is stated", ratio)
	}
}

func TestCaches_DescriptionsMemory(t *testing.T) {
	const stated = 4 << 20
	for name, description := range map[string]string{
		"ordinary":   described(joined(100, ordinaryPath), "0"),
		"bare paths": described(joined(500, `"/#/a":{"get":{}}`), "0"),
		"numbers":    described("", "["+joined(20_000, "0")+"]"),
		"names":      described("", "{"+joined(10_000, `"#":0`)+"}"),
		"padding":    described("", `"`+strings.Repeat("x", 1<<20)+`"`),
		"YAML":       "openapi: 3.1.0\npaths:\n" + numbered(500, "  /a#: {get: {summary: Reads one}}\n"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := (&publishers{descriptions: 1, description: description}).start(t, poppy.Limits{DescriptionCacheBytes: stated})
				p.wantWithin(stated, 6, func(s *poppy.Session) {
					client := must(openapi.Connect(t.Context(), s, nil))
					for op := range client.Operations() {
						op.InputSchema()
						// A call that is refused has still made its validator.
						if _, err := client.Call(t.Context(), op.Name, json.RawMessage(`{"unknown":1}`), nil); err == nil {
							t.Fatal("an unknown argument was taken")
						}
					}
				})
			})
		})
	}
}

func TestCaches_CompaniesMemory(t *testing.T) {
	const stated = 4 << 20
	for name, p := range map[string]*publishers{
		"padding":    {members: `"x":"` + strings.Repeat("x", 500<<10) + `",`},
		"scopes":     {members: `"auth":{"scopes":{` + joined(8000, `"#":""`) + `}},`},
		"extensions": {members: `"extensions":{"a.b":[` + joined(5000, `{"version":"#"}`) + `]},`},
		"APIs":       {descriptions: 1500},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p.start(t, poppy.Limits{DocumentCacheBytes: stated}).wantWithin(stated, 14, func(*poppy.Session) {})
			})
		})
	}
}

func TestDescriptions_OutgrowTheCache(t *testing.T) {
	for name, description := range map[string]string{
		"texts":    described(joined(1, ordinaryPath), `"`+strings.Repeat("x", 900<<10)+`"`),
		"routes":   described(joined(400, `"/#/a":{"get":{}}`), "0"),
		"catalogs": described(joined(1, ordinaryPath), "["+joined(20_000, "0")+"]"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := (&publishers{descriptions: 5, description: description}).start(t, poppy.Limits{DescriptionCacheBytes: 4 << 20})
				s := p.open(0)
				for round := range 4 {
					before := p.fetches.Load()
					agenttest.Get(t, s, "https://c0.example/about")
					must(openapi.Connect(t.Context(), s, nil))
					if fetched := p.fetches.Load() - before; round > 0 && fetched > 0 {
						t.Errorf("round %d fetched %d descriptions", round, fetched)
					}
					runtime.GC()
					time.Sleep(10 * time.Second)
				}
			})
		})
	}
}

func TestDescriptions_ManyHang(t *testing.T) {
	readPage := func(ctx context.Context, s *poppy.Session, url string) error {
		set := tools.New(s, nil)
		defer func() { _ = set.Close() }()
		return set.Call(ctx, "poppy_read_page", json.RawMessage(`{"url":"`+url+`"}`)).Err
	}
	get := func(ctx context.Context, s *poppy.Session, url string) error {
		_, _, err := agenttest.Do(ctx, s, http.MethodGet, url, "")
		return err
	}
	for name, c := range map[string]struct {
		call  func(context.Context, *poppy.Session, string) error
		url   string
		fails bool
	}{
		"page":             {get, "https://c0.example/about", false},
		"redirects":        {get, "https://c0.example/hop/", false},
		"another host":     {get, "https://api.c0.example/orders", true},
		"tool":             {readPage, "https://c0.example/about", false},
		"tool's redirects": {readPage, "https://c0.example/hop/", false},
	} {
		for _, listed := range []int{1, 2000} {
			synctest.Test(t, func(t *testing.T) {
				s, start := (&publishers{descriptions: listed}).start(t, poppy.Limits{}).open(0), time.Now()
				err := c.call(t.Context(), s, c.url)
				t.Logf("%s, %d descriptions: %v", name, listed, time.Since(start))
				if took := time.Since(start); took > 5*time.Minute || (err != nil) != c.fails {
					t.Errorf("%s, %d descriptions: %v, after %v", name, listed, err, took)
				}
			})
		}
	}
}

// BenchmarkDescriptionPeak reports the peak of resident memory, on Linux, for the
// costliest descriptions that are within the limits.
func BenchmarkDescriptionPeak(b *testing.B) {
	pad := func(text string, size int) string { return text + strings.Repeat(" ", max(size-len(text)-1000, 0)) }
	for name, build := range map[string]func() string{
		"ordinary": func() string { return described(joined(48_000, ordinaryPath), "0") },
		"numbers":  func() string { return described("", "["+joined(2_490_000, "0")+"]") },
		"names":    func() string { return described("", "{"+joined(950_000, `"#":0`)+"}") },
		"operations": func() string {
			return described(joined(25_000, `"/#":{"get":{},"put":{},"post":{},"patch":{}}`), "["+joined(2_370_000, `"\n12345678"`)+"]")
		},
		"YAML": func() string { return "openapi: 3.1.0\nx: {" + joined(399_000, "key-#") + "}\n" },
	} {
		b.Run(name, func(b *testing.B) {
			if os.Getenv(ownProcess) == "" {
				reportPeakOfOwnProcess(b)
				return
			}
			size := 64 << 20
			if name == "YAML" {
				size = 16 << 20
			}
			p := (&publishers{descriptions: 1, description: pad(build(), size)}).start(b, poppy.Limits{})
			debug.FreeOSMemory()
			if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
				b.Skip("the peak cannot be reset:", err)
			}
			for i := 0; b.Loop(); i++ {
				if _, err := openapi.Connect(b.Context(), p.open(i), nil); err != nil {
					b.Error(err)
				}
			}
			_, status, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
			b.ReportMetric(float64(must(strconv.Atoi(strings.Fields(status)[0]))>>10), "peak-MiB")
		})
	}
}

const ownProcess = "POPPY_TEST_OWN_PROCESS"

// reportPeakOfOwnProcess runs b alone, since what an earlier shape leaves would add to its peak.
func reportPeakOfOwnProcess(b *testing.B) {
	var output []byte
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench="+b.Name()+"$", "-test.benchtime=1x")
		cmd.Env = append(os.Environ(), ownProcess+"=1")
		var err error
		if output, err = cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
	}
	found := regexp.MustCompile(`([\d.]+) peak-MiB`).FindSubmatch(output)
	if found == nil {
		b.Skipf("there is no peak in %s", output)
	}
	peak := must(strconv.ParseFloat(string(found[1]), 64))
	b.ReportMetric(peak, "peak-MiB")
	if peak > 1<<10 {
		b.Errorf("the peak is %.0f MiB", peak)
	}
}
