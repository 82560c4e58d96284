package crashtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// A fleet is the worker processes of one run, and what the Company saw of them.
type fleet struct {
	t     *testing.T
	setup setup
	dir   string
	// answered offers each request before its answer leaves the Company.
	answered chan answer

	workers  []*worker // those alive
	journals []string  // of every instance there has been

	mu        sync.Mutex
	refreshes map[string][]poppytest.Request // by the token presented
}

// An answer is held back until release is closed.
type answer struct {
	poppytest.Request
	release chan struct{}
}

type worker struct {
	setup
	process *exec.Cmd
	output  bytes.Buffer
}

func form(r poppytest.Request) url.Values {
	values, _ := url.ParseQuery(string(r.Body))
	return values
}

func isRefresh(r poppytest.Request) bool { return form(r).Get("grant_type") == "refresh_token" }

func isGrantedRefresh(r poppytest.Request) bool { return r.Status == http.StatusOK && isRefresh(r) }

func isPurchase(r poppytest.Request) bool {
	return r.Status == http.StatusOK && bytes.Contains(r.Body, []byte(`"note":"`))
}

// buyerOf returns the number of the instance that first asked for a purchase.
func buyerOf(r poppytest.Request) int {
	_, note, _ := strings.Cut(string(r.Body), `"note":"`)
	digits, _, _ := strings.Cut(note, ".")
	number, _ := strconv.Atoi(digits)
	return number
}

func (f *fleet) onRequest(r poppytest.Request) {
	if isRefresh(r) {
		f.mu.Lock()
		token := form(r).Get("refresh_token")
		f.refreshes[token] = append(f.refreshes[token], r)
		f.mu.Unlock()
	}
	a := answer{r, make(chan struct{})}
	select {
	case f.answered <- a:
		<-a.release
	default:
	}
}

// await lets requests pass until caught returns true for one.
func (f *fleet) await(caught func(poppytest.Request) bool) {
	hung := time.After(3 * time.Minute)
	for done := false; !done; {
		select {
		case a := <-f.answered:
			func() {
				defer close(a.release)
				done = caught(a.Request)
			}()
		case <-hung:
			f.t.Fatal("the workers have stopped making progress")
		}
	}
}

// next returns the setup of one more instance.
func (f *fleet) next() setup {
	s := f.setup
	s.Number = len(f.journals)
	s.Journal = filepath.Join(f.dir, strconv.Itoa(s.Number)+".journal")
	must(f.t, os.WriteFile(s.Journal, nil, 0o600))
	f.journals = append(f.journals, s.Journal)
	return s
}

func (f *fleet) spawn() {
	self, err := os.Executable()
	must(f.t, err)
	w := &worker{setup: f.next(), process: exec.Command(self)}
	text, err := json.Marshal(w.setup)
	must(f.t, err)
	w.process.Env = append(os.Environ(), workerVariable+"="+string(text))
	w.process.Stdout, w.process.Stderr = &w.output, &w.output
	_, err = w.process.StdinPipe() // It closes if this process dies.
	must(f.t, err)
	must(f.t, w.process.Start())
	f.workers = append(f.workers, w)
}

// kill sends SIGKILL to the instance with a number, and reports whether it was alive.
func (f *fleet) kill(number int) bool {
	i := slices.IndexFunc(f.workers, func(w *worker) bool { return w.Number == number })
	if i < 0 {
		return false
	}
	w := f.workers[i]
	f.workers = slices.Delete(f.workers, i, i+1)
	_ = w.process.Process.Kill()
	_ = w.process.Wait()
	if w.output.Len() > 0 {
		f.t.Errorf("worker %d failed: %s", number, &w.output)
	}
	return true
}

func (f *fleet) killAll() {
	for len(f.workers) > 0 {
		f.kill(f.workers[0].Number)
	}
}

func (f *fleet) events(number int) (events []event) {
	text, err := os.ReadFile(f.journals[number])
	must(f.t, err)
	for line := range bytes.Lines(text) {
		var e event
		if json.Unmarshal(line, &e) == nil { // The last may be half written.
			events = append(events, e)
		}
	}
	return events
}

// A sending is the step of a journal in which a refresh was signed.
type sending struct {
	number int
	user   string
	// ended is zero if the instance never finished that step.
	signed, ended time.Time
}

func (f *fleet) senderOf(refresh poppytest.Request) sending {
	assertion := form(refresh).Get("client_assertion")
	sum := sha256.Sum256([]byte(assertion[:strings.LastIndex(assertion, ".")]))
	digest := hex.EncodeToString(sum[:])
	for number := range slices.Backward(f.journals) {
		found := sending{number: number}
		for _, e := range f.events(number) {
			switch {
			case e.Kind == "begin":
				found.user = e.User
			case e.Digest == digest:
				found.signed = e.At
			case e.Kind == "end" && !found.signed.IsZero():
				found.ended = e.At
				return found
			}
		}
		if !found.signed.IsZero() {
			return found
		}
	}
	f.t.Fatal("no instance signed a refresh that the Company saw")
	return sending{}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
