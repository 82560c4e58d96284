package poppy

import (
	"context"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/cache"
	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/signin"
)

// devicePageKept is long because such a page seldom moves.
const devicePageKept = 365 * 24 * time.Hour

// A devicePage is where a Company sends its Users for a Device Sign-In. It is
// theirs alone to answer (§5.4), and only a prompt tells where it is.
type devicePage struct{ company, place string }

// notingDevicePage returns flow, made to note the pages that it shows.
func (a *Agent) notingDevicePage(flow signin.Flow) signin.Flow {
	device, ok := flow.(signin.Device)
	if !ok || device.Show == nil {
		return flow
	}
	show := device.Show
	device.Show = func(ctx context.Context, prompt signin.DevicePrompt) error {
		for _, link := range []string{prompt.ShortURL, prompt.URL} {
			u, err := guard.ParseHTTPS(link)
			if err != nil {
				return err
			}
			page := devicePage{prompt.Company, guard.Place(u)}
			_, _ = a.devicePages.Get(ctx, page, func(context.Context, *cache.Entry[struct{}]) (cache.Entry[struct{}], error) {
				return cache.Entry[struct{}]{Expires: time.Now().Add(devicePageKept), Weight: int64(len(page.place) / 256)}, nil
			})
		}
		return show(ctx, prompt)
	}
	return device
}

func (in inside) IsDevicePage(u *url.URL) bool {
	_, noted := in.agent.devicePages.Fresh(devicePage{in.Company().Domain, guard.Place(u)})
	return noted
}
