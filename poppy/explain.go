package poppy

import (
	"errors"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// A Problem is an error as an application tells it to its User.
type Problem struct {
	// Code is the kind of error, to translate by. It never changes, and later releases
	// may add others. docs/errors.md lists them. An error of no known kind is "failed".
	Code string
	// Company is the domain of the Company at which it happened, or empty.
	Company string
	// Message says in English what Code means. All that varies in it is Company, so it
	// holds no secret, and no words of a Company's or of the application's.
	Message string
	// Outcome is [operations.Unknown] if a write may have been performed, and
	// [operations.NotPerformed] if it certainly was not. Otherwise it is empty.
	Outcome operations.Outcome
}

// Explain describes an error from any package of this module, however it is wrapped.
// An unknown outcome comes before its cause. What the application's own code returned
// is an "application_error", whatever it wraps. Nil gives the zero Problem.
func Explain(err error) Problem {
	if err == nil {
		return Problem{}
	}
	report := problem.Of(err)
	matches := func(mark error) bool {
		return errors.Is(err, mark) && (report.Marked || !errors.Is(report.Application, mark))
	}
	var outcome operations.Outcome
	if matches(operations.ErrOutcomeUnknown) {
		outcome = operations.Unknown
		report.Kind = problem.OutcomeUnknown
	} else if matches(operations.ErrNotPerformed) {
		outcome = operations.NotPerformed
		problem.NotPerformed.Note(&report, "")
	}
	return Problem{Code: report.Code, Company: report.Company, Message: report.Message(report.Company), Outcome: outcome}
}
