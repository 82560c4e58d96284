package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// A server gets a document's timeout for each page of its tools, and this many for all.
	listingTimeouts = 3
	// longestListTTL bounds how long a server can have its list kept.
	longestListTTL = time.Hour
	// maxStoredList bounds the bytes of a list that is stored.
	maxStoredList = 1 << 20
)

// A toolList is what an MCP server has listed to one Session, less any echo of a secret.
// It is stored, so that a later turn on any instance need not connect.
type toolList struct {
	// SID and Stamp are the Session and the sign-in that it was listed to.
	SID      string    `json:"sid"`
	Stamp    string    `json:"stamp"`
	ListedAt time.Time `json:"listed_at"`
	// TTL is how long the server says that it is fresh, or zero.
	TTL     time.Duration `json:"ttl,omitempty"`
	Version string        `json:"version,omitempty"`
	Tools   []listedTool  `json:"tools,omitempty"`
	// Withheld counts the tools whose names repeat a secret.
	Withheld int `json:"withheld,omitempty"`
	// SignIn is set, in place of the tools, by a server that lists none without one.
	SignIn *poppy.SignInRequest `json:"sign_in,omitempty"`
}

type listedTool struct {
	Name        string               `json:"name"`
	Title       string               `json:"title,omitempty"`
	Description string               `json:"description,omitempty"`
	InputSchema json.RawMessage      `json:"input_schema"`
	Annotations *mcp.ToolAnnotations `json:"annotations,omitempty"`
	NeedsTask   bool                 `json:"needs_task,omitempty"`
	// SecuritySchemes is the one member of its _meta that is used: it names the scopes of a step-up.
	SecuritySchemes json.RawMessage `json:"security_schemes,omitempty"`
}

// expires allows a list with no TTL as long as a Set keeps any. Servers of the go-sdk say 0 by default.
func (l *toolList) expires() time.Time {
	return l.ListedAt.Add(min(cmp.Or(l.TTL, catalogLifetime), longestListTTL))
}

// vouchedUntil is how long a stored list's word is taken that a tool only reads.
func (l *toolList) vouchedUntil() time.Time { return l.ListedAt.Add(min(l.TTL, catalogLifetime)) }

func (s *Set) listPath(url string) vault.Path {
	session := hook.Of(s.session)
	return session.SecretRecord("mcp-tools").Named(session.Spec().ID + "\n" + session.Spec().Account + "\n" + url)
}

// storedList returns nil unless a fresh list was stored in this Session, under this sign-in.
func (s *Set) storedList(ctx context.Context, url string) *toolList {
	stamp, err := hook.Of(s.session).Stamp(ctx)
	if err != nil || s.live.Load() {
		return nil
	}
	list, _ := vault.Get[toolList](ctx, s.listPath(url)) // The server is asked instead.
	now := time.Now()
	if list == nil || list.SID != s.session.SID() || list.Stamp != stamp || now.Before(list.ListedAt) || !now.Before(list.expires()) {
		return nil
	}
	return list
}

// storeList keeps list, unless it is outdated already. If that fails, the next Set asks the server.
func (s *Set) storeList(ctx context.Context, url string, list *toolList, changes int64) {
	stamp, err := hook.Of(s.session).Stamp(ctx)
	switch {
	case err != nil || stamp != list.Stamp || s.changes.Load() != changes:
	case len(toJSON(list)) > maxStoredList:
		_ = vault.Delete(ctx, s.listPath(url))
	default:
		_ = vault.Put(ctx, s.listPath(url), list, list.expires())
	}
}

// noteListChanged follows a server's word that its tools have changed.
func (s *Set) noteListChanged(ctx context.Context, url string) {
	s.live.Store(true)
	s.changes.Add(1)
	_ = vault.Delete(ctx, s.listPath(url)) // It expires in any case.
}

