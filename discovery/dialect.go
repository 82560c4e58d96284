package discovery

import (
	"context"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// A Dialect reads the documents of one protocol version, for discovery and the
// validator alike. Versions 1.0 and 0.4 are built in, and package drafts has others
// for [Client.Dialects]. Only this module makes one.
type Dialect interface {
	// Version is the version that the dialect speaks, as major.minor.
	Version() string
	// Read is called by the Client, perhaps concurrently.
	Read(ctx context.Context, r *reading.Of[Company])
}

// A reader applies the rules of 1.0 to one document. It implements [reading.Standard].
type reader struct {
	reading.Subject[Company]
	inquiry *inquiry

	// issuerKnown is whether Company.Issuer being nil means "there is none".
	issuerKnown    bool
	resourceScopes []string
}

// Fetch gets a JSON object from an HTTPS URL, within the Client's limits and
// with no credentials. what names it in messages. A 404 is the caller's to
// judge, and is told by notFound. Any other failure is reported under the
// section, and doc then does not exist; nor does it when reading a file, or
// when discovery has already failed.
func (r *reader) Fetch(ctx context.Context, section, what, rawURL string) (doc reading.Value, notFound bool) {
	return r.inquiry.fetchObject(ctx, request{section: section, what: what, url: rawURL, company: r.Company.Domain})
}

// CheckLocation requires that poppy.json was served from the well-known path,
// or an uploaded file could speak for its host (§3).
func (r *reader) CheckLocation() {
	if r.Served != nil {
		r.inquiry.checkLocation(r.Served)
	}
}

// CheckDomain requires that organization.domain, as [reader.ReadOrganization]
// read it, is the host that served the document (§3.1).
func (r *reader) CheckDomain() {
	domain := r.Root.Get("organization").Get("domain")
	if r.Served == nil {
		if parsed, err := ParseDomain(domain.TextOrEmpty()); domain.Kind() == reading.KindString && (err != nil || parsed != r.Company.Domain) {
			domain.Report(fatal("3.1"), reading.QuoteURL(domain.TextOrEmpty())+" is not a host", "write the host that serves the document, in ASCII, with no scheme, path or :443")
		}
		return
	}
	host := guard.Authority(r.Served)
	if domain.Kind() == reading.KindString && r.Company.Domain != host {
		domain.Mismatch(fatal("3.1"), domain.TextOrEmpty(), host, "the host that served the document", "name that host, or redirect to the well-known URL of the other")
	}
	// The validator goes on at the host that is really there.
	r.Company.Domain = host
}

const oldestBuiltIn = "0.4"

var builtIn = []Dialect{
	published{version: "1.0"},
	published{version: oldestBuiltIn, candidate: true, traits: Traits{
		MayRefusePS384: true, NullKeepsContext: true, WorkingIncludesBackground: true,
	}},
}

// published reads 1.0, and its release candidate 0.4.
type published struct {
	version   string
	traits    Traits
	candidate bool // no description on a conversation entry, and no port in the domain
}

func (d published) Version() string { return d.version }

func (d published) Read(ctx context.Context, r *reading.Of[Company]) {
	r.Company.Traits = d.traits
	r.CheckLocation()
	r.ReadOrganization()
	r.CheckDomain()
	if d.candidate && hasPort(r.Company.Domain) {
		r.Root.Get("organization").Get("domain").Report(must("3.1"), "version "+d.version+" has no port in a domain", "serve on port 443, or move to 1.0")
	}
	r.ReadAuth()
	r.ReadChannels(!d.candidate)
	r.ReadWebOptions()
	r.ReadTasks()
	r.ReadExtensions(reading.Value.Items)
	r.FindIssuer(ctx)
	r.CheckSignIn()
	r.CheckScopes()
}
