package outcome

import (
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// An InvalidError says what keeps a client from sending a request, in our own
// words and the caller's. A model can be told it, to correct its call.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }

// As serves poppy.Explain.
func (InvalidError) As(target any) bool { return problem.InvalidArguments.Note(target, "") }
