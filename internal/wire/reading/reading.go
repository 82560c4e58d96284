// Package reading is what a protocol version's reader works with: a document's
// values, the rules that judge them, and 1.0's own rules to reuse. Package
// discovery runs such readers, and package drafts has three.
package reading

import (
	"context"
	"iter"
	"net/url"
)

// A Subject is a document that is being read, and what is made of it. Company is
// discovery.Company, which this package cannot import.
type Subject[Company any] struct {
	// Root is the document, an object.
	Root Value
	// Requested is the domain that was asked for, and Served the URL that finally
	// served poppy.json. They are "" and nil for a file.
	Requested string
	Served    *url.URL
	// Company is the result. It starts with the versions, the document and the
	// dialect. The dialect has to set Domain; the identifier, the documents and the
	// expiry are filled in afterwards.
	Company *Company
}

// Of is one reading of a document. It is valid only during the call that is given it.
type Of[Company any] struct {
	Subject[Company]
	Standard
}

// Standard has the rules of 1.0, one part of the document each, for a dialect to
// use where its version agrees. No rule applies unless the dialect calls it.
// Package discovery says what each one does.
type Standard interface {
	CheckLocation()
	ReadOrganization()
	CheckDomain()
	ReadAuth()
	ReadChannels(describedProtocols bool)
	ReadWebOptions()
	ReadTasks()
	ReadExtensions(entriesOf func(Value, Rule) iter.Seq[Value])
	FindIssuer(ctx context.Context)
	ReadIssuer(ctx context.Context, issuer string) Value
	CheckSignIn()
	CheckScopes()
	Fetch(ctx context.Context, section, what, rawURL string) (doc Value, notFound bool)
}
