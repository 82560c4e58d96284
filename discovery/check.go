package discovery

import (
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// Kind is what sort of document was checked.
type Kind string

// The values of [Report.Kind].
const (
	KindPoppy            Kind = "poppy.json"
	KindResourceMetadata Kind = "resource-metadata"
	KindIssuerMetadata   Kind = "issuer-metadata"
	KindClientMetadata   Kind = "client-metadata"
	KindKeys             Kind = "jwks"
)

// A Report is all that the validator found.
type Report struct {
	// Kind is empty for a file that is none of the known kinds.
	Kind Kind `json:"kind,omitempty"`
	// Versions are those of the Poppy documents that were checked, newest first.
	Versions []string `json:"versions,omitempty"`
	// Findings has errors before warnings, and at most 1,000 each of fatal errors,
	// other errors and warnings. It is never nil.
	Findings []Finding `json:"findings"`
}

// Failed reports whether any finding is an error.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == SeverityError })
}

// Check validates what a domain publishes: poppy.json, the documents of its
// other versions that the Client speaks, the resource metadata and the issuer's
// metadata. It applies discovery's own rules, and those that an agent can
// overlook, each by the document's own version.
//
// Broken rules are findings, as is having no document. An error means that the
// check could not finish: [ErrUndetermined], [ErrUnsupportedVersion],
// [ErrBadDomain] or [ErrNotAllowed]. The Report is never nil, and then holds
// what was found before.
func (c *Client) Check(ctx context.Context, input string) (*Report, error) {
	domain, err := ParseDomain(input)
	q := c.validate(domain)
	if err != nil {
		q.giveUp(err)
		return q.report(KindPoppy)
	}
	q.readDomain(ctx)
	if absent, ok := errors.AsType[*NotFoundError](q.failure); ok {
		q.failure = nil
		q.nothingAt(absent.URL).Report(fatal("3"), absent.reason(), "publish poppy.json at "+documentURL(domain))
	}
	return q.report(KindPoppy)
}

// CheckFile validates a file's bytes with no network, and so without the rules
// that compare it with other documents or with its host. It tells from the
// content whether the file is a poppy.json, resource or issuer metadata, an
// agent's client metadata or its keys. Results are as for [Client.Check].
func (c *Client) CheckFile(ctx context.Context, data []byte) (*Report, error) {
	q := c.validate("")
	if int64(len(data)) > c.maxBytes() {
		q.nothingAt("").ReportCause(fatal("3"), bounded.Exceeded("the file", c.maxBytes()), mendSize)
		return q.report("")
	}
	root, err := q.parse("", data)
	if err != nil {
		root.ReportCause(fatal("3"), err, mendJSON)
		return q.report("")
	}
	kind := kindOf(root)
	switch kind {
	case KindPoppy:
		q.readVersions(ctx, root, nil)
	case KindResourceMetadata:
		readResourceMetadata(root)
		root.Get("resource").URL(fatal("3.2").Require())
	case KindIssuerMetadata:
		checkGrants(root, readIssuerMetadata(root), Traits{}, false)
	case KindClientMetadata:
		checkClientMetadata(root)
	case KindKeys:
		checkKeys(root)
	default:
		root.Report(fatal("3.1"), "it is no poppy.json, having no protocol_version, nor is it OAuth metadata or a key set",
			"a poppy.json needs protocol_version, organization, and one of agent, apis and web")
	}
	return q.report(kind)
}

func kindOf(root reading.Value) Kind {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return root.Get(name).Exists() })
	}
	switch {
	case isPoppy(root):
		return KindPoppy
	case has("issuer", "token_endpoint"):
		return KindIssuerMetadata
	case has("resource", "authorization_servers"):
		return KindResourceMetadata
	case has("client_id", "jwks_uri", "redirect_uris", "token_endpoint_auth_method"):
		return KindClientMetadata
	case has("keys", "kty"):
		return KindKeys
	case has("protocol_version", "organization", "agent", "apis", "web"):
		return KindPoppy
	}
	return ""
}

func (c *Client) validate(domain string) *inquiry {
	q := c.inquire(domain)
	// Whoever checks has often just changed the document.
	q.exhaustive, q.fresh = true, true
	return q
}

func (q *inquiry) report(kind Kind) (*Report, error) {
	findings := append([]Finding{}, q.findings...)
	// Not slices.SortStableFunc, whose copy for this type adds tens of kilobytes to every program.
	sort.SliceStable(findings, func(i, j int) bool { return findings[i].Severity < findings[j].Severity })
	return &Report{Kind: kind, Versions: q.versions, Findings: findings}, q.failure
}
