package mcpconn

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/client/platform"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// factsKept is how long what a platform's read has said is used in questions.
	factsKept = 24 * time.Hour
	// maxFactBytes bounds that, for one User at one server.
	maxFactBytes = 256 << 10
)

// A Listing says what calls do, by a server's list of tools and by what is known of its platform.
type Listing struct {
	conn *Conn
	// tools has more than one for a name that the server repeats.
	tools    map[string][]*mcp.Tool
	platform platform.Platform
}

// NewListing returns the Listing of a server that lists these tools.
func (c *Conn) NewListing(tools []*mcp.Tool) *Listing {
	l := &Listing{conn: c, tools: map[string][]*mcp.Tool{}}
	for _, tool := range tools {
		l.tools[tool.Name] = append(l.tools[tool.Name], tool)
	}
	endpoint, _ := url.Parse(c.config.URL) // Discovery has checked it.
	l.platform = platform.Recognise(platform.Server{
		Company: c.session.Company().Domain, URL: cmp.Or(endpoint, &url.URL{}),
		Lists: func(name string) bool { return l.tools[name] != nil },
	})
	return l
}

// ReadOnly reports whether a tool changes nothing, whatever its arguments.
func (l *Listing) ReadOnly(name string) bool {
	if effect := l.platform.Tool(name).Effect; effect != 0 {
		return effect == platform.Reads && l.mayRead(name)
	}
	for _, tool := range l.tools[name] {
		if tool.Annotations == nil || !tool.Annotations.ReadOnlyHint {
			return false
		}
	}
	return l.tools[name] != nil
}

// SometimesReads reports whether a tool's arguments decide if a call changes anything.
func (l *Listing) SometimesReads(name string) bool {
	return l.platform.Tool(name).Effect == platform.ByArguments && l.mayRead(name)
}

// mayRead lets a server's own warning outweigh what is known of its platform.
func (l *Listing) mayRead(name string) bool {
	for _, tool := range l.tools[name] {
		if hints := tool.Annotations; hints != nil && hints.DestructiveHint != nil && *hints.DestructiveHint {
			return false
		}
	}
	return l.tools[name] != nil
}

// Note returns our own advice about a tool for a model, if there is any.
func (l *Listing) Note(name string) string {
	known := l.platform.Tool(name)
	if known.Effect == platform.ByArguments && !l.mayRead(name) {
		return ""
	}
	return known.Note
}

// An Analysis is what a [Listing] knows of one call.
type Analysis struct {
	// ReadOnly means that the call changes nothing.
	ReadOnly bool
	// Identity is equal for two calls that would do the same thing.
	Identity string

	listing *Listing
	call    *Call
	known   platform.Call
}

// Analyse sends nothing.
func (l *Listing) Analyse(call *Call) *Analysis {
	a := &Analysis{listing: l, call: call}
	if l.platform.Tool(call.Name).Effect == platform.ByArguments {
		a.known = l.platform.Call(call.Arguments)
	}
	a.ReadOnly = l.ReadOnly(call.Name) || a.known.ReadOnly && l.mayRead(call.Name)
	substance := call.Arguments
	if a.known.Identity != "" {
		substance = []byte(a.known.Identity)
	}
	a.Identity = approvals.CallIdentity(l.conn.config.URL, call.Name, substance)
	return a
}

// Refused reports whether a failed result shows that the call was not run. result may be nil.
func (a *Analysis) Refused(result *mcp.CallToolResult) bool {
	if result == nil || !result.IsError || len(result.Content) == 0 {
		return false
	}
	first, _ := result.Content[0].(*mcp.TextContent)
	return first != nil && (outcome.RefusesArguments(first.Text) || a.known.Refused != nil && a.known.Refused(first.Text))
}

// Confirmation returns the call as a proposal for [Send], with no Summary.
func (a *Analysis) Confirmation() (poppy.Proposal, error) {
	proposal, err := Propose(a.listing.conn.config.URL, a.call)
	proposal.Identity, proposal.Always = a.Identity, a.kind()
	return proposal, err
}

// kind returns what the User may always allow of the call, or "".
func (a *Analysis) kind() string {
	l, kind := a.listing, a.call.Name
	switch l.platform.Tool(kind).Effect {
	case platform.Writes:
		return ""
	case platform.ByArguments:
		if a.known.Kind == "" {
			return ""
		}
		kind += " " + a.known.Kind
	default:
		tools := l.tools[kind]
		if len(tools) != 1 {
			return ""
		}
		schema, err := plaintext.Marshal(tools[0].InputSchema)
		if err != nil || !approvals.MayAlwaysAllow(kind, tools[0].Description, schema, a.call.Arguments) {
			return ""
		}
	}
	if len(Servers(l.conn.session.Company())) > 1 {
		kind += " at " + l.conn.config.URL
	}
	return kind
}

func (a *Analysis) facts() poppy.Records[platform.Facts] {
	return poppy.RecordsOf[platform.Facts](a.listing.conn.session, "mcp-names")
}

// Describe returns lines that say in plain words what the call does, each with its
// line break, or "".
func (a *Analysis) Describe(ctx context.Context) string {
	if a.known.Describe == nil {
		return ""
	}
	known, _ := a.facts().Get(ctx, a.listing.conn.config.URL) // Without them, IDs are shown.
	words := a.known.Describe(*cmp.Or(known, &platform.Facts{}))
	if words == "" {
		return ""
	}
	return words + "\n"
}

// Learn stores what a read's result says for [Analysis.Describe], which may run on
// another instance. result may be nil.
func (a *Analysis) Learn(ctx context.Context, result *mcp.CallToolResult) {
	if a.known.Learn == nil || result == nil || result.IsError {
		return
	}
	learned := platform.Facts{}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			maps.Copy(learned, a.known.Learn(a.listing.conn.session.Redact(ctx, text.Text)))
		}
	}
	if len(learned) == 0 {
		return
	}
	// If this fails, a question shows IDs in place of names.
	_, _ = a.facts().Update(ctx, a.listing.conn.config.URL, func(old *platform.Facts) (*platform.Facts, time.Time, error) {
		return new(mergeFacts(learned, *cmp.Or(old, &platform.Facts{}))), time.Now().Add(factsKept), nil
	})
}

// mergeFacts keeps as many as fit. The newer come first, and replace the older.
func mergeFacts(newer, older platform.Facts) platform.Facts {
	merged, room := platform.Facts{}, maxFactBytes
	for _, facts := range []platform.Facts{newer, older} {
		for key, value := range facts {
			if _, replaced := merged[key]; replaced {
				continue
			}
			room -= len(key) + len(value)
			if room < 0 {
				return merged
			}
			merged[key] = value
		}
	}
	return merged
}
