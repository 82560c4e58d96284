package discovery

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

const (
	documentPath = "/.well-known/poppy.json"
	// longestLifetime only keeps an absurd max-age from overflowing.
	longestLifetime = 365 * 24 * time.Hour
	// maxFindings bounds a report, since a document can break a rule every two bytes.
	// It holds for each level apart, so that warnings cannot crowd out an error.
	maxFindings = 1000
)

// An inquiry is one run of discovery or of the validator. Both apply the same
// rules: discovery stops at the first fatal finding, the validator keeps them all.
type inquiry struct {
	client     *Client
	requested  string // the domain asked for; "" for a file, when nothing is fetched
	exhaustive bool   // the validator
	fresh      bool   // bypass HTTP caches
	secondary  bool   // reading a version that discovery would not choose

	findings []Finding
	recorded map[Finding]int         // where each is in findings
	counts   [reading.Should + 1]int // of findings, by level
	failure  error                   // why there is no Company; for the validator, why it could not finish
	versions []string

	domains  []string // each domain that Allow was asked about
	fetched  map[request]*guard.Document
	early    map[request]*earlyFetch
	copies   copies.Fetch
	urls     []string
	lifetime time.Duration
}

func (c *Client) inquire(domain string) *inquiry {
	return &inquiry{
		client: c, requested: domain, lifetime: longestLifetime,
		recorded: map[Finding]int{}, fetched: map[request]*guard.Document{}, early: map[request]*earlyFetch{},
	}
}

// Halted implements [reading.Judge].
func (q *inquiry) Halted() bool { return q.failure != nil && !q.exhaustive }

func (q *inquiry) giveUp(err error) { q.failure = cmp.Or(q.failure, err) }

func (q *inquiry) parse(document string, data []byte) (reading.Value, error) {
	return reading.Parse(q, document, data)
}

func (q *inquiry) nothingAt(document string) reading.Value { return reading.NothingAt(q, document) }

var tooManyFindings = Finding{
	Severity: SeverityWarning, Section: "3", Path: "$",
	Message: "there are more findings than a report lists", Mend: "fix these, and check again",
}

// Record implements [reading.Judge].
func (q *inquiry) Record(b reading.Breach) {
	f, cause := findingOf(b), b.Cause
	if !q.exhaustive {
		if f.Fatal {
			q.giveUp(&InvalidError{Domain: q.requested, Finding: f, cause: cause})
		}
		return
	}
	isFatal, level := f.Fatal && !q.secondary, b.Level
	if !isFatal {
		level = max(level, reading.Must)
	}
	if q.counts[level] == maxFindings {
		f, isFatal = tooManyFindings, false
	}
	// Versions share their metadata, and two rules may look at one member.
	f.Fatal = false
	i, seen := q.recorded[f]
	if !seen {
		i = len(q.findings)
		q.recorded[f], q.findings = i, append(q.findings, f)
		q.counts[level] = min(q.counts[level]+1, maxFindings)
	}
	q.findings[i].Fatal = q.findings[i].Fatal || isFatal
}

// readDomain fetches a domain's poppy.json and reads it.
func (q *inquiry) readDomain(ctx context.Context) *Company {
	doc := q.fetch(ctx, request{section: "3", what: "poppy.json", url: documentURL(q.requested), company: q.requested, announcesCompany: true})
	if doc == nil {
		return nil
	}
	notFound := &NotFoundError{Domain: q.requested, URL: doc.URL.String(), Status: doc.Status}
	switch doc.Status {
	case http.StatusOK:
	case http.StatusNotFound, http.StatusGone, http.StatusNoContent:
		q.giveUp(notFound)
		return nil
	default:
		// 202 is among these: some bot checks answer with it.
		q.undetermined(doc)
		return nil
	}
	root, err := q.parse(doc.URL.String(), doc.Body)
	switch {
	case err != nil && meantAsPoppy(doc.Body):
		root.ReportCause(fatal("3"), err, mendJSON)
		return nil
	case !isPoppy(root):
		q.giveUp(notFound)
		return nil
	}
	return q.readVersions(ctx, root, doc.URL)
}

const (
	mendJSON = "save it as JSON in UTF-8, with no name twice in an object"
	mendSize = "make it smaller, unless the agent raises MaxBytes (Limits.DocumentBytes in package poppy)"
)

func documentURL(domain string) string { return "https://" + domain + documentPath }

// isPoppy tells a Poppy document, however faulty, from the error or the other
// metadata that many servers give for any path.
func isPoppy(root reading.Value) bool {
	version, organization := root.Get("protocol_version"), root.Get("organization")
	return isVersion(version.TextOrEmpty()) || organization.Get("domain").Exists() || version.Exists() && organization.Exists()
}

// meantAsPoppy is isPoppy for what does not parse. It looks only at visible ASCII,
// so that a document in any encoding is known for one, and its fault is reported.
func meantAsPoppy(data []byte) bool {
	ascii := slices.DeleteFunc(bytes.Clone(data), func(c byte) bool { return c <= ' ' || c > '~' })
	return bytes.HasPrefix(ascii, []byte("{")) && bytes.Contains(ascii, []byte("protocol_version"))
}

func (q *inquiry) checkLocation(served *url.URL) {
	if served.EscapedPath() == documentPath && served.RawQuery == "" && !served.ForceQuery {
		return
	}
	q.Record(reading.Breach{
		Rule: fatal("3"), Document: served.String(), Path: "$", Got: served.RequestURI(), Want: documentPath,
		Message: "the redirects end at " + plaintext.Quote(served.RequestURI()) + ", not at " + documentPath + " with no query",
		Mend:    "serve the document at the well-known path",
	})
}
