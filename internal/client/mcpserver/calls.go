package mcpserver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// FirstWithRounds is the version of MCP from which a question is the result of the call,
// which the host sends again with the answer. Before that it is a request of the
// server's, made while the call is open.
const FirstWithRounds = "2026-07-28"

const progressEvery = 10 * time.Second

// Fingerprint is equal for the same call, however the host spaces or orders its JSON.
func Fingerprint(params *mcp.CallToolParamsRaw) [sha256.Size]byte {
	var arguments any
	decoder := json.NewDecoder(bytes.NewReader(params.Arguments))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // The SDK has parsed them, so they can only be absent.
	text, _ := json.Marshal([]any{params.Name, arguments})
	return sha256.Sum256(text)
}

// KeepAlive reports progress until stop, if the host wants it. Many hosts then
// leave the call open while the person reads.
func KeepAlive(ctx context.Context, req *mcp.CallToolRequest) (stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for beats := 1.0; ; beats++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressEvery):
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: beats}) // The result matters, not this.
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}
