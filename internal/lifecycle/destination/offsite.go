package destination

import (
	"context"
)

type offSiteKey struct{}

// GuardOffSite has admit asked before a page that is read with this context is
// followed to a domain outside its Company's. An error refuses the redirect. It
// also keeps the agent's name from a Company whose documents are fetched.
func GuardOffSite(ctx context.Context, admit func(domain string) error) context.Context {
	return context.WithValue(ctx, offSiteKey{}, admit)
}

// AdmitOffSite asks the guard of ctx, if it has one.
func AdmitOffSite(ctx context.Context, domain string) error {
	if admit, ok := ctx.Value(offSiteKey{}).(func(string) error); ok {
		return admit(domain)
	}
	return nil
}
