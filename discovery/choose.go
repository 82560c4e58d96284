package discovery

import (
	"context"
	"net/url"
	"slices"
	"sort"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// dialects returns the Client's dialects, newest first. Its own win a tie.
func (c *Client) dialects() []Dialect {
	all := slices.Concat(c.Dialects, builtIn)
	slices.SortStableFunc(all, func(a, b Dialect) int { return newestFirst(a.Version(), b.Version()) })
	return slices.CompactFunc(all, func(a, b Dialect) bool { return a.Version() == b.Version() })
}

// An offer is one version that a Company serves.
type offer struct {
	version string
	link    reading.Value // its entry in supported_versions; missing for poppy.json itself
	dialect Dialect       // nil if the Client does not speak it
}

// offers lists the versions of a poppy.json, newest first. Only what §3.4 fixes
// for all versions is read here: the rest depends on the one chosen.
func (q *inquiry) offers(root reading.Value) []offer {
	own, ok := root.Get("protocol_version").Text(fatal("3.1").Require())
	if !ok {
		return nil
	}
	if !isVersion(own) {
		root.Get("protocol_version").Report(fatal("3.1"), plaintext.Quote(own)+" is not major.minor", `write a version such as "1.0"`)
		return nil
	}
	offers := []offer{{version: own}}
	for version, link := range root.Get("supported_versions").Members(fatal("3.4")) {
		switch {
		case !isVersion(version):
			link.Report(must("3.4"), "its name is not major.minor", `name it by a version such as "0.4"`)
		case version == own:
			link.Report(must("3.4"), "it repeats protocol_version", "list only the other versions")
		default:
			offers = append(offers, offer{version: version, link: link})
		}
	}
	// Not slices.SortFunc, whose copy for this type adds tens of kilobytes to every program.
	sort.SliceStable(offers, func(i, j int) bool { return newestFirst(offers[i].version, offers[j].version) < 0 })
	dialects := q.client.dialects()
	for i, o := range offers {
		if j := slices.IndexFunc(dialects, func(d Dialect) bool { return compatible(d.Version(), o.version) }); j >= 0 {
			offers[i].dialect = dialects[j]
		}
	}
	return offers
}

// maxVersionsChecked bounds the fetches that one poppy.json can ask of the validator.
const maxVersionsChecked = 16

// readVersions reads the newest document that the Client speaks (§3.4). The
// validator reads the others too. served is nil for a file.
func (q *inquiry) readVersions(ctx context.Context, root reading.Value, served *url.URL) *Company {
	offers := q.offers(root)
	if len(offers) == 0 {
		if q.exhaustive {
			// With no version to go by, the newest rules say what else to fix.
			newest := builtIn[0]
			q.readDocument(ctx, root, offer{version: newest.Version(), dialect: newest}, served)
		}
		return nil
	}
	// A file's other versions are out of reach.
	readable := func(o offer) bool { return o.dialect != nil && (served != nil || o.link.Raw() == nil) }
	chosen := slices.IndexFunc(offers, readable)
	if chosen < 0 {
		q.giveUp(q.unsupported(offers, served == nil))
	}
	host := guard.LowerASCII(root.Get("organization").Get("domain").TextOrEmpty())
	if served != nil {
		host = guard.Authority(served)
	}
	var company *Company
	read := 0
	for i, o := range offers {
		if !q.exhaustive && i != chosen {
			continue
		}
		q.secondary = i != chosen
		doc, wanted := root, readable(o)
		if o.link.Raw() != nil {
			if wanted && read >= maxVersionsChecked {
				o.link.Report(should("3.4"), "it was not checked, as there are so many versions", "list only the versions that agents need")
				wanted = false
			}
			doc = q.followLink(ctx, o, host, served, wanted)
		}
		if wanted {
			read++
		}
		if !wanted || !doc.Exists() {
			continue
		}
		c := q.readDocument(ctx, doc, o, served)
		if i == chosen {
			company = c
		}
		if o.link.Raw() != nil {
			checkSameCompany(root, c)
		}
	}
	return company
}

func (q *inquiry) unsupported(offers []offer, ownOnly bool) error {
	err := &UnsupportedVersionError{Domain: q.requested}
	for _, o := range offers {
		if !ownOnly || o.link.Raw() == nil {
			err.Offered = append(err.Offered, o.version)
		}
	}
	for _, d := range q.client.dialects() {
		err.Supported = append(err.Supported, d.Version())
	}
	return err
}

// followLink checks an entry of supported_versions, and returns its document if it is wanted and sound.
func (q *inquiry) followLink(ctx context.Context, o offer, host string, served *url.URL, wanted bool) reading.Value {
	rule, none := fatal("3.4"), q.nothingAt("")
	link := o.link.URL(rule.Require())
	u, err := guard.ParseHTTPS(link)
	if err != nil {
		return none
	}
	if host != "" && guard.Authority(u) != host {
		o.link.Mismatch(rule, guard.Authority(u), host, "the host of poppy.json", "serve every version's document from that host")
		return none
	}
	if !wanted {
		return none
	}
	q.checkLocation(served)
	doc, notFound := q.fetchObject(ctx, request{section: "3.4", what: "the document for version " + o.version, url: link, company: host, noRedirects: true})
	if notFound {
		o.link.Report(rule, plaintext.Quote(link)+" answered 404", "publish the document, or remove the entry")
	}
	version, ok := doc.Get("protocol_version").Text(rule.Require())
	if !ok {
		return none
	}
	if version != o.version {
		doc.Get("protocol_version").Mismatch(rule, version, o.version, "the version that it is listed under", "make the two agree")
		return none
	}
	if nested := doc.Get("supported_versions"); nested.Exists() {
		nested.Report(must("3.4"), "only poppy.json itself lists versions", "remove it")
	}
	return doc
}

// checkSameCompany requires that choosing a version cannot change the Company's identifier (§3.4).
func checkSameCompany(root reading.Value, c *Company) {
	const mend = "give every version's document the same one"
	if domain := root.Get("organization").Get("domain"); domain.Kind() == reading.KindString && guard.LowerASCII(domain.TextOrEmpty()) != c.Domain {
		domain.Mismatch(fatal("3.4"), domain.TextOrEmpty(), c.Domain, "the domain of version "+c.DocumentVersion, mend)
	}
	if issuer := root.Get("auth").Get("issuer"); issuer.Kind() == reading.KindString && issuer.TextOrEmpty() != c.Identifier {
		issuer.Mismatch(fatal("3.4"), issuer.TextOrEmpty(), c.Identifier, "the identifier of version "+c.DocumentVersion, mend)
	}
}

func (q *inquiry) readDocument(ctx context.Context, doc reading.Value, o offer, served *url.URL) *Company {
	c := &Company{
		Version: o.dialect.Version(), Dialect: o.dialect,
		DocumentVersion: o.version, DocumentURL: doc.Document, Document: doc.Raw(),
		Scopes: map[string]Scope{},
	}
	subject := reading.Subject[Company]{Root: doc, Requested: q.requested, Served: served, Company: c}
	o.dialect.Read(ctx, &reading.Of[Company]{Subject: subject, Standard: &reader{Subject: subject, inquiry: q}})
	c.Identifier = "https://" + c.Domain
	if c.Issuer != nil {
		c.Identifier = c.Issuer.URL
	}
	q.versions = append(q.versions, o.version)
	return c
}
