package destination

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/copies"
)

// prepareEvery spaces out the work of [Site.Prepare].
const prepareEvery = 5 * time.Second

// usedServices are the first few of a Site's services whose resource metadata was needed.
type usedServices struct {
	urls        atomic.Pointer[[]string]
	nextPrepare atomic.Int64 // in Unix nanoseconds
}

func (u *usedServices) list() []string {
	if urls := u.urls.Load(); urls != nil {
		return *urls
	}
	return nil
}

// add may lose a URL to another goroutine's. The next request then adds it.
func (u *usedServices) add(url string) {
	if urls := u.list(); len(urls) < maxAhead && !slices.Contains(urls, url) {
		u.urls.Store(new(append(slices.Clip(urls), url)))
	}
}

// Prepare starts to revalidate the resource metadata that signed-in requests have needed,
// which often expires long before the Company does. A Session that was opened for a
// model's turn then has it by the time of the first call.
func (s *Site) Prepare(ctx context.Context) {
	urls, now := s.services.list(), time.Now()
	if len(urls) == 0 || now.UnixNano() < s.services.nextPrepare.Load() {
		return
	}
	s.services.nextPrepare.Store(now.Add(prepareEvery).UnixNano())
	s.sites.LoadAhead(ctx, copies.Listing{Company: s.Company.Domain, Services: urls})
}
