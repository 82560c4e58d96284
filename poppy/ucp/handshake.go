package ucp

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

const (
	// handshakeVersion is the last revision of MCP that has a handshake.
	handshakeVersion = "2025-11-25"
	// statelessVersion has each request say what the handshake did.
	statelessVersion = "2026-07-28"

	rpcHeaderMismatch     = -32020
	rpcUnsupportedVersion = -32022
)

var (
	clientInfo    = object{"name": "poppy-go", "version": "1"}
	statelessMeta = object{
		"io.modelcontextprotocol/protocolVersion":    statelessVersion,
		"io.modelcontextprotocol/clientInfo":         clientInfo,
		"io.modelcontextprotocol/clientCapabilities": object{},
	}
)

// A handshake is how an MCP server wants to be called. It serves one sid and one sign-in.
type handshake struct {
	owner, sessionID, version string
	stateless                 bool
}

// wantsOtherVersion reports a refusal of the revision of MCP that the request was in.
func (a rpcAnswer) wantsOtherVersion() bool {
	return a.failure != nil && a.failure.Status < http.StatusInternalServerError &&
		(a.failure.RPCCode == rpcUnsupportedVersion || a.failure.RPCCode == rpcHeaderMismatch)
}

// wantsHandshake goes by the wording, as MCP gives this refusal no code and each
// SDK has its own. The call is then sent again, so a tool's own error must not pass for it.
func (a rpcAnswer) wantsHandshake(sent handshake) bool {
	text := strings.ToLower(a.failure.Content + a.plain)
	switch status := a.failure.Status; {
	case a.failure.Code != "":
		return false
	case a.wantsOtherVersion():
		return true
	case status == http.StatusNotFound:
		return sent.sessionID != ""
	case status == http.StatusBadRequest:
		return strings.Contains(text, "initializ") || strings.Contains(text, "session")
	case status != http.StatusOK:
		return false
	case outcome.RefusesCall(int64(a.failure.RPCCode)):
		return strings.Contains(text, "initializ")
	}
	// The MCP Go SDK once gave this the code of any error.
	return strings.Contains(text, "is invalid during session initialization")
}

func (x *exchange) handshakeOwner(ctx context.Context) string {
	stamp, _ := hook.Of(x.client.session).Stamp(ctx) // The request that follows meets the same error.
	return x.client.session.SID() + " " + stamp
}

func (x *exchange) currentHandshake(ctx context.Context) handshake {
	stored, _ := x.client.handshakes.Load(x.service.endpoint)
	if h, ok := stored.(handshake); ok && h.owner == x.handshakeOwner(ctx) {
		return h
	}
	return handshake{}
}

func (x *exchange) shakeHands(ctx context.Context) error {
	// The call's idempotency key is for the call alone.
	greeter := *x
	greeter.key = ""
	answer, err := greeter.rpc(ctx, handshake{}, x.newRequest("initialize", object{
		"protocolVersion": handshakeVersion, "capabilities": object{}, "clientInfo": clientInfo,
	}))
	switch {
	case err != nil:
		return err
	case answer.wantsOtherVersion():
		x.client.handshakes.Store(x.service.endpoint, handshake{owner: x.handshakeOwner(ctx), version: statelessVersion, stateless: true})
		return nil
	case answer.failure != nil:
		return answer.failure
	}
	var result struct {
		Version string `json:"protocolVersion"`
	}
	if err := strictjson.Unmarshal(answer.result, &result); err != nil {
		return x.client.malformed(x.operation, err)
	}
	h := handshake{owner: x.handshakeOwner(ctx), sessionID: answer.header.Get("Mcp-Session-Id"), version: cmp.Or(result.Version, handshakeVersion)}
	if answer, err = greeter.rpc(ctx, h, rpcRequest{JSONRPC: "2.0", Method: "notifications/initialized"}); err != nil {
		return err
	}
	if answer.failure != nil {
		return answer.failure
	}
	x.client.handshakes.Store(x.service.endpoint, h)
	return nil
}
