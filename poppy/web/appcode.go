package web

import (
	"context"
	"net/url"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/operations"
)

// contained returns o with the application's code made to run through package appcode.
func (o BrowseOptions) contained() BrowseOptions {
	switch browser := o.Browser.(type) {
	case SharedBrowser:
		o.Browser = containedSharedBrowser{containedBrowser{browser}, browser}
	case Browser:
		o.Browser = containedBrowser{browser}
	}
	if offer := o.OfferControl; offer != nil {
		o.OfferControl = func(ctx context.Context, v *Visit, step *UserStepError) error {
			return appcode.Do(ctx, "BrowseOptions.OfferControl", func() error { return offer(ctx, v, step) })
		}
	}
	return o
}

type containedBrowser struct{ next Browser }

func (b containedBrowser) Start(ctx context.Context, config BrowserConfig) error {
	return appcode.Do(ctx, "Browser.Start", func() error { return b.next.Start(ctx, config) })
}

// Navigate marks only a panic: its other errors are mostly those of our own Transport.
func (b containedBrowser) Navigate(ctx context.Context, request *operations.Request) (_ *Document, err error) {
	defer appcode.Recover("Browser.Navigate", &err)
	return b.next.Navigate(ctx, request)
}

func (b containedBrowser) Read(ctx context.Context) (*Document, error) {
	return appcode.Call(ctx, "Browser.Read", func() (*Document, error) { return b.next.Read(ctx) })
}

func (b containedBrowser) Clear(ctx context.Context) error {
	return appcode.Do(ctx, "Browser.Clear", func() error { return b.next.Clear(ctx) })
}

func (b containedBrowser) Close() error {
	return appcode.Do(context.Background(), "Browser.Close", b.next.Close)
}

type containedSharedBrowser struct {
	containedBrowser
	shared SharedBrowser
}

func (b containedSharedBrowser) SetController(ctx context.Context, controller Controller, domain string) error {
	return appcode.Do(ctx, "Browser.SetController", func() error { return b.shared.SetController(ctx, controller, domain) })
}

func (b containedSharedBrowser) Fill(ctx context.Context, form int, values url.Values) error {
	return appcode.Do(ctx, "Browser.Fill", func() error { return b.shared.Fill(ctx, form, values) })
}
