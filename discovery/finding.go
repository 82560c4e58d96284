package discovery

import (
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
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

func fatal(section string) reading.Rule { return reading.Rule{Section: section, Level: reading.Fatal} }
func must(section string) reading.Rule  { return reading.Rule{Section: section, Level: reading.Must} }
func should(section string) reading.Rule {
	return reading.Rule{Section: section, Level: reading.Should}
}

func findingOf(b reading.Breach) Finding {
	severity := SeverityError
	if b.Level == reading.Should {
		severity = SeverityWarning
	}
	return Finding{
		Severity: severity, Fatal: b.Level == reading.Fatal, Section: b.Section,
		Document: b.Document, Path: b.Path, Message: b.Message, Mend: b.Mend, Got: b.Got, Want: b.Want,
	}
}
