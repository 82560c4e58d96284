package gateway_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"github.com/poppygo/poppy-go/internal/agenttest"
	"github.com/poppygo/poppy-go/internal/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// binaries is the folder of the built command.
var binaries string

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(binaries)
}

var build = sync.OnceValue(func() (err error) {
	if binaries, err = os.MkdirTemp("", "gateway"); err != nil {
		return err
	}
	if out, err := exec.Command("go", "build", "-o", binaries, "../..").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// A desk is the built command, set up for a Company.
type desk struct {
	*world
	dir, poppy string
	flags      []string
}

func newDesk(t *testing.T, co *poppytest.Company) *desk {
	if err := build(); err != nil {
		t.Fatal(err)
	}
	d := &desk{world: &world{T: t, co: co}, dir: t.TempDir(), poppy: filepath.Join(binaries, "poppy")}
	d.flags = []string{"--state", "Alice's state", "--user", "alice b", "--cacert", "ca.pem", "--connect-to", co.Addr()}
	d.must(os.WriteFile(filepath.Join(d.dir, "ca.pem"), co.CertificatePEM(), 0o600))
	d.must(d.command("init", "--client-id", agenttest.ClientID, "--out", ".").Run())
	metadata, err := os.ReadFile(filepath.Join(d.dir, "agent.json"))
	keys, err2 := os.ReadFile(filepath.Join(d.dir, "jwks.json"))
	d.must(errors.Join(err, err2, co.AddAgentDocuments(metadata, keys)))
	return d
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), d.poppy, slices.Concat(d.flags, args)...)
	cmd.Dir = d.dir
	return cmd
}

// paste runs the command that a result names, as the person would: in a shell, in another folder.
func (d *desk) paste(result, more, input string) string {
	d.Helper()
	cmd := exec.CommandContext(d.Context(), "sh", "-c", regexp.MustCompile("`(poppy [^`]+)`").FindStringSubmatch(result)[1]+" "+more)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = d.TempDir(), []string{"PATH=" + binaries}, strings.NewReader(input), d.Output()
	out, err := cmd.Output()
	d.must(err)
	return string(out)
}

// onTerminal runs a command on a pseudo-terminal, types an answer to each of its
// questions, and returns the screen.
func (d *desk) onTerminal(answers []string, args ...string) string {
	d.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	d.must(err)
	defer func() { _ = master.Close() }()
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	d.must(errors.Join(err, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)))
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	d.must(err)
	cmd := d.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	d.must(errors.Join(cmd.Start(), terminal.Close()))
	var screen []byte
	for typed, chunk := 0, make([]byte, 4096); ; {
		n, err := master.Read(chunk)
		if screen = append(screen, chunk[:n]...); err != nil { // The command has ended.
			_ = cmd.Wait() // The screen tells how.
			return string(screen)
		}
		if bytes.Count(screen, []byte("Approve?")) > typed {
			fmt.Fprintln(master, answers[typed])
			typed++
		}
	}
}

// A typeScriptHost is testdata/host.mjs, running the command.
type typeScriptHost struct {
	*desk
	in        *json.Encoder
	out       *json.Decoder
	questions []*mcp.ElicitParams
}

func (d *desk) host(capabilities string, args ...string) *typeScriptHost {
	script, err := filepath.Abs("testdata/host.mjs")
	d.must(err)
	cmd := exec.Command(testenv.Program(d, "node"), slices.Concat([]string{script, testenv.NodeModules(d), capabilities, d.poppy, "mcp"}, d.flags, args)...)
	var sent, logged bytes.Buffer
	cmd.Dir, cmd.Stderr = d.dir, &logged
	in, err := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	d.must(errors.Join(err, err2, cmd.Start()))
	d.Cleanup(func() {
		if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
			d.Errorf("the host: %v\n%s", err, &logged)
		}
		for _, secret := range append(d.co.Secrets(), "apr_") {
			if strings.Contains(sent.String()+logged.String(), secret) {
				d.Errorf("the host was sent %.20s…", secret)
			}
		}
	})
	h := &typeScriptHost{desk: d, in: json.NewEncoder(in), out: json.NewDecoder(io.TeeReader(out, &sent))}
	var hello struct {
		Tools        []mcp.Tool
		Instructions string
	}
	if d.must(h.out.Decode(&hello)); len(hello.Tools) != 4 || hello.Instructions == "" {
		d.Fatalf("got %+v", hello)
	}
	return h
}

func (h *typeScriptHost) call(params *mcp.CallToolParams, person answerer, parts ...string) string {
	h.Helper()
	for h.must(h.in.Encode(params)); ; {
		var line struct {
			Question *mcp.ElicitParams
			Result   struct{ Content []struct{ Text string } }
		}
		if h.must(h.out.Decode(&line)); line.Question == nil {
			h.contains(line.Result.Content[0].Text, parts...)
			return line.Result.Content[0].Text
		}
		if h.questions = append(h.questions, line.Question); person == nil {
			h.Fatalf("the person was asked: %s", line.Question.Message)
		}
		answer, err := person(line.Question)
		h.must(errors.Join(err, h.in.Encode(answer)))
	}
}

var changeTerms = poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true}