func (s *Set) listMCP(ctx context.Context, url string) listing {
	conn, err := s.conn(url)
	if err != nil {
		return failedListing(poppy.ChannelMCP, url, err)
	}
	list := s.storedList(ctx, url)
	stored := list != nil
	if !stored {
		list, err = s.fetchInTime(ctx, conn)
	} else if list.SignIn != nil {
		err = outcome.NotPerformed(&poppy.SignInRequiredError{Request: list.SignIn})
	}

	var l listing
	if err == nil {
		l = s.mcpListing(conn, list, stored)
	} else {
		l = failedListing(poppy.ChannelMCP, url, err)
		l.skipped[0].ask = func(ctx context.Context) error {
			_, err := s.fetchList(ctx, conn, func() {})
			return err
		}
	}
	l.stored = stored
	return l
}

func (s *Set) fetchInTime(ctx context.Context, conn *mcpconn.Conn) (*toolList, error) {
	timeout := s.session.Limits().DocumentTimeout
	tooSlow := func(what string, limit time.Duration) error {
		return fmt.Errorf("%s within %s: %w", what, limit, context.DeadlineExceeded)
	}
	ctx, cancel := context.WithTimeoutCause(pipeline.Unattended(ctx), listingTimeouts*timeout, tooSlow("its list did not end", listingTimeouts*timeout))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := time.AfterFunc(timeout, func() { giveUp(tooSlow("it did not answer", timeout)) })
	defer silence.Stop()

	list, err := s.fetchList(ctx, conn, func() { silence.Reset(timeout) })
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return list, nil
}

// fetchList asks the server, and stores its answer. It calls heard for each tool as it arrives.
func (s *Set) fetchList(ctx context.Context, conn *mcpconn.Conn, heard func()) (*toolList, error) {
	stamp, err := hook.Of(s.session).Stamp(ctx)
	if err != nil {
		return nil, err
	}
	list, changes := &toolList{SID: s.session.SID(), Stamp: stamp, ListedAt: time.Now()}, s.changes.Load()
	err = s.readList(ctx, conn, list, heard)
	if needed, ok := errors.AsType[*poppy.SignInRequiredError](err); ok && needed.Request.ID != "" && !needed.Disconnected && !needed.Withheld {
		list.SignIn = needed.Request
	}
	if err == nil || list.SignIn != nil {
		s.storeList(ctx, conn.URL(), list, changes)
	}
	return list, err
}

func (s *Set) readList(ctx context.Context, conn *mcpconn.Conn, list *toolList, heard func()) error {
	if err := conn.Connect(ctx); err != nil {
		return outcome.NotPerformed(err)
	}
	hello := conn.InitializeResult()
	list.Version = hello.ProtocolVersion
	if hello.Capabilities != nil && hello.Capabilities.Tools == nil {
		return nil
	}
	// Unlike a description, this list answers a request that has the Session's secrets.
	var echoes scrubber
	if err := echoes.learn(ctx, s.session); err != nil {
		return err
	}
	tools, ttl, err := conn.AllTools(ctx, heard)
	if err == nil {
		err = echoes.learn(ctx, s.session)
	}
	if err != nil {
		return err
	}
	list.TTL = ttl
	for _, tool := range tools {
		if echoes.forModel(tool.Name) != tool.Name {
			list.Withheld++
			continue
		}
		list.Tools = append(list.Tools, scrubTool(tool, conn.NeedsTask(tool.Name), &echoes))
	}
	return nil
}

func scrubTool(tool *mcp.Tool, needsTask bool, echoes *scrubber) listedTool {
	clean := func(text string) string { return echoes.forModel(visible(text)) }
	listed := listedTool{Name: tool.Name, Title: clean(tool.Title), Description: clean(tool.Description), InputSchema: json.RawMessage("{}"), NeedsTask: needsTask}
	if tool.InputSchema != nil {
		listed.InputSchema = mapStrings(toJSON(tool.InputSchema), false, echoes.forModel)
	}
	if schemes := tool.Meta[mcpconn.SecuritySchemes]; schemes != nil {
		listed.SecuritySchemes = mapStrings(toJSON(schemes), false, echoes.forModel)
	}
	if tool.Annotations != nil {
		listed.Annotations = new(*tool.Annotations)
		listed.Title, listed.Annotations.Title = cmp.Or(listed.Title, clean(tool.Annotations.Title)), ""
	}
	return listed
}
