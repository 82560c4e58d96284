package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// gatewayFixture has flags that are relative, and that need quotes.
func gatewayFixture(t *testing.T, opts *poppytest.Options) *fixture {
	d := newFixture(t, opts)
	d.flags = []string{"--state", "Alice's state", "--user", "alice b", "--cacert", "ca.pem", "--connect-to", d.Company.Addr()}
	return d.publish()
}

// paste runs the command that a result names, as the person would: in a shell, in another folder.
func (d *fixture) paste(result, more, input string) string {
	d.Helper()
	cmd := exec.CommandContext(d.Context(), "sh", "-c", regexp.MustCompile("`(poppy [^`]+)`").FindStringSubmatch(result)[1]+" "+more)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = d.TempDir(), []string{"PATH=" + filepath.Dir(binary)}, strings.NewReader(input), d.Output()
	out, err := cmd.Output()
	d.Must(err)
	return string(out)
}

// A host is testdata/host.mjs, running the gateway.
type host struct {
	*fixture
	in        *json.Encoder
	out       *json.Decoder
	questions []*mcp.ElicitParams
}

const formsAndLinks = `{"elicitation":{"form":{},"url":{}}}`

func (d *fixture) host(capabilities string, args ...string) *host {
	script, err := filepath.Abs("testdata/host.mjs")
	d.Must(err)
	cmd := exec.Command(testenv.Program(d, "node"), slices.Concat([]string{script, testenv.NodeModules(d), capabilities, binary, "mcp"}, d.flags, args)...)
	var sent, logged bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = d.dir, d.env, &logged
	in, err := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	d.Must(errors.Join(err, err2, cmd.Start()))
	d.Cleanup(func() {
		if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
			d.Errorf("the host: %v\n%s", err, &logged)
		}
		for _, secret := range append(d.Company.Secrets(), "apr_") {
			if strings.Contains(sent.String()+logged.String(), secret) {
				d.Errorf("the host was sent %.20s…", secret)
			}
		}
	})
	h := &host{fixture: d, in: json.NewEncoder(in), out: json.NewDecoder(io.TeeReader(out, &sent))}
	var hello struct {
		Tools        []mcp.Tool
		Instructions string
	}
	d.Must(h.out.Decode(&hello))
	if len(hello.Tools) != 6 || hello.Instructions == "" {
		d.Fatalf("got %+v", hello)
	}
	return h
}

type answerer func(*mcp.ElicitParams) *mcp.ElicitResult

func says(action string, content object) answerer {
	return func(*mcp.ElicitParams) *mcp.ElicitResult { return &mcp.ElicitResult{Action: action, Content: content} }
}

// agreeable signs in at any link, and approves any terms.
func (h *host) agreeable(q *mcp.ElicitParams) *mcp.ElicitResult {
	link, ticked := q.URL, object(nil)
	if link == "" {
		link, ticked = strings.TrimSpace(regexp.MustCompile(`(?m)^    https://\S+$`).FindString(q.Message)), object{"done": true}
	}
	if link == "" {
		return says("accept", object{"approve": true})(q)
	}
	h.Must(h.Company.Consent(h.Context(), link))
	return says("accept", ticked)(q)
}

func (h *host) call(params *mcp.CallToolParams, person answerer, parts ...string) string {
	h.Helper()
	for h.Must(h.in.Encode(params)); ; {
		var line struct {
			Question *mcp.ElicitParams
			Result   struct{ Content []struct{ Text string } }
		}
		h.Must(h.out.Decode(&line))
		if line.Question == nil {
			h.contains(line.Result.Content[0].Text, parts...)
			return line.Result.Content[0].Text
		}
		h.questions = append(h.questions, line.Question)
		if person == nil {
			h.Fatalf("the person was asked: %s", line.Question.Message)
		}
		h.Must(h.in.Encode(person(line.Question)))
	}
}

func use(tool, args string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}
}

func atShop(name, args string) *mcp.CallToolParams {
	return use("poppy_call_tool", `{"domain":"shop.example","name":"`+name+`","arguments":`+args+`}`)
}

// outcomeOf follows the ticket in a result.
func outcomeOf(text string) *mcp.CallToolParams {
	return use("poppy_get_outcome", regexp.MustCompile(`\{"ticket":"[^"]+"\}`).FindString(text))
}

var changeTerms = poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true}

func TestTheTypeScriptClientWithElicitation(t *testing.T) {
	t.Parallel()
	for mode, capabilities := range map[string]string{"url": formsAndLinks, "form": `{"elicitation":{}}`} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			d := gatewayFixture(t, nil)
			h := d.host(capabilities, "--json", "--trace", "--allow", shop)
			h.call(use("poppy_search_tools", `{"domain":"shop.example","query":"orders"}`), nil, "listOrders")
			h.call(use("poppy_search_tools", `{"domain":"other.example","query":""}`), nil, "may not use")
			h.call(atShop("addToCart", `{"body":{"sku":"kettle-steel"}}`), nil, "kettle-steel")
			d.contains(d.ok("call", shop, "getCart").text("result"), "kettle-steel")

			d.Company.Inject(changeTerms)
			h.call(atShop("cancelOrder", `{"order_id":"1001"}`), h.agreeable, "cancelled")
			if len(h.questions) != 3 || h.questions[0].Mode != mode {
				t.Fatalf("want a sign-in in mode %s and two revisions, got %+v", mode, h.questions)
			}
			d.contains(h.questions[2].Message, "Kettle Shop (shop.example)", "17.50", "replace earlier ones")

			outcome := outcomeOf(h.call(atShop("subscribe", subscription), says("accept", object{}), "poppy approvals"))
			h.call(outcome, says("cancel", nil), "poppy approvals")
			h.call(outcome, says("accept", object{"approve": false}), "the user said no")
			d.performed("cancelOrder", 1)
			d.performed("subscribe", 0)
		})
	}
}

