package pages

import (
	"strings"

	"github.com/poppygo/poppy-go/poppy"
)

const itemLabel = "Item"

func isCheckout(a *poppy.Approval) bool {
	return a.Channel == poppy.ChannelUCP && a.Action == "complete_checkout"
}

// checkoutFields lays out a checkout's Summary, which package ucp writes as UCP requires: one
// line for each item, total and disclosure. The Terms have amounts in minor units, and IDs.
func checkoutFields(a *poppy.Approval) []Field {
	summary := a.Summary
	if a.Repeat {
		_, summary, _ = strings.Cut(summary, "\n")
	}
	var shown []Field
	for line := range strings.Lines(visible(summary)) {
		text := strings.TrimSpace(line)
		name, value, labelled := strings.Cut(text, ": ")
		f := Field{Label: name, Value: value}
		switch {
		case text == "":
			continue
		case strings.Contains(name, " × "):
			f = Field{Label: itemLabel, Value: text}
		case !labelled || name == "":
			f = Field{Label: "Note", Value: text}
		}
		if last := len(shown) - 1; last >= 0 && strings.HasPrefix(line, " ") {
			shown[last].Fields = append(shown[last].Fields, f)
		} else {
			shown = append(shown, f)
		}
	}
	return shown
}

func checkoutTitle(a *poppy.Approval) string {
	var items []string
	for _, f := range checkoutFields(a) {
		if f.Label == itemLabel {
			items = append(items, f.Value)
		}
	}
	return strings.Join(items, "; ")
}
