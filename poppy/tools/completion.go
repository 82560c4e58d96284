package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// A Company can list its UCP endpoint among its APIs or MCP servers, and a model
// must not complete a checkout that way either (UCP §6). UCP fixes the call's
// name and path, so these hold whether or not the profile can be read.

var errCompletion = errors.New("no tool completes a checkout: hand it off to the User")

const completionTool = "complete_checkout"

var completionRoute = regexp.MustCompile(`(?i)/checkout-sessions/.+/complete\b`)

// completionName reports whether name is the completion call's, in any style or with a prefix.
func completionName(name string) bool {
	name = strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(respell(name, "")))
	return strings.HasSuffix(strings.TrimSuffix(name, "session"), "completecheckout")
}

// namesCompletion reports whether a body, or a tool's arguments, has the call's
// name as a string, as a JSON-RPC request for it has.
func namesCompletion(body []byte) bool {
	if !json.Valid(body) {
		return bytes.Contains(body, []byte(completionTool))
	}
	var found bool
	mapStrings(body, false, func(text string) string {
		found = found || strings.EqualFold(strings.TrimSpace(text), completionTool)
		return text
	})
	return found
}
