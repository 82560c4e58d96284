package grants

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
	"golang.org/x/sync/singleflight"
)

// lateAnswerTime is how long a refresh's answer is still read once its callers
// have been let go. It may hold the only copy of the next refresh token.
const lateAnswerTime = time.Minute

// awaitRefresh waits for a refresh, which goes on whatever it returns. It gives up
// once the issuer has taken the client's Timeout, or once that much time has passed
// while held, which may be nil, can still be used.
func (a *Account) awaitRefresh(ctx context.Context, flight <-chan singleflight.Result, client *signin.Client, held *Credential) error {
	timer := time.NewTimer(client.Timeout)
	defer timer.Stop()
	for {
		select {
		case result := <-flight:
			return result.Err
		case <-ctx.Done():
			return ctx.Err()
		case <-timer.C:
		}
		left := client.Timeout
		if asked := a.askedAt.Load(); asked != nil {
			left -= time.Since(*asked)
		}
		if left <= 0 || held != nil && time.Now().Before(held.expires) {
			return fmt.Errorf("refresh at %s: the issuer has not answered within the time limit of %v, and its answer is still awaited, so try again soon: %w",
				client.Company.Domain, client.Timeout, context.DeadlineExceeded)
		}
		timer.Reset(left)
	}
}

// A refreshTransport carries one attempt's requests to the issuer.
type refreshTransport struct {
	attempt *refreshAttempt
	next    http.RoundTripper
	// timeout replaces the request's own.
	timeout time.Duration
	// answerLost means that the issuer may have acted on the last request, and that
	// its answer did not arrive whole.
	answerLost bool
}

// RoundTrip marks the lease after the assertion is signed, which can be slow, and
// before the token leaves.
func (t *refreshTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.attempt.extend(req.Context(), true); err != nil {
		t.attempt.lost = errors.Is(err, errLeaseLost)
		_ = req.Body.Close()
		return nil, err
	}
	t.attempt.account.askedAt.CompareAndSwap(nil, new(time.Now()))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), t.timeout)
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		_, limited := errors.AsType[*session.RateLimitError](err)
		_, refused := errors.AsType[*session.RefusalError](err)
		t.answerLost = !limited && !refused && !guard.NotSent(err)
		return nil, err
	}
	// With these a gateway says that it lost the answer (RFC 9110 §15.6.3, §15.6.5).
	t.answerLost = resp.StatusCode == http.StatusBadGateway || resp.StatusCode == http.StatusGatewayTimeout
	resp.Body = &answerBody{ReadCloser: resp.Body, transport: t, granted: resp.StatusCode/100 == 2, cancel: cancel}
	return resp, nil
}

// An answerBody tells its transport if a grant breaks off.
type answerBody struct {
	io.ReadCloser
	transport *refreshTransport
	granted   bool
	cancel    context.CancelFunc
}

func (b *answerBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.granted && err != nil && !errors.Is(err, io.EOF) {
		b.transport.answerLost = true
	}
	return n, err
}

func (b *answerBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
