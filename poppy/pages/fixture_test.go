package pages_test

import (
	"cmp"
	"context"
	"errors"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

const (
	site = "https://agent.example"
	root = site + "/my/poppy/"
)

// A fixture is an application that serves the pages from two instances in turn.
type fixture struct {
	agenttest.Fixture
	agent   *poppy.Agent
	pages   *pages.Handler
	alice   *poppy.User
	session *poppy.Session
	browser *browser
	offered atomic.Pointer[poppytest.Terms]
	cap     atomic.Pointer[poppy.Cap]
}

func options() pages.Options {
	return pages.Options{
		URL: root, Name: "Errand", HomeURL: "/",
		IdentifyUser: func(r *http.Request) (string, error) {
			login, err := r.Cookie("login")
			if err != nil {
				return "", err
			}
			return login.Value, nil
		},
		LoginURL: func(returnTo string) string { return "/login?next=" + url.QueryEscape(returnTo) },
	}
}

func start(t *testing.T, company poppytest.Options, opts pages.Options) *fixture {
	f := &fixture{Fixture: agenttest.Start(t, &company)}
	f.Company.HandleAPI(poppytest.Route{
		Method: http.MethodPost, Path: "/offers", Handler: func(http.ResponseWriter, *http.Request) {},
		Terms: func(*http.Request) (poppytest.Terms, error) { return *f.offered.Load(), nil },
	})
	var instances [2]*http.ServeMux
	for i := range instances {
		f.agent = f.Instance(func(c *poppy.Config) {
			c.HostedSignIn, c.Plugins = opts.HostedSignIn(), []poppy.Plugin{ucp.Plugin(nil)}
			c.SpendingCap = func(context.Context, *poppy.User) (poppy.Cap, error) { return *cmp.Or(f.cap.Load(), &poppy.Cap{}), nil }
		})
		var err error
		f.pages, err = pages.New(f.agent, opts)
		f.Must(err)
		instances[i] = http.NewServeMux()
		instances[i].Handle("/", f.agent.Handler())
		instances[i].Handle("/my/poppy/", []http.Handler{f.pages, http.StripPrefix("/my/poppy", f.pages)}[i])
		instances[i].HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "login", Value: "alice", Path: "/", Secure: true, SameSite: http.SameSiteNoneMode})
			http.Redirect(w, r, r.FormValue("next"), http.StatusSeeOther)
		})
	}
	var turn atomic.Int64
	app := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { instances[turn.Add(1)%2].ServeHTTP(w, r) })
	f.Company.AddAgent(agenttest.ClientID, app)
	f.alice = f.agent.User("alice")
	f.session = agenttest.Open(t, f.alice, f.Company, nil)
	f.browser = f.browserOf("alice")
	return f
}

// inBubble runs test on simulated time, with Alice signed in.
func inBubble(t *testing.T, company poppytest.Options, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		company.InMemory = true
		f := start(t, company, options())
		agenttest.SignIn(t, f.session)
		test(f)
	})
}

// ask makes a request that has to wait for approval.
func (f *fixture) ask(path, body string) *poppy.Approval {
	f.Helper()
	_, _, err := agenttest.Do(f.Context(), f.session, http.MethodPost, f.Company.APIURL(path), body)
	return f.waiting(err)
}

func (f *fixture) waiting(err error) *poppy.Approval {
	f.Helper()
	waiting, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		f.Fatalf("nothing waits: %v", err)
	}
	return waiting.Approval
}

// buy returns the page of a purchase that waits.
func (f *fixture) buy(sku string) string {
	f.Helper()
	return f.pages.ApprovalURL(f.ask("/purchases", `{"sku":"`+sku+`"}`).ID)
}

// offer returns the page of an operation with those terms.
func (f *fixture) offer(terms poppytest.Terms) string {
	f.Helper()
	f.offered.Store(&terms)
	return f.pages.ApprovalURL(f.ask("/offers", "{}").ID)
}

func (f *fixture) bought(want int) {
	f.Helper()
	if got := f.Company.TimesPerformed("purchase"); got != want {
		f.Fatalf("%d purchases, want %d", got, want)
	}
}

// A browser follows redirects and keeps cookies, and runs no script.
type browser struct {
	*fixture
	client *http.Client
	// header goes with each form.
	header http.Header
}

// browserOf returns a browser that is logged in, unless user is empty.
func (f *fixture) browserOf(user string) *browser {
	jar, _ := cookiejar.New(nil)
	if user != "" {
		jar.SetCookies(&url.URL{Scheme: "https", Host: "agent.example"}, []*http.Cookie{{Name: "login", Value: user, Path: "/"}})
	}
	return &browser{f, &http.Client{Transport: f.Company.Client().Transport, Jar: jar}, http.Header{"Sec-Fetch-Site": {"same-origin"}}}
}

// A shown is a page as it has arrived.
type shown struct {
	*testing.T
	*http.Response
	html string
}

func (b *browser) read(resp *http.Response, err error) shown {
	b.Helper()
	b.Must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	b.Must(err)
	return shown{b.T, resp, string(body)}
}

func (b *browser) open(page string) shown {
	b.Helper()
	return b.read(b.client.Get(page))
}

func (b *browser) form(page, field, value string) *http.Request {
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, page, strings.NewReader(url.Values{field: {value}}.Encode()))
	req.Header = b.header.Clone()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

func (b *browser) press(page, field, value string) shown {
	b.Helper()
	return b.read(b.client.Do(b.form(page, field, value)))
}

var markup = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>|<details class="raw">.*?</details>|<[^>]*>`)

// text is what the page says, without the technical details.
func (s shown) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(s.html, " "))), " ")
}

func (s shown) says(parts ...string) shown {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(s.text(), part) {
			s.Fatalf("%s (%d) lacks %q: %s", s.Request.URL, s.StatusCode, part, s.text())
		}
	}
	return s
}

func (s shown) lacks(parts ...string) shown {
	s.Helper()
	for _, part := range parts {
		if strings.Contains(s.text(), part) {
			s.Fatalf("%s has %q: %s", s.Request.URL, part, s.text())
		}
	}
	return s
}

func (s shown) find(pattern string) string {
	s.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(s.html)
	if match == nil {
		s.Fatalf("%s has no %s: %s", s.Request.URL, pattern, s.text())
	}
	return html.UnescapeString(match[1])
}

func (s shown) link(label string) string {
	s.Helper()
	return site + s.find(`href="([^"]+)"[^>]*>`+label)
}

func (s shown) valueOf(button string) string {
	s.Helper()
	return s.find(`name="` + button + `" value="([^"]+)"`)
}
