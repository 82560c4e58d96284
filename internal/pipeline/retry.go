package pipeline

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/internal/pause"
	"github.com/poppygo/poppy-go/internal/peek"
	"github.com/poppygo/poppy-go/internal/retryafter"
)

// newRetryClient replaces every default of retryablehttp: they would repeat
// unsafe writes, follow redirects, log URLs, and sleep for as long as told.
func newRetryClient(retries int) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport:     attempts{},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     retries,
		RetryWaitMin: 100 * time.Millisecond,
		RetryWaitMax: 5 * time.Second,
		CheckRetry:   checkRetry,
		Backoff:      backoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
}

// noHeader is never written to.
var noHeader = http.Header{}

// sendWithRetries passes the retry layer a bare carrier. Headers and body are
// added beneath it, to each attempt.
func (c *call) sendWithRetries() (*http.Response, error) {
	c.carrier = *(&http.Request{Method: c.method, URL: c.request.URL, Header: noHeader}).WithContext(c)
	c.retryable, c.attempts = retryablehttp.Request{Request: &c.carrier}, 0
	resp, err := c.Path.retry.Do(&c.retryable)
	if err == nil {
		return resp, nil
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if unsent, ok := errors.AsType[*unsentError](err); ok {
		err = unsent.error
	}
	return nil, err
}

func checkRetry(ctx context.Context, resp *http.Response, err error) (bool, error) {
	c := ctx.Value(callKey{}).(*call)
	c.attempts++
	if err != nil {
		_, ours := errors.AsType[*unsentError](err)
		return ctx.Err() == nil && !ours && !guard.Permanent(err) && (c.repeat != ByMethod || guard.NotSent(err)), nil
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		wait, _ := retryafter.Read(resp.Header)
		if c.repeat != ByMethod && c.attempts <= c.Path.Retries && pause.Fits(ctx, wait, c.Path.MaxWait) {
			peek.Discard(resp) // The retry layer would wait for ever on a body that drips.
			return true, nil
		}
	}
	return false, nil
}

func backoff(first, ceiling time.Duration, attempt int, resp *http.Response) time.Duration {
	wait := pause.Backoff(attempt, first, ceiling)
	if resp != nil {
		asked, _ := retryafter.Read(resp.Header)
		wait = max(wait, pause.AtLeast(asked))
	}
	return wait
}
