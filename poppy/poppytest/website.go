package poppytest

// WebsiteOptions describe a Company's website.
type WebsiteOptions struct{}

func offerWebsite(*Company) *offering { return nil }
