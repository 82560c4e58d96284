package gateway_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	withRequests = "2025-11-25"
	withRounds   = "2026-07-28"
	newsletter   = `{"body":{"email":"alice@mail.example"}}`
)

var (
	forms = &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}}
	links = &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}
	both  = &mcp.ElicitationCapabilities{Form: forms.Form, URL: links.URL}
)

// eachWay runs a test for both ways in which a question reaches a host.
func eachWay(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range []string{withRequests, withRounds} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// A fixture is a Company, and the state that the gateway shares with a terminal.
type fixture struct {
	agenttest.Fixture
}

func newFixture(t *testing.T, opts *poppytest.Options) *fixture {
	return &fixture{agenttest.Start(t, opts)}
}

// user returns Alice as another process has her.
func (w *fixture) user() *poppy.User {
	return w.Instance(func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{tools.Plugin(nil)}
		_, inMemory := w.Store.(*store.Memory)
		c.InsecureUnsealedStore = !inMemory
	}).User("alice")
}

func (w *fixture) signIn() { agenttest.SignIn(w, agenttest.Open(w, w.user(), w.Company, nil)) }

func (w *fixture) pending() []*poppy.Approval {
	return agenttest.All(w, w.user().Approvals(w.Context()))
}

func (w *fixture) performed(action string, want int) {
	w.Helper()
	if got := w.Company.TimesPerformed(action); got != want {
		w.Fatalf("%s was performed %d times, want %d", action, got, want)
	}
}

func (w *fixture) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

type answerer func(*mcp.ElicitParams) (*mcp.ElicitResult, error)

func says(action string, content map[string]any) answerer {
	return func(*mcp.ElicitParams) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: action, Content: content}, nil
	}
}

var (
	yes     = says("accept", map[string]any{"approve": true})
	decline = says("decline", nil)
	dismiss = says("cancel", nil)

	linkLine = regexp.MustCompile(`(?m)^    (https://\S+)$`)
	ticketIn = regexp.MustCompile(`\{"ticket":"[^"]+"\}`)
)

// linkIn returns the page that a question sends the person to, if any.
func linkIn(q *mcp.ElicitParams) string {
	if m := linkLine.FindStringSubmatch(q.Message); m != nil && q.URL == "" {
		return m[1]
	}
	return q.URL
}

// agreeable signs in at any link, and approves any terms.
func (w *fixture) agreeable(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
	link := linkIn(q)
	if link == "" {
		return yes(q)
	}
	if err := w.Company.Consent(w.Context(), link); err != nil {
		w.Error(err)
	}
	if q.Mode == "url" {
		return says("accept", nil)(q)
	}
	return says("accept", map[string]any{"done": true})(q)
}

type hostOptions struct {
	version string
	has     *mcp.ElicitationCapabilities
	person  answerer
	// manual leaves it to the test to send a call again with its answer.
	manual bool
	gateway.Options
}

// A host is an MCP client of a gateway. When it leaves, all that it was ever sent
// is searched for what it must not have.
type host struct {
	*fixture
	*mcp.ClientSession
	// leave closes the gateway's input, and waits for it to end.
	leave     func()
	completed chan string
	// progress counts the keep-alives.
	progress atomic.Int32

	mu        sync.Mutex
	person    answerer
	questions []*mcp.ElicitParams
	wire      bytes.Buffer
	model     strings.Builder
}

func (h *host) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.wire.Write(p)
}

