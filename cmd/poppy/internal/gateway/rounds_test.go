package gateway_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAHostThatWantsProgressGetsItWhileThePersonReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.InMemory = true }))
		h := w.connect(hostOptions{version: withRequests, has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			time.Sleep(35 * time.Second)
			return dismiss(q)
		}})
		unwanted, wanted := atShop("subscribe", newsletter), atShop("subscribe", newsletter)
		wanted.SetProgressToken("reading")
		h.fails(unwanted)
		h.fails(wanted)
		time.Sleep(time.Minute)
		if got := h.progress.Load(); got != 3 {
			t.Errorf("%d keep-alives in the 35 seconds of one call, want 3", got)
		}
	})
}
