package pipeline

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

// newRetryClient replaces every default of retryablehttp: they would repeat
// unsafe writes, follow redirects, log URLs, and sleep for as long as told.
func newRetryClient(retries int) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport:     attempts{},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax: retries,
		CheckRetry: func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			return callOf(ctx).worthRetrying(resp, err), nil
		},
		Backoff: func(_, _ time.Duration, made int, failed *http.Response) time.Duration {
			return backoff(made+1, failed)
		},
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
}

// sendWithRetries makes the first attempt itself, so that a request which needs
// no other pays nothing for the retry layer.
func (c *call) sendWithRetries() (*http.Response, error) {
	c.attempts = 0
	resp, err := c.attempt()
	if c.worthRetrying(resp, err) {
		resp, err = c.retry(resp)
	}
	if err == nil {
		return resp, nil
	}
	if unsent, ok := errors.AsType[*unsentError](err); ok {
		err = unsent.error
	}
	return nil, err
}

// retry passes the retry layer a bare carrier. Headers and body are added beneath
// it, to each attempt. failed is the first attempt's response, if it had one.
func (c *call) retry(failed *http.Response) (*http.Response, error) {
	if err := clock.Pause(c, backoff(0, failed)); err != nil {
		return nil, err
	}
	carrier := (&http.Request{Method: c.method, URL: c.request.URL, Header: http.Header{}}).WithContext(c)
	resp, err := newRetryClient(c.Path.Retries).Do(&retryablehttp.Request{Request: carrier})
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return resp, err
}

// worthRetrying judges an attempt, and discards its response if another follows.
func (c *call) worthRetrying(resp *http.Response, err error) bool {
	c.attempts++
	if c.attempts > c.Path.Retries {
		return false
	}
	if err != nil {
		_, ours := errors.AsType[*unsentError](err)
		return c.Err() == nil && !ours && !guard.Permanent(err) && (c.repeat != ByMethod || guard.NotSent(err))
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		wait, _ := headers.RetryAfter(resp.Header)
		if c.repeat != ByMethod && clock.Fits(c, wait, c.Path.MaxWait) {
			bounded.Discard(resp) // The retry layer would wait for ever on a body that drips.
			return true
		}
	}
	return false
}

// backoff returns the wait before a retry, counted from zero.
func backoff(retry int, failed *http.Response) time.Duration {
	wait := clock.Backoff(retry, 100*time.Millisecond, 5*time.Second)
	if failed != nil {
		asked, _ := headers.RetryAfter(failed.Header)
		wait = max(wait, clock.AtLeast(asked))
	}
	return wait
}
