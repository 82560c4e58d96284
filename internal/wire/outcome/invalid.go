package outcome

// An InvalidError says what keeps a client from sending a request, in our own
// words and the caller's. A model can be told it, to correct its call.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }
