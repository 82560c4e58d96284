package chromium

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/web"
)

// Each script is one function.
var (
	//go:embed scripts/read.js
	readScript string
	//go:embed scripts/submit.js
	submitScript string
	//go:embed scripts/fill.js
	fillScript string
	//go:embed scripts/controller.js
	controllerSource string
)

const (
	pollInterval = 15 * time.Millisecond
	// A loaded page has settled once it makes no request for quietTime. One that
	// polls never does, and gets busyTime.
	quietTime = 100 * time.Millisecond
	busyTime  = 1500 * time.Millisecond
)

// invocation returns the source of a call, whose arguments stay data.
func invocation(script string, arguments ...any) string {
	encoded, _ := json.Marshal(append([]any{}, arguments...)) // They are strings and numbers.
	return "(" + script + "\n)(..." + string(encoded) + ")"
}

// call runs a script in the page's document, where the page's own can neither see nor change it.
func call[T any](tab context.Context, frame *cdp.Frame, script string, arguments ...any) (result T, err error) {
	world, err := chromedp.Call(tab, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: frame.ID, WorldName: "poppy-go"})
	if err != nil {
		return result, err
	}
	return chromedp.Run(tab, chromedp.Evaluate[T](invocation(script, arguments...), func(p *runtime.EvaluateParams) { p.ContextID = world.ExecutionContextID }))
}

// Navigate implements [web.Browser].
func (b *Browser) Navigate(ctx context.Context, request *operations.Request) (doc *web.Document, err error) {
	n, err := newNavigation(ctx, request)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	err = b.inTab(ctx, func(tab context.Context) error {
		if from := request.Header.Get("Referer"); n.ticket != "" && from != "" {
			if err := b.returnTo(tab, from); err != nil {
				return err
			}
		}
		doc, err = b.follow(tab, n)
		return err
	})
	if sent := n.end(); err != nil && !sent {
		err = outcome.NotPerformed(err)
	}
	return doc, err
}

// returnTo goes to the page that a form came from, unless the tab is on its
// origin: that decides which cookies the form gets.
func (b *Browser) returnTo(tab context.Context, from string) error {
	frame, err := mainFrame(tab)
	if err != nil {
		return err
	}
	u, err := guard.ParseHTTPS(from)
	if err != nil {
		return fmt.Errorf("the request's Referer %w", err)
	}
	if frame.SecurityOrigin == "https://"+guard.Authority(u) && frame.UnreachableURL == "" && frame.MimeType == "text/html" {
		return nil
	}
	back, err := newNavigation(context.Background(), &operations.Request{Method: http.MethodGet, URL: from})
	if err == nil {
		defer back.end()
		_, err = b.follow(tab, back)
	}
	return err
}

// follow sets n off, and reads the page that it ends on.
func (b *Browser) follow(tab context.Context, n *navigation) (*web.Document, error) {
	before, err := mainFrame(tab)
	if err != nil {
		return nil, err
	}
	b.proxy.navigation.Store(n)
	defer b.proxy.navigation.Store(nil)
	if n.ticket == "" {
		err = b.load(tab, n)
	} else {
		err = b.submit(tab, before, n)
	}
	if err != nil {
		return nil, err
	}

	var last result
	select {
	case <-n.done:
		last = n.result
		if last.err != nil {
			_ = b.settle(tab, before.LoaderID) // so that the next step starts from the error page
			return nil, last.err
		}
	default:
		last.leavesPage = true // It came from Chromium's cache.
	}
	unshown := &web.Document{URL: last.url, Status: last.status, ContentType: last.contentType}
	if !last.leavesPage {
		return unshown, nil
	}
	if err := b.settle(tab, before.LoaderID); errors.Is(err, errNotShown) && last.status != 0 {
		return unshown, nil
	} else if err != nil {
		return nil, err
	}
	doc, err := b.read(tab)
	if doc == nil && err == nil {
		return unshown, nil
	}
	if doc != nil && doc.URL == last.url {
		doc.Refresh = last.refresh // It has not yet gone on.
	}
	return doc, err
}

func (b *Browser) load(tab context.Context, n *navigation) error {
	target, _, _ := strings.Cut(n.request.URL, "#")
	loaded, err := chromedp.Call(tab, page.Navigate, page.NavigateParams{URL: target})
	select {
	case <-n.done:
		return nil
	default:
	}
	if err == nil && loaded.ErrorText != "" {
		return fmt.Errorf("it failed in Chromium with %s", plaintext.Quote(loaded.ErrorText))
	}
	return err
}

