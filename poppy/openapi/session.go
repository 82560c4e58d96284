package openapi

import (
	"context"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/descriptions"
	"github.com/poppygo/poppy-go/internal/pipeline"
	"github.com/poppygo/poppy-go/internal/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// Load returns a Client for all the OpenAPI descriptions that the Session's
// Company lists. If it lists none, the error matches [ErrNoAPI]. If only some
// can be read, the others are in [Client.Skipped].
//
// Descriptions are cached for all Users, so Load is cheap to repeat.
func Load(ctx context.Context, s *poppy.Session) (*Client, error) {
	urls := listedURLs(s.Company())
	if len(urls) == 0 {
		return nil, fmt.Errorf("%w: %s lists none", ErrNoAPI, s.Company().Domain)
	}
	return open(ctx, s, urls)
}

// LoadURL is [Load] for the one description that the Company lists at url.
func LoadURL(ctx context.Context, s *poppy.Session, url string) (*Client, error) {
	if !slices.Contains(listedURLs(s.Company()), url) {
		return nil, fmt.Errorf("%w: %s does not list %s", ErrNoAPI, s.Company().Domain, plaintext.Quote(url))
	}
	return open(ctx, s, []string{url})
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
	inside := channel.Of(s)
	c := &Client{company: s.Company().Domain, http: inside.Client(pipeline.Options{}), maxResponse: inside.Limits().Response}
	err := c.load(ctx, urls, func(ctx context.Context, url string) (*descriptions.Description, error) {
		return inside.Description(ctx, discovery.API{Type: discovery.TypeOpenAPI, URL: url})
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}
