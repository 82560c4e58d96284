// Package chromium is a [web.Browser] that runs Chromium or Chrome, for sites that
// need scripts and for steps that the User takes in person.
//
// Chromium itself gets no network. Each of its requests goes to a proxy on
// loopback, and from there through the Agent's own transport, so the address
// check, the root certificates, the dialer and the rest of [poppy.Network] apply
// to pages, frames, workers and WebSockets alike. Only HTTPS leaves. The proxy
// takes a random password, which only this Chromium is given.
//
// Sites see Go's TLS handshake under Chromium's name, which some bot defences
// refuse. Downloads are refused, and WebRTC is held to the proxy only by a flag of
// Chromium's. A pop-up that the User opens closes when they hand the browser back.
package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/poppy/web"
)

// Options configure a [Browser].
type Options struct {
	// Path is Chromium's or Chrome's program. The default is the first found of
	// their usual names and places.
	Path string
	// Visible opens a window, in which the User can take a step. By default there is none.
	Visible bool
	// Timeout bounds starting, and each navigation or reading. The default is one minute.
	Timeout time.Duration
	// Settle bounds the wait for a page's images, frames and scripts' requests,
	// after which it is read as it is. The default is 5 seconds.
	Settle time.Duration
}

// A Browser is one Chromium process with one tab and a throwaway profile. Give it
// to [web.Browse], which starts and closes it. It keeps Chromium's sandbox, except
// as root, where Chromium cannot run with it.
type Browser struct {
	opts     Options
	maxBytes int64
	proxy    *proxy
	// tab is set once it has started.
	tab       atomic.Pointer[context.Context]
	used      atomic.Bool
	stop      func()
	listeners sync.WaitGroup

	lent       atomic.Bool
	controller controllerScript
}

var _ web.SharedBrowser = (*Browser)(nil)

// New returns a Browser. It starts nothing. opts may be nil.
func New(opts *Options) *Browser {
	b := &Browser{opts: *cmp.Or(opts, &Options{})}
	b.opts.Timeout, b.opts.Settle = cmp.Or(b.opts.Timeout, time.Minute), cmp.Or(b.opts.Settle, 5*time.Second)
	return b
}

func (b *Browser) flags() []chromedp.ExecAllocatorOption {
	flags := []chromedp.ExecAllocatorOption{
		chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(b.opts.Timeout),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// No name resolves, so all that can be reached is the proxy.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("ignore-certificate-errors-spki-list", b.proxy.keyHash),
		chromedp.Flag("webrtc-ip-handling-policy", "disable_non_proxied_udp"),
		chromedp.Flag("force-webrtc-ip-handling-policy", "disable_non_proxied_udp"),
		chromedp.Flag("password-store", "basic"),
		// A page from the back-forward cache would have an old navigator.poppy.controller.
		chromedp.Flag("disable-features", "BackForwardCache,Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,PasswordLeakDetection"),
	}
	for _, name := range []string{
		"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-default-apps",
		"disable-extensions", "disable-breakpad", "disable-domain-reliability", "disable-dev-shm-usage", "use-mock-keychain",
		"deny-permission-prompts",
	} {
		flags = append(flags, chromedp.Flag(name, true))
	}
	if !b.opts.Visible {
		flags = append(flags, chromedp.Headless, chromedp.DisableGPU)
	}
	if b.opts.Path != "" {
		flags = append(flags, chromedp.ExecPath(b.opts.Path))
	}
	return flags
}

// Start implements [web.Browser].
func (b *Browser) Start(ctx context.Context, config web.BrowserConfig) (err error) {
	if b.used.Swap(true) {
		return errors.New("it has been used before; each Visit needs a new one")
	}
	if b.proxy, err = startProxy(config.Transport); err != nil {
		return fmt.Errorf("listening on loopback for Chromium: %w", err)
	}
	b.maxBytes = config.MaxBytes
	allocator, kill := chromedp.NewExecAllocator(context.Background(), b.flags()...)
	process, quit := chromedp.NewContext(allocator, chromedp.WithLogf(func(string, ...any) {}), chromedp.WithErrorf(func(string, ...any) {}))
	b.stop = sync.OnceFunc(func() {
		// Asked to quit, Chromium ends its helpers before its profile is removed.
		limited, cancel := context.WithTimeout(process, 5*time.Second)
		defer cancel()
		if b.tab.Swap(nil) != nil {
			_ = chromedp.Cancel(limited)
		}
		quit()
		kill()
		b.proxy.close()
		b.listeners.Wait()
	})

	ctx, cancel := context.WithTimeout(ctx, b.opts.Timeout)
	defer cancel()
	started := context.AfterFunc(ctx, kill)
	tab, err := b.openTab(process)
	if !started() {
		err = context.Cause(ctx)
	}
	if err != nil {
		b.stop()
		return fmt.Errorf("running Chromium (install it, or set chromium.Options.Path): %w", err)
	}
	b.tab.Store(&tab)
	return nil
}

