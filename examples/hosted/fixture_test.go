package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a deployment, and a native app that is logged in to it.
type fixture struct {
	*testing.T
	company   *poppytest.Company
	instances []*app
	token     string
}

// newFixture returns instances that do no work yet. edit may be nil.
func newFixture(t *testing.T, postgresURL string, edit func(*poppytest.Options)) fixture {
	opts := shopOptions()
	opts.InMemory = true
	if edit != nil {
		edit(opts)
	}
	db, err := openDatabase(t.Context(), postgresURL)
	must(t, err)
	t.Cleanup(func() { must(t, db.close()) })
	f := fixture{T: t, company: poppytest.Start(t, opts)}
	f.instances, err = deploy(f.company, db, scriptedModel)
	must(t, err)
	return f.as("alice")
}

func (f fixture) work() fixture {
	stopped := make(chan error)
	go func() { stopped <- work(f.Context(), f.instances) }()
	f.Cleanup(func() { must(f.T, <-stopped) })
	return f
}

// inBubble runs test in simulated time.
func inBubble(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, "", nil).work()) })
}

func (f fixture) as(user string) fixture {
	f.token = f.instances[0].logins.seal(user)
	return f
}

// send takes the form's fields as names and values in turn.
func (f fixture) send(method, path string, fields ...string) (status int, p page) {
	f.Helper()
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	req, err := http.NewRequestWithContext(context.Background(), method, origin+path, strings.NewReader(form.Encode()))
	must(f.T, err)
	req.Header = http.Header{"Accept": {"application/json"}, "Authorization": {"Bearer " + f.token}, "Content-Type": {"application/x-www-form-urlencoded"}}
	client := f.company.Client()
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	must(f.T, err)
	defer resp.Body.Close()
	_ = json.NewDecoder(resp.Body).Decode(&p) // The pages answer with HTML.
	return resp.StatusCode, p
}

func (f fixture) post(path string, fields ...string) page {
	f.Helper()
	status, p := f.send(http.MethodPost, path, fields...)
	if status != http.StatusOK {
		f.Fatalf("POST %s: %d %s", path, status, p.Problem)
	}
	return p
}

func (f fixture) say(text string) { f.post("/threads/main", "text", text) }

func (f fixture) thread() page {
	_, p := f.send(http.MethodGet, "/threads/main")
	return p
}

// await returns the thread's page once it is ready.
func (f fixture) await(what string, ready func(page) bool) page {
	f.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		p := f.thread()
		if ready(p) {
			return p
		}
		if time.Now().After(deadline) {
			f.Fatalf("%s never came: %+v", what, p.Messages)
		}
	}
}

// timesTold counts the tools' messages that have words.
func timesTold(p page, words string) (count int) {
	for _, m := range p.Messages {
		if m.Role == fromTool && strings.Contains(m.Text, words) {
			count++
		}
	}
	return count
}

// hear waits until the model has been told words, once, and has replied.
func (f fixture) hear(words string) page {
	f.Helper()
	p := f.await(words, func(p page) bool { return timesTold(p, words) > 0 && p.Messages[len(p.Messages)-1].Role == fromModel })
	if n := timesTold(p, words); n != 1 {
		f.Errorf("the model was told %q %d times", words, n)
	}
	return p
}

// signIn does the sign-in that waits, as a native app does.
func (f fixture) signIn() {
	f.Helper()
	id := f.await("a sign-in", func(p page) bool { return len(p.SignIns) > 0 }).SignIns[0].ID
	callback, err := poppytest.Person{Company: f.company}.Callback(f.Context(), f.post("/native/signins/"+id).Next)
	must(f.T, err)
	if status, _ := f.as("mallory").send(http.MethodPost, "/native/callback", "url", callback.String()); status == http.StatusOK {
		f.Error("another User finished the sign-in")
	}
	f.post("/native/callback", "url", callback.String())
}

// answer presses a button on the page of the approval that waits, after any sign-in.
func (f fixture) answer(button string) {
	f.Helper()
	p := f.await("a card", func(p page) bool { return len(p.Approvals)+len(p.SignIns) > 0 })
	if len(p.Approvals) == 0 {
		f.signIn()
		f.answer(button)
		return
	}
	f.post("/poppy/approvals/"+p.Approvals[0].ID, "answer", button)
}

func (f fixture) wantPurchases(want int) {
	f.Helper()
	if n := f.company.TimesPerformed("purchase"); n != want {
		f.Errorf("bought %d times, want %d", n, want)
	}
}
