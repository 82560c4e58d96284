package poppy_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestRetryAfter_LongerThanADay(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		const day, month = 24 * time.Hour, 30 * 24 * time.Hour
		a := x.start(func(c *poppy.Config) { c.Limits.SharedWait = month })
		x.answer("/v1/cart", 3, http.StatusTooManyRequests, "{}", "Retry-After", "2592000")
		for _, name := range []string{"alice", "bob", "carol"} {
			x.limited(x.try(agenttest.Open(x, a.User(name), x.Company, nil), "/cart"), month, month)
		}
		x.sent("/v1/cart", 3)

		time.Sleep(day - time.Hour)
		left := month - day + time.Hour
		x.limited(x.try(a.open(nil), "/products"), left, left)
		x.limited(x.try(x.start().open(nil), "/products"), left, left)
		dave := agenttest.Open(x, a.User("dave"), x.Company, nil)
		x.limited(x.try(dave, "/products"), time.Hour, time.Hour)

		time.Sleep(time.Hour)
		x.get(dave, "/products")
		x.get(a.open(nil), "/products")
	})
}