// openTab gives the tab a profile of its own, in memory. Only that one has the
// proxy, so what Chromium sends for itself goes nowhere.
func (b *Browser) openTab(process context.Context) (context.Context, error) {
	if err := chromedp.Do(process); err != nil {
		return nil, err
	}
	tab, _ := chromedp.NewContext(process, chromedp.WithNewBrowserContext(func(p *target.CreateBrowserContextParams) {
		p.ProxyServer, p.ProxyBypassList = "http://"+b.proxy.address(), "<-loopback>"
	}))
	if err := chromedp.Do(tab); err != nil {
		return nil, err
	}
	if _, err := chromedp.CallBrowser(tab, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorDeny, BrowserContextID: chromedp.FromContext(tab).BrowserContextID,
	}); err != nil {
		return nil, err
	}
	// A service worker could answer a form in the site's place, or send it later.
	if _, err := chromedp.Call(tab, network.SetBypassServiceWorker, network.SetBypassServiceWorkerParams{Bypass: true}); err != nil {
		return nil, err
	}
	if err := b.answerProxyChallenges(tab); err != nil {
		return nil, err
	}
	opening := chromedp.Events(tab, page.JavascriptDialogOpening)
	b.listeners.Go(func() {
		for dialog, err := range opening {
			if err != nil {
				return
			}
			// A dialog stops the page until it is answered. The agent agrees to nothing but leaving.
			if !b.lent.Load() {
				_, _ = chromedp.Call(tab, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: dialog.Type == page.DialogTypeBeforeunload})
			}
		}
	})
	return tab, nil
}

// Close implements [web.Browser].
func (b *Browser) Close() error {
	if b.stop != nil {
		b.stop()
	}
	return nil
}

// Drive calls drive with a chromedp context for the tab, which ends with ctx. It
// is how an application relays the User's own clicks and keys from a screen
// elsewhere. It honours no mark and asks for no confirmation, so it is not for a
// model. It can be called at any time while the Visit is open.
func (b *Browser) Drive(ctx context.Context, drive func(tab context.Context) error) error {
	started := b.tab.Load()
	if started == nil {
		return errors.New("Chromium is not running") //nolint:staticcheck // It is a name.
	}
	tab, cancel := context.WithCancel(*started)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	err := drive(tab)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// inTab is Drive within the timeout.
func (b *Browser) inTab(ctx context.Context, do func(tab context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, b.opts.Timeout,
		fmt.Errorf("no answer from Chromium within %v (chromium.Options.Timeout): %w", b.opts.Timeout, context.DeadlineExceeded))
	defer cancel()
	return b.Drive(ctx, do)
}

// Screenshot returns a PNG of what the tab shows. That includes what a
// [web.Page] leaves out, such as a card number that the User has typed.
func (b *Browser) Screenshot(ctx context.Context) (png []byte, err error) {
	err = b.inTab(ctx, func(tab context.Context) error {
		png, err = chromedp.Run(tab, chromedp.CaptureScreenshot())
		return err
	})
	return png, err
}

// closePopUps closes the tabs that the User's clicks opened, which the agent cannot see.
func closePopUps(tab context.Context) error {
	all, err := chromedp.Targets(tab)
	own := chromedp.FromContext(tab)
	for _, other := range all {
		if other.Type == "page" && other.BrowserContextID == own.BrowserContextID && other.TargetID != own.Target.TargetID {
			// It fails if the tab has closed by itself.
			_, _ = chromedp.CallBrowser(tab, target.CloseTarget, target.CloseTargetParams{TargetID: other.TargetID})
		}
	}
	return err
}

func mainFrame(tab context.Context) (*cdp.Frame, error) {
	tree, err := chromedp.Call(tab, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return nil, err
	}
	return tree.FrameTree.Frame, nil
}