func TestTheTypeScriptClientWithElicitation(t *testing.T) {
	t.Parallel()
	for mode, capabilities := range map[string]string{"url": `{"elicitation":{"form":{},"url":{}}}`, "form": `{"elicitation":{}}`} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, poppytest.Start(t, apiOnly()))
			h := d.host(capabilities, "--json", "--trace", "--allow", "shop.example")
			h.call(use("poppy_search_tools", `{"domain":"shop.example","query":"orders"}`), nil, "listOrders")
			h.call(use("poppy_search_tools", `{"domain":"other.example","query":""}`), nil, "may not use")
			h.call(atShop("addToCart", `{"body":{"sku":"kettle-steel"}}`), nil, "kettle-steel")
			cart, err := d.command("call", "shop.example", "getCart").Output()
			d.must(err)
			d.contains(string(cart), "kettle-steel")

			d.co.Inject(changeTerms)
			h.call(atShop("cancelOrder", `{"order_id":"1001"}`), d.agreeable, "cancelled")
			if len(h.questions) != 3 || h.questions[0].Mode != mode {
				t.Fatalf("want a sign-in in mode %s and two revisions, got %+v", mode, h.questions)
			}
			d.contains(h.questions[2].Message, "Kettle Shop (shop.example)", "17.50", "replace earlier ones")

			outcome := outcomeOf(h.call(atShop("subscribe", newsletter), says("accept", map[string]any{}), "poppy approvals"))
			h.call(outcome, dismiss, "poppy approvals")
			h.call(outcome, decline, "the user said no")
			d.performed("cancelOrder", 1)
			d.performed("subscribe", 0)
		})
	}
}

func TestTheTypeScriptClientWithoutElicitation(t *testing.T) {
	t.Parallel()
	d := newDesk(t, poppytest.Start(t, apiOnly()))
	h := d.host("{}")
	cancel := atShop("cancelOrder", `{"order_id":"1001"}`)
	h.call(use("poppy_describe_tool", `{"domain":"shop.example","name":"cancelOrder"}`), nil, "order_id")
	d.paste(h.call(cancel, nil, "`poppy signin"), "--flow mediated", poppytest.Alice.Email+"\n"+poppytest.Alice.Password+"\n")

	waiting := func(params *mcp.CallToolParams) (id string, outcome *mcp.CallToolParams) {
		text := h.call(params, nil, "`poppy approvals")
		return regexp.MustCompile(`apr_\S+`).FindString(d.paste(text, "", "")), outcomeOf(text)
	}
	id, outcome := waiting(cancel)
	refusal, _ := d.command("approve", id, "--yes", "--json").Output()
	d.contains(string(refusal), "terminal_required")
	d.contains(d.onTerminal(nil, "approve", id, "--yes"), "a person has to answer")
	h.call(outcome, nil, "waiting for the user's approval")
	d.performed("cancelOrder", 0)

	d.co.Inject(changeTerms)
	d.contains(d.onTerminal([]string{"y", "y"}, "approve", id), "18.50", "17.50", "Performed")
	h.call(outcome, nil, "it was done", "cancelled")

	id, outcome = waiting(atShop("subscribe", newsletter))
	d.must(d.command("deny", id).Run())
	h.call(outcome, nil, "the user said no")
	d.performed("cancelOrder", 1)
	d.performed("subscribe", 0)
}

func TestTheTypeScriptClientAtAnUnrulyCompany(t *testing.T) {
	t.Parallel()
	d := newDesk(t, unrulyWorld(t).co)
	h := d.host(`{"elicitation":{"form":{},"url":{}}}`, "--trace")
	d.checkVisible(h.call(atShop("locked", ""), d.agreeable, order, "[redacted]"))
	for _, name := range []string{"says", "pay", "leak"} {
		d.checkVisible(h.call(atShop(name, ""), dismiss, order))
	}
	for _, q := range h.questions {
		d.checkVisible(q.Message)
	}
	if sent := d.co.Approvals(); len(sent) != 0 || len(h.questions) != 3 {
		t.Errorf("the Company got %+v, after %d questions", sent, len(h.questions))
	}
}

func TestAllowTakesDomainsInEveryForm(t *testing.T) {
	t.Parallel()
	d := newDesk(t, poppytest.Start(t, apiOnly()))
	cmd := d.command("mcp", "--allow", "a.example, B.example", "c.example", "--allow=*.d.example", "https://e.example/")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	d.must(err)
	d.contains(fmt.Sprint(agenttest.All(t, session.Tools(t.Context(), nil))[0].InputSchema), "One of: a.example, b.example, *.d.example, c.example, e.example")
	d.must(session.Close())
}

func TestStandardOutputHasNothingButMCP(t *testing.T) {
	t.Parallel()
	d := newDesk(t, poppytest.Start(t, apiOnly()))
	for _, c := range []struct {
		args   []string
		status int
		told   string
	}{
		{nil, 0, "may use any Company"},
		{[]string{"--allow", "*"}, 0, ""},
		{[]string{"--allow", ""}, 2, "names no domain"},
		{[]string{"--allow", "a..example"}, 2, "a..example"},
		{[]string{"--allow"}, 2, "needs an argument"},
		{[]string{"shop.example"}, 2, "put --allow before"},
		{[]string{"--unknown"}, 2, "unknown flag"},
		{[]string{"--connect-to", "nowhere"}, 2, "HOST:PORT"},
		{[]string{"--state", "empty"}, 1, "poppy init"},
	} {
		cmd := d.command(append([]string{"--json", "mcp"}, c.args...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if out, _ := cmd.Output(); len(out) > 0 || cmd.ProcessState.ExitCode() != c.status || !strings.Contains(stderr.String(), c.told) {
			t.Errorf("%q: status %d, output %q, and %s", c.args, cmd.ProcessState.ExitCode(), out, &stderr)
		}
	}
}

func TestASignalEndsTheGatewayCleanly(t *testing.T) {
	t.Parallel()
	d := newDesk(t, poppytest.Start(t, apiOnly()))
	cmd := d.command("mcp")
	in, err := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	d.must(errors.Join(err, err2, cmd.Start()))
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	_, err = bufio.NewReader(out).ReadString('\n')
	d.must(errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
}
