package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/poppy"
)

// The records of a Tab.
const (
	signedOutRecord = "signed-out cookies"
	signedInRecord  = "signed-in cookies"
	formsRecord     = "forms"
	linksRecord     = "links"
)

const (
	// tabKept outlasts the day that a confirmation waits.
	tabKept  = 48 * time.Hour
	maxLinks = 4000
	// maxTokens bounds those that are looked for in one page, and shortestSecret
	// keeps a short one from being found in ordinary words.
	maxTokens      = 32
	shortestSecret = 8
)

func (s site) record(name string) vault.Path {
	return hook.Of(s.session).SecretRecord("tab").Named(s.session.ID() + " " + name)
}

// load returns the zero T for a record that is absent or damaged: a page can be read again.
func load[T any](ctx context.Context, path vault.Path) (*T, error) {
	kept, err := vault.Get[T](ctx, path)
	if err != nil && !errors.Is(err, poppy.ErrDamaged) {
		return nil, err
	}
	return cmp.Or(kept, new(T)), nil
}

// keep changes a record, unless change returns false. A failure is only logged, and
// reported as false, since the page may be the only answer to a form.
func keep[T any](ctx context.Context, s site, name string, change func(*T) bool) bool {
	ctx, path := context.WithoutCancel(ctx), s.record(name)
	update := func() error {
		_, err := vault.Update(ctx, path, func(kept *T) (*T, time.Time, error) {
			kept = cmp.Or(kept, new(T))
			if !change(kept) {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			return kept, time.Now().Add(tabKept), nil
		})
		return err
	}
	err := update()
	if errors.Is(err, poppy.ErrDamaged) && vault.Discard(ctx, path) == nil {
		err = update()
	}
	if err != nil {
		hook.Of(s.session).Logger().WarnContext(ctx, "what a page gave was not stored", "company", s.domain(), "record", name, "error", err)
	}
	return err == nil
}

// keepPage stores the forms and links of a Company's own page, and redacts any page.
func (s site) keepPage(ctx context.Context, page *Page) {
	if s.isOwn(page.URL) {
		s.keepForms(ctx, page)
		s.keepLinks(ctx, page)
	}
	s.markOffSiteForms(page)
	s.redact(page)
}

// markOffSiteForms says beforehand which forms [Tab.Submit] would refuse for where they go.
func (s site) markOffSiteForms(page *Page) {
	for _, form := range page.Forms {
		goesHome := func(b *control) bool { return b.target.url != nil && s.isOwn(b.target.url.String()) }
		if !s.isOwn(form.Action) && !slices.ContainsFunc(form.source.buttons, goesHome) {
			form.UserStep, form.Search = cmp.Or(form.UserStep, Submission), false
		}
	}
}

func (s site) redact(page *Page) {
	var tokens []string
	for _, form := range page.Forms {
		tokens = append(tokens, form.source.tokens()...)
	}
	slices.Sort(tokens)
	tokens = slices.Compact(tokens)
	var secrets redact.Set
	secrets.Add(shortestSecret, append(s.jar.secrets(), tokens[:min(len(tokens), maxTokens)]...)...)
	for _, text := range page.texts() {
		*text = secrets.Replace(*text)
	}
}

// texts returns all that the Company wrote in p, but for the names of fields.
func (p *Page) texts() []*string {
	all := []*string{&p.URL, &p.Title, &p.Text}
	for i := range p.Links {
		all = append(all, &p.Links[i].Text, &p.Links[i].URL)
	}
	for _, form := range p.Forms {
		all = append(all, &form.Name, &form.Action)
		for i := range form.Buttons {
			all = append(all, &form.Buttons[i].Label)
		}
		for i := range form.Fields {
			field := &form.Fields[i]
			all = append(all, &field.Label)
			for j := range field.Values {
				all = append(all, &field.Values[j])
			}
			for j := range field.Options {
				all = append(all, &field.Options[j].Value, &field.Options[j].Label)
			}
		}
	}
	return all
}

// keptLinks holds digests, newest first. It is stored.
type keptLinks struct {
	Given []string `json:"given,omitempty"`
	// Marked are left to the User, whatever their fragment.
	Marked []string `json:"marked,omitempty"`
}

func linkDigest(link string) string {
	sum := sha256.Sum256([]byte(link))
	return fmt.Sprintf("%x", sum[:12])
}

func (s site) seenLinks(ctx context.Context) (*keptLinks, error) {
	return load[keptLinks](ctx, s.record(linksRecord))
}

func (s site) keepLinks(ctx context.Context, page *Page) {
	var given, marked []string
	var asked string
	if u, err := url.Parse(page.URL); err == nil {
		query, _ := url.QueryUnescape(u.RawQuery)
		asked = strings.ToLower(u.Path + "?" + query)
		if !holdsURL(u) && !s.refreshesOff(page) {
			given = append(given, linkDigest(page.URL))
		}
	}
	for _, link := range page.Links {
		// A page that only repeats the site named in its own URL has not given that link.
		if u, err := url.Parse(link.URL); err == nil && (s.isOwn(link.URL) || !strings.Contains(asked, u.Hostname())) {
			given = append(given, linkDigest(link.URL))
		}
		if place, _, _ := strings.Cut(link.URL, "#"); link.UserStep && place != page.URL {
			marked = append(marked, linkDigest(place))
		}
	}
	keep(ctx, s, linksRecord, func(kept *keptLinks) bool {
		before := *kept
		kept.Given, kept.Marked = newestLinks(given, kept.Given), newestLinks(marked, kept.Marked)
		return !slices.Equal(before.Given, kept.Given) || !slices.Equal(before.Marked, kept.Marked)
	})
}

// keepLanding counts the page on another site to which a confirmed form led, as to pay,
// among the Company's links. Unlike page.URL, landed has its fragment.
func (s site) keepLanding(ctx context.Context, page *Page, landed string) {
	u, err := s.absolute(landed)
	if err != nil {
		return
	}
	own := &Page{Links: []Link{{Text: "This page, on another site", URL: printable(u)}}}
	s.keepLinks(ctx, own)
	s.redact(own)
	page.Links = append(own.Links, page.Links...)
}

func newestLinks(newer, older []string) (all []string) {
	listed := map[string]bool{}
	for _, digest := range slices.Concat(newer, older) {
		if !listed[digest] && len(all) < maxLinks {
			listed[digest], all = true, append(all, digest)
		}
	}
	return all
}
