package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	testClientID = "https://agent.example/agent.json"
	shop         = "shop.example"
	// hangTimeout only ends a test that hangs.
	hangTimeout = 2 * time.Minute
)

// binary is the command, which is built when the first test needs it.
var binary string

var build = sync.OnceValue(func() error {
	dir, err := os.MkdirTemp("", "poppy-test-")
	if err != nil {
		return err
	}
	binary = filepath.Join(dir, "poppy")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, out)
	}
	return nil
})

func TestMain(m *testing.M) {
	m.Run()
	if binary != "" {
		_ = os.RemoveAll(filepath.Dir(binary))
	}
}

// A fixture is a person's computer, whose connections all go to one test Company.
type fixture struct {
	agenttest.Fixture
	// dir is the working folder, and the home folder.
	dir string
	// flags come before every command's own arguments.
	flags, env []string
}

// newFixture returns a fixture on which init has not been run.
func newFixture(t *testing.T, opts *poppytest.Options) *fixture {
	t.Helper()
	d := &fixture{Fixture: agenttest.Start(t, opts), dir: t.TempDir()}
	d.Must(build())
	d.write("ca.pem", d.Company.CertificatePEM())
	d.flags = []string{"--state", d.path("state"), "--cacert", d.path("ca.pem"), "--connect-to", d.Company.Addr()}
	// No keyring, proxy or browser of this machine is within reach.
	d.env = []string{
		"HOME=" + d.dir, "XDG_CONFIG_HOME=" + d.path("config"), "TMPDIR=" + d.dir, "TERM=xterm", "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"),
		"DBUS_SESSION_BUS_ADDRESS=unix:path=" + d.path("no-bus"), "BROWSER=" + d.path("browser"),
	}
	return d
}

// publishedFixture returns a fixture whose agent is made and published.
func publishedFixture(t *testing.T, opts *poppytest.Options) *fixture {
	t.Helper()
	return newFixture(t, opts).publish()
}

func (d *fixture) publish() *fixture {
	d.Helper()
	d.ok("init", "--client-id", testClientID, "--out", "public")
	d.Company.AddAgent(testClientID, d.staticHost("public", "Cache-Control", cacheControl))
	return d
}

// staticHost serves a folder with one header.
func (d *fixture) staticHost(dir, header, value string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(header, value)
		http.FileServer(http.Dir(d.path(dir))).ServeHTTP(w, r)
	})
}

func (d *fixture) path(name string) string { return filepath.Join(d.dir, filepath.FromSlash(name)) }

func (d *fixture) write(name string, data []byte) {
	d.Helper()
	d.Must(os.WriteFile(d.path(name), data, 0o600))
}

func (d *fixture) read(name string) []byte {
	d.Helper()
	data, err := os.ReadFile(d.path(name))
	d.Must(err)
	return data
}

func (d *fixture) contains(text string, wanted ...string) {
	d.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			d.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func (d *fixture) performed(action string, want int) {
	d.Helper()
	if got := d.Company.TimesPerformed(action); got != want {
		d.Fatalf("%s was performed %d times, want %d", action, got, want)
	}
}

func (d *fixture) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(d.Context(), hangTimeout)
	d.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, slices.Concat(d.flags, args)...)
	cmd.Dir, cmd.Env = d.dir, d.env
	return cmd
}

// An ending is how a command ended.
type ending struct {
	*fixture
	args           []string
	stdout, stderr string
	status         int
}

// feed runs a command with input, and checks that it lets out no secret.
func (d *fixture) feed(input string, args ...string) *ending {
	d.Helper()
	var stdout, stderr bytes.Buffer
	cmd := d.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		d.Error(err)
	}
	e := &ending{d, args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	for _, secret := range d.Company.Secrets() {
		if strings.Contains(e.stdout+e.stderr, secret) {
			d.Errorf("a secret is in the output of %v", e)
		}
	}
	return e
}

func (d *fixture) run(args ...string) *ending { d.Helper(); return d.feed("", args...) }

// ok runs a command with --json, which has to succeed, and returns its result.
func (d *fixture) ok(args ...string) value {
	d.Helper()
	return d.run(append(args, "--json")...).exits(0).last()
}

// fails runs a command with --json, which has to fail with the code, and returns its error.
func (d *fixture) fails(code string, args ...string) value {
	d.Helper()
	return d.run(append(args, "--json")...).fails(code)
}

