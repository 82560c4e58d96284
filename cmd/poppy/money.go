package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/go-json-experiment/json/jsontext"
)

// maxNotedAmounts keeps the note beside a piped result to a line or two.
const maxNotedAmounts = 8

// printValue prints a result. UCP counts money in minor units, so a terminal shows each
// amount beside its number. Elsewhere the result stays JSON, and a note has them.
// Other channels' units cannot be known.
func (a *app) printValue(value json.RawMessage, channel func() poppy.Channel) {
	if a.console.JSON {
		return
	}
	amounts := amountsIn(value)
	if len(amounts) == 0 || channel() != poppy.ChannelUCP {
		a.console.Value(value)
		return
	}
	if a.console.OutputIsTerminal() {
		a.console.Printf("%s\n", console.Block(withAmounts(value, amounts)))
		return
	}
	a.console.Value(value)
	var notes []string
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(amounts))) { // Totals come first.
		note := fmt.Sprintf("%d is %s", amounts[at].Amount, amounts[at])
		if len(notes) < maxNotedAmounts && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	a.console.Notef("Amounts are in minor units: %s.\n", strings.Join(notes, ", "))
}

// amountsIn returns the money in a UCP resource.
func amountsIn(value json.RawMessage) map[jsontext.Pointer]poppy.Money {
	var resource map[string]any
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	if decoder.Decode(&resource) != nil {
		return nil
	}
	amounts := map[jsontext.Pointer]poppy.Money{}
	var walk func(node any, at jsontext.Pointer, currency string)
	walk = func(node any, at jsontext.Pointer, currency string) {
		switch node := node.(type) {
		case map[string]any:
			if own, ok := node["currency"].(string); ok {
				currency = own
			}
			for name, member := range node {
				walk(member, at.AppendToken(name), currency)
			}
		case []any:
			for i, item := range node {
				walk(item, at.AppendToken(strconv.Itoa(i)), currency)
			}
		case json.Number:
			minor, err := node.Int64()
			if name := at.LastToken(); err == nil && currency != "" && (name == "amount" || name == "price") {
				amounts[at] = poppy.Money{Amount: minor, Currency: currency}
			}
		}
	}
	walk(resource, "", "")
	return amounts
}

// withAmounts indents value, and puts each amount at the end of its line.
func withAmounts(value json.RawMessage, amounts map[jsontext.Pointer]poppy.Money) string {
	var indented bytes.Buffer
	_ = json.Indent(&indented, value, "", "  ") // It has been read as JSON.
	text, done := indented.String(), 0
	var shown strings.Builder
	tokens := jsontext.NewDecoder(strings.NewReader(text))
	for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
		if token.Kind() != '0' {
			continue
		}
		if amount, ok := amounts[tokens.StackPointer()]; ok {
			end := int(tokens.InputOffset())
			end += strings.IndexByte(text[end:], '\n')
			fmt.Fprintf(&shown, "%s  // %s", text[done:end], amount)
			done = end
		}
	}
	return shown.String() + text[done:]
}
