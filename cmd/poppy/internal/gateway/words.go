package gateway

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/poppy"
)

// Why a model is sent to the terminal.
const (
	cannotAsk    = "This host cannot put it to the user. "
	unanswered   = "The user has not answered here. "
	pageIsOpen   = "A page for this was opened in the user's browser, and they have not finished there. Tell them. Only if they cannot find it: "
	signInFailed = "The sign-in failed. "
)

// sinceThen stands between a result and what followed it in the same call.
const sinceThen = "\nSince then:\n"

func askToRun(command string) string {
	return "Ask the user to run this in a terminal of their own, and never run it yourself: `" + command + "`"
}

// command returns a command line that works on the gateway's state, as its User.
func (g *Gateway) command(args ...string) string { return g.opts.Suggest.Line(args...) }

// literal sets off a Company's words for the person. After a blank line, four
// spaces make a code block in a host that renders Markdown, so that no link, image
// or HTML in them is ever rendered (Operations §3).
func literal(text string) string {
	return "    " + strings.ReplaceAll(spelledOut(text), "\n", "\n    ")
}

// spelledOut writes characters that would not be seen as their numbers. The two
// joiners stay, as scripts and emoji need them.
func spelledOut(text string) string {
	var out strings.Builder
	for _, r := range poppy.PlainText(text) {
		if unicode.IsGraphic(r) || strings.ContainsRune("\n\t\u200c\u200d", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "[%U]", r)
		}
	}
	return out.String()
}