func (d *fixture) signIn(account poppytest.Account) {
	d.Helper()
	input := account.Email + "\n" + account.Password + "\n" + account.OneTimeCode
	d.feed(input, "signin", shop, "--scope", "orders:read", "--scope", "orders:write", "--flow", "mediated").exits(0)
}

func (e *ending) String() string {
	return fmt.Sprintf("poppy %q: status %d\nstdout: %s\nstderr: %s", e.args, e.status, e.stdout, e.stderr)
}

func (e *ending) exits(status int) *ending {
	e.Helper()
	if e.status != status {
		e.Fatalf("want status %d of %v", status, e)
	}
	return e
}

func (e *ending) fails(code string) value {
	e.Helper()
	status := 1
	if code == "usage" {
		status = 2
	}
	failed := e.exits(status).last().at("error")
	if failed.text("code") != code || failed.text("message") == "" {
		e.Fatalf("want the code %s and a message from %v", code, e)
	}
	return failed
}

// last checks that each line of stdout is a JSON object, and returns the last.
func (e *ending) last() (v value) {
	e.Helper()
	if !strings.HasSuffix(e.stdout, "\n") {
		e.Fatalf("no whole line from %v", e)
	}
	for line := range strings.Lines(e.stdout) {
		v = parse(e.T, line)
	}
	return v
}

// A value is a place in a JSON object.
type value struct {
	t    *testing.T
	json any
}

func parse(t *testing.T, line string) value {
	t.Helper()
	var decoded object
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	if err := decoder.Decode(&decoded); err != nil || decoded == nil || decoder.More() {
		t.Fatalf("not one JSON object (%v): %q", err, line)
	}
	return value{t, decoded}
}

// at follows a path such as "orders.0.id", which has to exist.
func (v value) at(path string) value {
	v.t.Helper()
	here, found := v.json, false
	for step := range strings.SplitSeq(path, ".") {
		switch node := here.(type) {
		case object:
			here, found = node[step]
		case []any:
			i, err := strconv.Atoi(step)
			found = err == nil && i < len(node)
			if found {
				here = node[i]
			}
		default:
			found = false
		}
		if !found {
			v.t.Fatalf("there is no %s in %v", path, v.json)
		}
	}
	return value{v.t, here}
}

func (v value) text(path string) string { v.t.Helper(); return fmt.Sprint(v.at(path).json) }

// is compares the text of each path with what follows it.
func (v value) is(pairs ...string) value {
	v.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := v.text(pair[0]); got != pair[1] {
			v.t.Errorf("%s is %q, want %q, in %v", pair[0], got, pair[1], v.json)
		}
	}
	return v
}

// A job is a command with --json that is still running.
type job struct {
	*fixture
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	stderr bytes.Buffer
}

func (d *fixture) start(args ...string) *job {
	d.Helper()
	j := &job{fixture: d, cmd: d.command(append(args, "--json")...)}
	stdout, err := j.cmd.StdoutPipe()
	d.Must(err)
	j.lines, j.cmd.Stderr = bufio.NewScanner(stdout), &j.stderr
	d.Must(j.cmd.Start())
	return j
}

func (j *job) next() value {
	j.Helper()
	if !j.lines.Scan() {
		j.Fatalf("no further line from %v", j.wait())
	}
	return parse(j.T, j.lines.Text())
}

func (j *job) wait() *ending {
	e := &ending{fixture: j.fixture, args: j.cmd.Args[1:]}
	for j.lines.Scan() {
		e.stdout += j.lines.Text() + "\n"
	}
	_ = j.cmd.Wait() // The status tells.
	e.stderr, e.status = j.stderr.String(), j.cmd.ProcessState.ExitCode()
	return e
}

func (j *job) interrupt() *ending {
	j.Helper()
	j.Must(j.cmd.Process.Signal(os.Interrupt))
	return j.wait()
}

// together runs n commands at once.
func (d *fixture) together(n int, args func(i int) []string) (endings []*ending) {
	d.Helper()
	var jobs []*job
	for i := range n {
		jobs = append(jobs, d.start(args(i)...))
	}
	for _, j := range jobs {
		endings = append(endings, j.wait())
	}
	return endings
}

func utf16LE(text string) []byte {
	data := []byte{0xff, 0xfe}
	for _, r := range text { // The tests' text is all in the first plane.
		data = append(data, byte(r), byte(r>>8))
	}
	return data
}

func answerWith(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	}
}