func (b *Browser) submit(tab context.Context, frame *cdp.Frame, n *navigation) error {
	// The page can be gone before the call returns, so only the proxy can tell.
	_, failure := call[chromedp.Void](tab, frame, submitScript, n.request.URL, ticketField, n.ticket)
	for timeout := time.After(b.opts.Settle); ; {
		select {
		case <-n.done:
			return nil
		case <-tab.Done():
			return tab.Err()
		case <-timeout:
			if n.stalled() {
				return cmp.Or(failure, errors.New("the page does not let Chromium send it, or follow its redirect"))
			}
			timeout = time.After(b.opts.Settle)
		}
	}
}

var errNotShown = errors.New("the page did not appear in Chromium")

// settle waits for the document after the one that a loader made, and gives it time to load.
func (b *Browser) settle(tab context.Context, old cdp.LoaderID) error {
	for deadline := time.Now().Add(b.opts.Settle); ; {
		frame, err := mainFrame(tab)
		replaced := err == nil && frame.LoaderID != old
		if replaced {
			// A failure here is the page going on to another.
			if state, _ := call[string](tab, frame, "() => document.readyState"); state == "complete" {
				if b.proxy.quietFor(quietTime) {
					return nil
				}
				if soon := time.Now().Add(busyTime); soon.Before(deadline) {
					deadline = soon
				}
			}
		}
		if time.Now().After(deadline) {
			if !replaced {
				return errNotShown
			}
			return nil
		}
		if err := clock.Pause(tab, pollInterval); err != nil {
			return err
		}
	}
}

// Read implements [web.Browser].
func (b *Browser) Read(ctx context.Context) (doc *web.Document, err error) {
	err = b.inTab(ctx, func(tab context.Context) error {
		// The User's last click may still be on its way.
		if err = b.settle(tab, ""); err == nil {
			doc, err = b.read(tab)
		}
		return err
	})
	return doc, err
}

// read returns nil for a blank page, or one of Chromium's own.
func (b *Browser) read(tab context.Context) (*web.Document, error) {
	frame, err := mainFrame(tab)
	if err != nil || !strings.HasPrefix(frame.URL, "https://") {
		return nil, err
	}
	found, err := call[struct {
		URL      string `json:"url"`
		Type     string `json:"type"`
		Charset  string `json:"charset"`
		Body     string `json:"body"`
		Status   int    `json:"status"`
		TooLarge bool   `json:"tooLarge"`
	}](tab, frame, readScript, b.maxBytes)
	if err != nil {
		return nil, err
	}
	if found.TooLarge || int64(len(found.Body)) > b.maxBytes {
		return nil, bounded.Exceeded("the page", b.maxBytes)
	}
	return &web.Document{URL: found.URL, Status: found.Status, ContentType: found.Type, Body: []byte(found.Body), DecodedFrom: found.Charset}, nil
}

// Clear implements [web.Browser].
func (b *Browser) Clear(ctx context.Context) error {
	return b.inTab(ctx, func(tab context.Context) error {
		_, err := chromedp.Call(tab, page.Navigate, page.NavigateParams{URL: "about:blank"})
		return err
	})
}

// Fill implements [web.SharedBrowser].
func (b *Browser) Fill(ctx context.Context, form int, values url.Values) error {
	var pairs [][2]any // An object's keys could be __proto__.
	for name, list := range values {
		pairs = append(pairs, [2]any{name, append([]string{}, list...)})
	}
	return b.inTab(ctx, func(tab context.Context) error {
		frame, err := mainFrame(tab)
		if err == nil {
			_, err = call[chromedp.Void](tab, frame, fillScript, form, pairs)
		}
		return err
	})
}

// A controllerScript provides navigator.poppy to each new document.
type controllerScript struct {
	id page.ScriptIdentifier
	// event is the name by which a later script reaches an earlier one.
	event string
}

// SetController implements [web.SharedBrowser].
func (b *Browser) SetController(ctx context.Context, controller web.Controller, domain string) error {
	b.lent.Store(controller == web.ControllerUser)
	return b.inTab(ctx, func(tab context.Context) error {
		if controller == web.ControllerAgent {
			// It fails unless the User has left a dialog open.
			_, _ = chromedp.Call(tab, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{})
			if err := closePopUps(tab); err != nil {
				return err
			}
		}
		if domain == "" {
			return nil
		}
		old := b.controller.id
		b.controller.event = cmp.Or(b.controller.event, rand.Text())
		added, err := chromedp.Call(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
			Source: invocation(controllerSource, domain, b.controller.event, controller), RunImmediately: new(true),
		})
		if err != nil {
			return err
		}
		b.controller.id = added.Identifier
		if old != "" {
			_, err = chromedp.Call(tab, page.RemoveScriptToEvaluateOnNewDocument, page.RemoveScriptToEvaluateOnNewDocumentParams{Identifier: old})
		}
		return err
	})
}
