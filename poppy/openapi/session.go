package openapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// Options configure a [Client].
type Options struct {
	// URL picks one of the Company's descriptions, as poppy.json writes it. The
	// default is all of them.
	URL string
}

// Connect reads the OpenAPI descriptions that the Session's Company lists. If it
// lists none, the error matches [ErrNotOffered]. If only some can be read, the
// others are in [Client.Skipped]. opts may be nil.
//
// Descriptions are cached for all Users, so Connect is cheap to repeat. The Client
// holds nothing that needs closing.
func Connect(ctx context.Context, s *poppy.Session, opts *Options) (*Client, error) {
	company, picked := s.Company(), cmp.Or(opts, &Options{}).URL
	urls := listedURLs(company)
	switch {
	case len(urls) == 0:
		return nil, problem.Errorf(company.Domain, "%w: %s lists none", ErrNotOffered, company.Domain)
	case picked == "":
		return open(ctx, s, urls)
	case slices.Contains(urls, picked):
		return open(ctx, s, []string{picked})
	}
	return nil, problem.Errorf(company.Domain, "%w: %s does not list %s", ErrNotOffered, company.Domain, plaintext.Quote(picked))
}

func listedURLs(company *discovery.Company) []string {
	var urls []string
	seen := map[string]bool{}
	for _, api := range company.APIs {
		if api.Type == discovery.TypeOpenAPI && !seen[api.URL] {
			urls, seen[api.URL] = append(urls, api.URL), true
		}
	}
	return urls
}

func open(ctx context.Context, s *poppy.Session, urls []string) (*Client, error) {
	c := &Client{
		company: s.Company().Domain, maxResponse: s.Limits().ResponseBytes,
		http: hook.Of(s).Client(pipeline.Options{}),
	}
	c.clientHandle = hook.New(clientHook{c})
	if err := c.load(ctx, urls, hook.Of(s).Description); err != nil {
		return nil, err
	}
	return c, nil
}