func (w *fixture) connect(opts hostOptions) *host {
	if opts.Allow == nil {
		opts.Allow = []string{w.Company.Domain()}
	}
	opts.Suggest.Flags = []string{"--state", "/srv/my state", "--user", "alice"}
	g, err := gateway.New(w.user(), opts.Options)
	if err != nil {
		w.Fatal(err)
	}
	h := &host{fixture: w, person: opts.person, completed: make(chan string, 8)}
	stdin, toGateway := io.Pipe()
	fromGateway, stdout := io.Pipe()
	ended := make(chan error)
	go func() { ended <- g.Serve(context.Background(), stdin, io.MultiWriter(h, stdout)) }()
	h.leave = sync.OnceFunc(func() {
		_ = toGateway.Close()
		if err := <-ended; err != nil {
			w.Errorf("the gateway ended with: %v", err)
		}
		_ = stdout.Close()
	})

	client := &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: opts.has}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: opts.manual},
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { h.progress.Add(1) },
		ElicitationCompleteHandler: func(_ context.Context, req *mcp.ElicitationCompleteNotificationRequest) {
			h.completed <- req.Params.ElicitationID
		},
	}
	if opts.has != nil {
		client.ElicitationHandler = func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			h.mu.Lock()
			h.questions = append(h.questions, req.Params)
			person := h.person
			h.mu.Unlock()
			return person(req.Params)
		}
	}
	version := cmp.Or(opts.version, withRounds)
	h.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1"}, client).
		Connect(w.Context(), &mcp.IOTransport{Reader: fromGateway, Writer: toGateway}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil || h.InitializeResult().ProtocolVersion != version {
		w.Fatalf("connecting in version %s: %v", version, err)
	}
	w.Cleanup(func() {
		h.leave()
		h.checkForLeaks()
	})
	return h
}

func (h *host) checkForLeaks() {
	h.mu.Lock()
	defer h.mu.Unlock()
	wire, model := h.wire.String(), h.model.String()
	if strings.Contains(wire, "apr_") || strings.Contains(wire, "notifications/message") {
		h.Errorf("the host was sent an approval's ID, or a log:\n%s", wire)
	}
	for _, secret := range h.Company.Secrets() {
		if strings.Contains(wire, secret) {
			h.Errorf("the host was sent the secret %.20s…", secret)
		}
	}
	for _, q := range h.questions {
		link, err := url.Parse(linkIn(q))
		if err != nil || link.Host == "" {
			continue
		}
		for _, part := range []string{link.Host + link.Path, link.Query().Get("user_code")} {
			if part != "" && strings.Contains(model, part) {
				h.Errorf("the model was sent %q of a link for the person", part)
			}
		}
	}
}

func (h *host) answers(person answerer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.person = person
}

// asked returns the questions so far, of which there have to be so many.
func (h *host) asked(want int) []*mcp.ElicitParams {
	h.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.questions) != want {
		h.Fatalf("the person was asked %d times, want %d; the model got:\n%s", len(h.questions), want, h.model.String())
	}
	return h.questions
}

func (h *host) send(params *mcp.CallToolParams) (text string, result *mcp.CallToolResult) {
	h.Helper()
	result, err := h.CallTool(h.Context(), params)
	if err != nil {
		h.Fatalf("%s: %v", params.Name, err)
	}
	for _, content := range result.Content {
		text += content.(*mcp.TextContent).Text
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.model.WriteString(text + "\n")
	return text, result
}

func (h *host) expect(fails bool, params *mcp.CallToolParams, parts ...string) string {
	h.Helper()
	text, result := h.send(params)
	if result.IsError != fails {
		h.Fatalf("%s: isError is %v:\n%s", params.Arguments, result.IsError, text)
	}
	h.contains(text, parts...)
	return text
}

func (h *host) succeeds(params *mcp.CallToolParams, parts ...string) string {
	h.Helper()
	return h.expect(false, params, parts...)
}

func (h *host) fails(params *mcp.CallToolParams, parts ...string) string {
	h.Helper()
	return h.expect(true, params, parts...)
}

func use(tool, args string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}
}

func atShop(name, args string) *mcp.CallToolParams {
	return use("poppy_call_tool", `{"domain":"shop.example","name":"`+name+`","arguments":`+cmp.Or(args, "{}")+`}`)
}

// outcomeOf follows the ticket in a result.
func outcomeOf(text string) *mcp.CallToolParams {
	return use("poppy_get_outcome", cmp.Or(ticketIn.FindString(text), `{"ticket":"none was given"}`))
}

// apiOnly keeps the shop's tools' names from being the MCP server's too.
func apiOnly(edits ...func(*poppytest.Options)) *poppytest.Options {
	opts := &poppytest.Options{MCP: poppytest.MCPOptions{Off: true}}
	for _, edit := range edits {
		edit(opts)
	}
	return opts
}
