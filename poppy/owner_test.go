package poppy_test

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
)

func TestStoreOwner_AnotherClientIDIsRefused(t *testing.T) {
	const otherID = "https://brand.example/agent.json"
	for name, recorded := range map[string]bool{"recorded": true, "not recorded": false} {
		t.Run(name, func(t *testing.T) {
			withStoreFixture(t, func(d storeFixture) {
				ctx := d.Context()
				d.fill(d.alice())
				if recorded {
					time.Sleep(5 * time.Hour) // The delegations have expired.
				} else {
					owner, err := d.Store.Get(ctx, "shared/owner")
					d.check(err)
					_, err = d.Store.Swap(ctx, "shared/owner", owner.Version, nil, time.Time{})
					d.check(err)
				}
				before, requests := d.stored(""), len(d.Company.Requests())

				other := d.agent(func(c *poppy.Config) { c.ClientID = otherID })
				errs := map[string]error{"Export": other.User("alice").Export(ctx, io.Discard), "Forget": other.User("alice").Forget(ctx, nil)}
				_, errs["Open"] = other.User("alice").Open(ctx, d.Company.Domain(), nil)
				_, errs["Reseal"] = other.Reseal(ctx)
				for _, err := range other.InDoubt(ctx) {
					errs["InDoubt"] = err
				}
				for _, call := range []string{"Export", "Forget", "Open", "Reseal", "InDoubt"} {
					for _, want := range []string{agenttest.ClientID, otherID, "store of its own"} {
						if err := errs[call]; err == nil || !strings.Contains(err.Error(), want) {
							d.Errorf("%s: got %v, want %q", call, err, want)
						}
					}
				}
				if !reflect.DeepEqual(d.stored(""), before) {
					d.Error("the store was changed")
				}
				for _, r := range d.Company.Requests()[requests:] {
					if r.Caller != nil {
						d.Errorf("the other agent made a request in a Session: %s", r.Method)
					}
				}
				agenttest.Get(d, d.open(d.alice()), d.Company.APIURL("/orders"))
			})
		})
	}
}

func TestStoreOwner_SurvivesKeyRotation(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		d.signIn(d.alice())
		time.Sleep(time.Minute) // That instance saves its activity.
		next := poppy.NewSealingKey()
		_, err := d.agent(func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{next, d.key} }).Reseal(d.Context())
		d.check(err)
		d.key = next
		agenttest.Get(d, d.open(d.alice()), d.Company.APIURL("/orders"))
	})
}
