package reading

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
	// Section is where the rule stands, such as "3.2" or "RFC 8414 §2".
	Section string
	Level   Level
	// Required makes a missing member a finding.
	Required bool
}

// Require makes a missing member a finding.
func (r Rule) Require() Rule {
	r.Required = true
	return r
}

// FatalIf makes the rule fatal only where an agent depends on what it governs.
func (r Rule) FatalIf(dependedOn bool) Rule {
	r.Level = Must
	if dependedOn {
		r.Level = Fatal
	}
	return r
}

// A Breach is one broken rule, at one place. It becomes a discovery.Finding.
type Breach struct {
	Rule
	Document, Path string
	Message, Mend  string
	Got, Want      string
	// Cause is an error that the caller may want to match, or nil.
	Cause error
}

// A Judge hears what is wrong with a document.
type Judge interface {
	Record(Breach)
	// Halted reports that nothing more is wanted, so that long lists can be left unread.
	Halted() bool
}
