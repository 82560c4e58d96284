package guard

// MarkNotSent returns err, for which [NotSent] now holds. It is for a failure
// that kept a request from reaching the transport at all, such as a signing error.
func MarkNotSent(err error) error {
	return notSentError{err}
}

type notSentError struct{ error }

func (notSentError) Is(target error) bool { return target == errNotSent }
func (e notSentError) Unwrap() error      { return e.error }
