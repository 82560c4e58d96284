package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/poppygo/poppy-go/poppy/tools"
)

const shop = "shop.example"

// A wish is something that the scripted model understands, and the shop's tool for it.
type wish struct{ Words, tool, arguments string }

var wishes = []wish{
	{"Buy green tea", "purchase", `{"body":{"sku":"tea-green","quantity":1}}`},
	{"Buy two copper kettles", "purchase", `{"body":{"sku":"kettle-copper","quantity":2}}`},
	{"Show my orders", "listOrders", `{}`},
	{"Cancel order 1001", "cancelOrder", `{"order_id":"1001","body":{}}`},
	{"Ask the shop for a person", "poppy_send_message", `{"text":"` + askForPerson + `"}`},
}

// scriptedModel stands in for a real one, which would get [tools.Instructions] too. It makes the
// call for a wish, and repeats the first sentence of what a tool says.
func scriptedModel(_ context.Context, _ []tools.Tool, messages []message) (message, error) {
	var last message
	for _, m := range messages {
		if !m.Waits {
			last = m
		}
	}
	if last.Role == fromTool {
		advice, _, _ := strings.Cut(last.Text, "<company-data")
		sentence, _, _ := strings.Cut(strings.TrimSpace(advice), ". ")
		if sentence == "" {
			sentence = "Unfold the line above to read the answer"
		}
		return message{Role: fromModel, Text: strings.TrimSuffix(sentence, ".") + "."}, nil
	}
	for _, w := range wishes {
		if strings.EqualFold(strings.Trim(last.Text, " ."), w.Words) {
			arguments, err := json.Marshal(map[string]any{"domain": shop, "name": w.tool, "arguments": json.RawMessage(w.arguments)})
			return message{Role: fromModel, Call: &call{"poppy_call_tool", arguments}}, err
		}
	}
	return message{Role: fromModel, Text: "I am only a script. Try one of the suggestions."}, nil
}
