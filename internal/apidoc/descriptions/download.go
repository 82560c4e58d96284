package descriptions

import (
	"context"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// A download counts a text against its Cache, from its first byte until it has been
// parsed. Once such texts take as much as those that are kept may, the long ones go
// on one at a time. A host that hangs thus costs the others only what it has sent.
type download struct {
	cache   *Cache
	bytes   int64
	hasTurn bool
}

// client returns the Cache's client, with its answers counted.
func (d *download) client() *http.Client {
	client := guard.Client(d.cache.HTTPClient)
	next := client.Transport
	client.Transport = guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil {
			resp.Body = &downloadBody{resp.Body, req.Context(), d}
		}
		return resp, err
	})
	return client
}

func (d *download) add(ctx context.Context, bytes int64) error {
	c := d.cache
	d.bytes += bytes
	total := c.downloaded.Add(bytes)
	if total <= c.texts.MaxWeight || d.bytes <= longText || d.hasTurn {
		return nil
	}
	select {
	case c.downloadTurn <- struct{}{}:
		d.hasTurn = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *download) end() {
	d.cache.downloaded.Add(-d.bytes)
	if d.hasTurn {
		<-d.cache.downloadTurn
	}
}

type downloadBody struct {
	io.ReadCloser
	ctx      context.Context
	download *download
}

func (b *downloadBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil {
		err = b.download.add(b.ctx, int64(n))
	}
	return n, err
}
