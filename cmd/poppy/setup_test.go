package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestInitWritesThePublicFilesAndKeepsTheKeyPrivate(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.fails("not_initialized", "status")
	out := d.run("init", "--client-id", "https://agent.example/bots/errand.json", "--out", "public", "--name", "Errand").exits(0).stdout
	d.contains(out, "https://agent.example/bots/errand.json", "https://agent.example/bots/jwks.json", "https://agent.example/bots/ucp-")
	parse(t, string(d.read("public/errand.json"))).is("client_name", "Errand", "redirect_uris.0", "http://127.0.0.1/callback")

	files, err := os.ReadDir(d.path("public"))
	d.Must(err)
	for _, file := range files {
		d.contains(out, file.Name())
		if data := string(d.read("public/" + file.Name())); strings.Contains(data, `"d"`) || strings.Contains(data, "PRIVATE") {
			t.Errorf("%s holds a private key", file.Name())
		}
	}
	d.ok("status")
	for name, want := range map[string]os.FileMode{"state": 0o700, "state/agent-key.pem": 0o600, "state/sealing.key": 0o600, "state/state.db": 0o600} {
		if info, err := os.Stat(d.path(name)); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want the mode %o", name, info, err, want)
		}
	}
}

func TestInitNeverOverwritesAKey(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	key, published := d.read("state/agent-key.pem"), d.read("public/jwks.json")
	d.ok("init", "--client-id", testClientID, "--out", "again").is("new_key", "false")
	d.contains(d.fails("already_initialized", "init", "--client-id", "https://other.example/agent.json", "--out", "public").text("message"), testClientID)
	d.fails("already_initialized", "init", "--client-id", testClientID, "--out", "public", "--state", "second")
	if !bytes.Equal(key, d.read("state/agent-key.pem")) || !bytes.Equal(published, d.read("public/jwks.json")) || !bytes.Equal(published, d.read("again/jwks.json")) {
		t.Error("a key changed")
	}
	d.write("state/agent-key.pem", []byte("damaged"))
	d.fails("state_damaged", "init", "--client-id", testClientID, "--out", "public")
}

func TestInitsAtOnceAgreeOnOneKey(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	made := 0
	for _, e := range d.together(6, func(i int) []string {
		return []string{"init", "--client-id", testClientID, "--out", fmt.Sprint("public", i%2)}
	}) {
		if e.exits(0).last().text("new_key") == "true" {
			made++
		}
	}
	if made != 1 || !bytes.Equal(d.read("public0/jwks.json"), d.read("public1/jwks.json")) {
		t.Errorf("%d keys were made, or the files differ", made)
	}
	d.Company.AddAgent(testClientID, http.FileServer(http.Dir(d.path("public0"))))
	d.ok("doctor")
}

func TestTheDefaultStateIsInTheConfigFolderAndNeedsNoKeyring(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can a test keep the real keyring out of reach")
	}
	t.Parallel()
	d := newFixture(t, nil)
	d.flags = d.flags[2:]
	d.ok("init", "--client-id", testClientID, "--out", "public").is("state", d.path("config/poppy"))
	d.read("config/poppy/sealing.key")
	d.ok("status").is("companies", "[]")
}

func TestAStateFolderIsSealedAndCanBeMoved(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	for _, secret := range d.Company.Secrets() {
		if bytes.Contains(d.read("state/state.db"), []byte(secret)) {
			t.Error("the database holds a secret in the clear")
		}
	}
	d.Must(os.Rename(d.path("state"), d.path("moved ?#%")))
	d.flags[1] = "moved ?#%"
	d.ok("call", shop, "listOrders").is("result.orders.0.id", "1001")

	d.Must(os.Rename(d.path("moved ?#%/sealing.key"), d.path("kept")))
	d.fails("state_locked", "status")
	d.fails("state_locked", "init", "--client-id", testClientID, "--out", "public")
	d.write("moved ?#%/sealing.key", []byte(strings.Repeat("0123456789abcdef", 4)))
	d.fails("state_locked", "status")
	d.Must(os.Rename(d.path("kept"), d.path("moved ?#%/sealing.key")))
	d.ok("status").is("companies.0.signed_in", "true")
}

func TestDoctorFindsEachFault(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	healthy := d.run("doctor").exits(0).stdout
	d.contains(healthy, "clock", "store", "lists this agent's key")
	if strings.Contains(healthy, "warning") {
		t.Errorf("a healthy agent has a warning:\n%s", healthy)
	}
	finds := func(want string) {
		t.Helper()
		d.contains(d.fails("unhealthy", "doctor").text("checks"), want)
	}
	serve := func(h http.Handler) { d.Company.AddAgent(testClientID, h) }

	serve(http.NotFoundHandler())
	finds("agent.json cannot be fetched: it answered 404")
	serve(http.RedirectHandler("https://elsewhere.example/", http.StatusFound))
	finds("it answered 302")
	d.ok("init", "--client-id", testClientID, "--out", "other", "--state", "other-state")
	serve(http.FileServer(http.Dir(d.path("other"))))
	finds("does not list this agent's key")

	files := http.FileServer(http.Dir(d.path("public")))
	serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		files.ServeHTTP(w, r)
	}))
	finds("behind the host's")
	serve(files)
	d.write("state/state.db", []byte(strings.Repeat("no database ", 100)))
	finds("not a SQLite database")
}

func TestSealingKey_BesideTheDatabase(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can a test keep the real keyring out of reach")
	}
	t.Parallel()
	d := newFixture(t, nil)
	d.contains(d.run("init", "--client-id", testClientID, "--out", "portable").exits(0).stderr, "beside the database", "can be moved")
	d.flags = d.flags[2:]
	d.contains(d.run("init", "--client-id", testClientID, "--out", "public").exits(0).stderr, "beside the database", "no keyring")
	d.publish().signIn(poppytest.Alice)
	d.contains(d.ok("doctor").text("checks"), "name:sealing status:warning")

	key := strings.TrimSpace(string(d.read("config/poppy/sealing.key")))
	d.Must(os.Remove(d.path("config/poppy/sealing.key")))
	d.contains(d.fails("state_locked", "status").text("message"), "POPPY_SEALING_KEY")
	d.env = append(d.env, "POPPY_SEALING_KEY="+key)
	d.ok("call", shop, "listOrders")
	if report := d.run("doctor").exits(0).stdout; strings.Contains(report, "warning") || strings.Contains(report, key) {
		t.Errorf("with the key apart:\n%s", report)
	}
}

func TestSealingKey_FromTheEnvironment(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("status")
	second := []string{"init", "--client-id", testClientID, "--out", "second-public", "--state", "second"}
	d.env = append(d.env, "POPPY_SEALING_KEY=a password")
	d.contains(d.fails("state_locked", second...).text("message"), "POPPY_SEALING_KEY", "not a password")
	d.env = append(d.env, "POPPY_SEALING_KEY="+strings.Repeat("0123456789abcdef", 4))
	d.ok(second...).is("sealing_key", "the variable POPPY_SEALING_KEY")
	d.ok("status", "--state", "second")
	if _, err := os.Stat(d.path("second/sealing.key")); err == nil {
		t.Error("the key was written beside the database")
	}
	d.ok("status") // This folder keeps to its own key.
}
