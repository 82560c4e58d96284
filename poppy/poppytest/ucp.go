package poppytest

// UCPOptions describe a Company's UCP service.
type UCPOptions struct{}

func offerUCP(*Company) *offering { return nil }
