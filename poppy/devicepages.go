package poppy

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/signin"
)

const (
	// devicePagesKept is long because such a page seldom moves.
	devicePagesKept = 365 * 24 * time.Hour
	// maxDevicePages bounds those kept for one Company.
	maxDevicePages = 256
)

// A devicePage is where a Company sends its Users for a Device Sign-In. It is
// theirs alone to answer (§5.4), and only a prompt tells where it is. It is a
// digest, since a link can be of any length and can hold a User's code.
type devicePage string

func devicePageAt(place string) devicePage {
	sum := sha256.Sum256([]byte(place))
	return devicePage(base64.RawURLEncoding.EncodeToString(sum[:16]))
}

// devicePagesBeside matches every page in the same folder as place.
func devicePagesBeside(place string) devicePage { return devicePageAt(path.Dir(place) + "/*") }

// devicePageList is the stored record of one Company's, oldest first.
type devicePageList struct {
	Pages []devicePage `json:"pages"`
}

func (l *devicePageList) add(page devicePage) {
	l.Pages = slices.DeleteFunc(l.Pages, func(old devicePage) bool { return old == page })
	l.Pages = append(l.Pages, page)
	l.Pages = l.Pages[max(len(l.Pages)-maxDevicePages, 0):]
}

func (l *devicePageList) has(u *url.URL) bool {
	place := guard.Place(u)
	return l != nil && (slices.Contains(l.Pages, devicePageAt(place)) || slices.Contains(l.Pages, devicePagesBeside(place)))
}

func (a *Agent) devicePagesPath(ctx context.Context, company string) (vault.Path, error) {
	shared, err := a.vault.Shared(ctx)
	if err != nil {
		return vault.Path{}, err
	}
	return shared.Kind("device-pages").Named(company), nil
}

// notingDevicePage returns flow, made to store each page before it shows it.
func (a *Agent) notingDevicePage(flow signin.Flow) signin.Flow {
	device, ok := flow.(signin.Device)
	if !ok || device.Show == nil {
		return flow
	}
	show := device.Show
	device.Show = func(ctx context.Context, prompt signin.DevicePrompt) error {
		if err := a.storeDevicePages(ctx, prompt); err != nil {
			return fmt.Errorf("storing where the sign-in page is: %w", err)
		}
		return show(ctx, prompt)
	}
	return device
}

func (a *Agent) storeDevicePages(ctx context.Context, prompt signin.DevicePrompt) error {
	short, err := guard.ParseHTTPS(prompt.ShortURL)
	if err != nil {
		return err
	}
	complete, err := guard.ParseHTTPS(prompt.URL)
	if err != nil {
		return err
	}
	withCode := devicePageAt(guard.Place(complete))
	// Where the code is the path's last part, one entry covers every User's.
	if path.Dir(guard.Place(complete)) == guard.Place(short) {
		withCode = devicePagesBeside(guard.Place(complete))
	}
	at, err := a.devicePagesPath(ctx, prompt.Company)
	if err != nil {
		return err
	}
	_, err = vault.Update(ctx, at, func(list *devicePageList) (*devicePageList, time.Time, error) {
		if list == nil {
			list = &devicePageList{}
		}
		list.add(withCode)
		list.add(devicePageAt(guard.Place(short)))
		return list, time.Now().Add(devicePagesKept), nil
	})
	return err
}

func (h sessionHook) DevicePages(ctx context.Context) (func(*url.URL) bool, error) {
	at, err := h.agent.devicePagesPath(ctx, h.Company().Domain)
	if err != nil {
		return nil, err
	}
	list, err := vault.Get[devicePageList](ctx, at)
	if err != nil {
		return nil, err
	}
	return list.has, nil
}
