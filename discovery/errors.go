package discovery

import "errors"

// The outcomes of a discovery that gives no Company, for [errors.Is].
var (
	// ErrNotFound means that the domain publishes no Poppy document.
	ErrNotFound = errors.New("no Poppy document")
	// ErrInvalid means that a document breaks a rule or a limit.
	ErrInvalid = errors.New("invalid Poppy document")
	// ErrUnsupportedVersion means that the Company serves no version that we speak.
	ErrUnsupportedVersion = errors.New("unsupported Poppy version")
	// ErrUndetermined means that there was no telling. It is no evidence of absence.
	ErrUndetermined = errors.New("discovery undetermined")
)
