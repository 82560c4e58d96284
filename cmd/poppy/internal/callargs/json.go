package callargs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
)

const lostQuotes = "a shell may have removed the double quotes: put single quotes around all of the JSON, or write NAME=VALUE"

var wholeString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Object returns a JSON object as a person's tools saved it, or says what is wrong with it.
func Object(data []byte) (json.RawMessage, error) {
	data = bytes.TrimRight(textfile.Decode(data), " \t\r\n")
	if trimmed := bytes.TrimLeft(data, " \t\r\n"); bytes.HasPrefix(trimmed, []byte("\ufeff")) {
		data = textfile.Decode(trimmed)
	}
	if err := check(data); err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	if data[0] != '{' {
		return nil, errors.New(`it is JSON, but not an object such as {"q":"kettle"}`)
	}
	return data, nil
}

// check reports the place and the likely cause of what keeps data from being JSON.
func check(data []byte) error {
	if !utf8.Valid(data) || bytes.Contains(data, []byte{0}) {
		return errors.New("it is not in UTF-8, or in UTF-16 with a byte-order mark")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty")
	}
	// With a byte that JSON never has at the end, every fault has an offset within the text.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(append(bytes.Clone(data), 0), new(json.RawMessage)))
	if !ok || json.Valid(data) {
		return nil
	}
	at := min(max(int(syntax.Offset)-1, 0), len(data))
	for at < len(data) && !utf8.RuneStart(data[at]) {
		at-- // Go 1.27 reports the last byte of a character.
	}
	before, rest := string(data[:at]), string(data[at:])
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Errorf("at line %d, column %d, %s", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1, cause(before, rest))
}

// cause explains the fault that stands between before and rest.
func cause(before, rest string) string {
	const curlyQuotes = "“”„‟‘’«»＂"
	next, _ := utf8.DecodeRuneInString(rest)
	last, _ := utf8.DecodeLastRuneInString(strings.TrimSpace(before))
	inString := strings.Contains(wholeString.ReplaceAllString(before, ""), `"`)
	afterEnd := json.Valid([]byte(before))
	switch {
	case strings.ContainsRune(curlyQuotes, next), strings.ContainsAny(before, curlyQuotes) && (rest == "" || last == '"'):
		return `there are curly quotes, where JSON takes only straight ones (")`
	case rest == "":
		return "it ends early: a quote or a bracket is not closed, or a shell has split it at a space"
	case inString && unicode.IsControl(next):
		return `a string has a line break or a tab in it: write \n or \t`
	case inString:
		return `a string has a lone backslash: write \\`
	case next == '`', next == '~':
		return "there is a Markdown fence: remove it"
	case next == '/', next == '#':
		return "there is a comment, which JSON does not allow"
	case last == ',' && (next == '}' || next == ']'), next == ',' && afterEnd:
		return "there is a trailing comma: remove it"
	case next == '\'':
		return "there are single quotes, where JSON takes double ones. If your shell keeps the outer ones, write NAME=VALUE"
	case next == '\\':
		return "a backslash has come through the shell: remove those before the quotes"
	case next > unicode.MaxASCII && (unicode.IsSpace(next) || unicode.Is(unicode.Cf, next)):
		return fmt.Sprintf("there is a no-break space or an invisible character, %U", next)
	case afterEnd:
		return "more text follows the end of the JSON"
	case last == '{' && !strings.Contains(before+rest, `"`):
		return "a name has no quotes; " + lostQuotes
	case next == '"' && !strings.ContainsRune("{[,:", last):
		return "a comma or a colon is missing"
	case unicode.IsLetter(next), unicode.IsLetter(last):
		return "a name or a text has no double quotes around it"
	}
	return fmt.Sprintf("%q cannot stand there", next)
}
