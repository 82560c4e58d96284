package ucp

import (
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// textOfHTML returns the words of a description or an error page, with a line for each block.
func textOfHTML(markup string) string {
	var text strings.Builder
	tokens := html.NewTokenizer(strings.NewReader(markup))
	var previous html.Token
	for tokens.Next() != html.ErrorToken {
		token := tokens.Token()
		switch token.DataAtom {
		case atom.P, atom.Div, atom.Br, atom.Li, atom.Tr, atom.Title, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
			text.WriteByte('\n')
		case atom.Td, atom.Th:
			text.WriteByte(' ')
		}
		isCode := previous.Type == html.StartTagToken && (previous.DataAtom == atom.Script || previous.DataAtom == atom.Style)
		if token.Type == html.TextToken && !isCode {
			text.WriteString(strings.ReplaceAll(token.Data, "\n", " "))
		}
		previous = token
	}
	var lines []string
	for line := range strings.Lines(text.String()) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, "\n")
}
