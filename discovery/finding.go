package discovery

import (
	"fmt"

	"github.com/poppygo/poppy-go/internal/plaintext"
)

// Severity tells a broken MUST from a broken SHOULD.
type Severity string

// The values of [Finding.Severity].
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// A Finding is one broken rule, at one place in one document.
type Finding struct {
	Severity Severity `json:"severity"`
	// Fatal means that the document cannot be used: discovery fails on it.
	Fatal bool `json:"fatal"`
	// Section is where the rule stands, such as "3.2" of the specification or "RFC 8414 §2".
	Section string `json:"section"`
	// Document is the URL of the document. It is empty for a file.
	Document string `json:"document,omitempty"`
	// Path is a JSON path such as "$.apis[0].url". "$" is the whole document.
	Path string `json:"path"`
	// Message says what is wrong and Mend what to change. Both are safe to print.
	Message string `json:"message"`
	Mend    string `json:"mend"`
	// Got and Want are set when two values had to agree. They are the Company's raw text.
	Got  string `json:"got,omitempty"`
	Want string `json:"want,omitempty"`
}

// String puts the finding on one line that is safe to print.
func (f Finding) String() string { return string(f.Severity) + ": " + f.describe() + "; " + f.Mend }

func (f Finding) describe() string {
	place, section := f.Path, f.Section
	if f.Document != "" && place == "$" {
		place = plaintext.Quote(f.Document)
	} else if f.Document != "" {
		place += " in " + plaintext.Quote(f.Document)
	}
	if section != "" && '0' <= section[0] && section[0] <= '9' {
		section = "§" + section
	}
	return fmt.Sprintf("%s: %s (%s)", place, f.Message, section)
}

// A Level is what breaking a [Rule] leads to.
type Level int

const (
	// Fatal is a MUST without which the document cannot be used.
	Fatal Level = iota
	// Must is a MUST that an agent can work around. Only the validator reports it.
	Must
	// Should is a SHOULD. The validator reports it as a warning.
	Should
)

// A Rule tells a [Value] how to report what it finds wrong.
type Rule struct {
	// Section is where the rule stands, as in [Finding].
	Section string
	Level   Level
	// Required makes a missing member a finding.
	Required bool
}

func fatal(section string) Rule  { return Rule{Section: section, Level: Fatal} }
func must(section string) Rule   { return Rule{Section: section, Level: Must} }
func should(section string) Rule { return Rule{Section: section, Level: Should} }

func (r Rule) required() Rule {
	r.Required = true
	return r
}

// fatalIf makes the rule fatal only where an agent depends on what it governs.
func (r Rule) fatalIf(dependedOn bool) Rule {
	if r.Level = Must; dependedOn {
		r.Level = Fatal
	}
	return r
}

func (r Rule) finding(document, path, message, mend string) Finding {
	severity := SeverityError
	if r.Level == Should {
		severity = SeverityWarning
	}
	return Finding{
		Severity: severity, Fatal: r.Level == Fatal, Section: r.Section,
		Document: document, Path: path, Message: message, Mend: mend,
	}
}