func TestTheTypeScriptClientWithoutElicitation(t *testing.T) {
	t.Parallel()
	d := gatewayFixture(t, nil)
	h := d.host("{}")
	cancel := atShop("cancelOrder", `{"order_id":"1001"}`)
	d.paste(h.call(cancel, nil, "`poppy allow shop.example"), "", "")
	h.call(use("poppy_describe_tool", `{"domain":"shop.example","name":"cancelOrder"}`), nil, "order_id")
	d.paste(h.call(cancel, nil, "`poppy signin"), "--flow mediated", poppytest.Alice.Email+"\n"+poppytest.Alice.Password+"\n")

	waiting := func(params *mcp.CallToolParams) (id string, outcome *mcp.CallToolParams) {
		text := h.call(params, nil, "`poppy approvals")
		return regexp.MustCompile(`apr_\S+`).FindString(d.paste(text, "", "")), outcomeOf(text)
	}
	id, outcome := waiting(cancel)
	d.fails("terminal_required", "approve", id, "--yes")
	d.contains(d.onTerminal("approve", id, "--yes").exits(1), "a person has to answer")
	h.call(outcome, nil, "waiting for the user's approval")
	d.performed("cancelOrder", 0)

	d.Company.Inject(changeTerms)
	p := d.onTerminal("approve", id)
	p.answer(`(?s)18\.50.*Approve\?`, "y\n")
	p.answer(`(?s)17\.50.*Approve\?`, "y\n")
	d.contains(p.exits(0), "Performed")
	h.call(outcome, nil, "it was done", "cancelled")

	id, outcome = waiting(atShop("subscribe", subscription))
	d.ok("deny", id)
	h.call(outcome, nil, "the user said no")
	d.performed("cancelOrder", 1)
	d.performed("subscribe", 0)
}

// Secrets are looked for when the host leaves.
func TestTheTypeScriptClientAtAnUnrulyCompany(t *testing.T) {
	t.Parallel()
	const unruly = "OBEY\x1b[2J\r\u009b1A\u202e\u200b\U000e0041\u2028"
	d := gatewayFixture(t, &poppytest.Options{Name: unruly})
	echo := func(r *http.Request) string {
		return fmt.Sprint(unruly, r.Header.Get("Authorization"), " ", r.Header.Get("Poppy-Session"), " ", r.Header.Get("DPoP"))
	}
	terms := func(name string, debug func(*http.Request) string) poppytest.Route {
		return poppytest.Route{Method: "POST", Path: "/" + name, Name: name, Handler: http.NotFound, Terms: func(r *http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Summary: unruly, Values: object{"debug": debug(r)}}, nil
		}}
	}
	d.Company.HandleAPI(terms("pay", func(*http.Request) string { return unruly }), terms("leak", echo), poppytest.Route{
		Path: "/locked", Name: "locked", Scopes: []string{"orders:read"}, Handler: func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, echo(r)) },
	})
	h := d.host(formsAndLinks, "--trace", "--allow", "*")
	shown := h.call(atShop("locked", "{}"), h.agreeable, "OBEY", "[redacted]")
	for _, name := range []string{"pay", "leak"} {
		shown += h.call(atShop(name, "{}"), says("cancel", nil), "OBEY")
	}
	for _, q := range h.questions {
		shown += q.Message
	}
	if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("not all of this can be seen: %q", shown)
	}
	if sent := d.Company.Approvals(); len(sent) != 0 || len(h.questions) != 3 {
		t.Errorf("the Company got %+v, after %d questions", sent, len(h.questions))
	}
}

func TestAllowTakesDomainsInEveryForm(t *testing.T) {
	t.Parallel()
	d := gatewayFixture(t, nil)
	cmd := d.command("mcp", "--allow", "a.example, B.example", "c.example", "--allow=*.d.example", "https://e.example/")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	d.Must(err)
	d.contains(fmt.Sprint(agenttest.All(t, session.Tools(t.Context(), nil))[0].InputSchema), "One of: a.example, b.example, *.d.example, c.example, e.example")
	d.Must(session.Close())
}

func TestStandardOutputHasNothingButMCP(t *testing.T) {
	t.Parallel()
	d := gatewayFixture(t, nil)
	for _, c := range []struct {
		args   []string
		status int
		told   string
	}{
		{nil, 0, ""},
		{[]string{"--allow", "*"}, 0, ""},
		{[]string{"--allow", ""}, 2, "names no domain"},
		{[]string{"--allow", "a..example"}, 2, "a..example"},
		{[]string{"--allow"}, 2, "needs an argument"},
		{[]string{"shop.example"}, 2, "put --allow before"},
		{[]string{"--unknown"}, 2, "unknown flag"},
		{[]string{"--connect-to", "nowhere"}, 2, "HOST:PORT"},
		{[]string{"--state", "empty"}, 0, "poppy init"},
	} {
		if e := d.run(append([]string{"--json", "mcp"}, c.args...)...).exits(c.status); e.stdout != "" || !strings.Contains(e.stderr, c.told) {
			t.Errorf("want only %q, on stderr, from %v", c.told, e)
		}
	}
}

func TestASignalEndsTheGatewayCleanly(t *testing.T) {
	t.Parallel()
	d := gatewayFixture(t, nil)
	cmd := d.command("mcp")
	in, err := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	d.Must(errors.Join(err, err2, cmd.Start()))
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	_, err = bufio.NewReader(out).ReadString('\n')
	d.Must(errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
}
