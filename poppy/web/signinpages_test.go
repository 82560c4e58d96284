package web_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

// showDevicePrompt begins a Device Sign-In whose links have these paths on the website.
func (w *fixture) showDevicePrompt(short, complete string) {
	w.Helper()
	start := strings.TrimPrefix(w.s.Company().Issuer.DeviceAuthorizationEndpoint, "https://id.shop.example")
	answer := fmt.Sprintf(`{"device_code":"dc_12345678","user_code":"ABCD","expires_in":600,
		"verification_uri":"https://shop.example%s","verification_uri_complete":"https://shop.example%s"}`, short, complete)
	w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: start, Handler: htmlHandler(200, answer, "Content-Type", "application/json")})
	shown := false
	err := w.s.SignIn(w.ctx, signin.Device{Show: func(context.Context, signin.DevicePrompt) error {
		shown = true
		return context.Canceled
	}}, signin.Request{Scopes: []string{"orders:read"}})
	if !shown {
		w.Fatalf("no prompt was shown: %v", err)
	}
}

// submitElsewhere sends the form at path from another instance, where no one answers.
func (w *fixture) submitElsewhere(path string) error {
	w.Helper()
	w.serve("GET "+path, 200, `<form method=post action=/allow><button>Allow</button></form>`)
	c := web.New(agenttest.Open(w.T, w.instance(), w.Company, nil), nil)
	_, err := c.Submit(w.ctx, w.page(c.Fetch(w.ctx, path)).Forms[0], web.Input{})
	return err
}

func TestDevicePages_AnotherInstance(t *testing.T) {
	run(t, func(w *fixture) {
		w.showDevicePrompt("/activate", "/activate/ABCD")
		w.showDevicePrompt("/link", "/confirm/WXYZ")
		for path, want := range map[string]bool{
			"/activate": true, "/activate/ABCD": true, "/activate/EFGH": true, "/link": true, "/confirm/WXYZ": true,
			"/activated": false, "/confirm/order": false,
		} {
			err := w.submitElsewhere(path)
			if _, refused := errors.AsType[*web.UserStepError](err); refused != want {
				w.Errorf("%s: got %v", path, err)
			}
		}
	})
}

func TestDevicePages_NamedAfterTheQuestion(t *testing.T) {
	run(t, func(w *fixture) {
		waiting := as[*poppy.ApprovalRequiredError](w.T, w.submitElsewhere("/activate"))
		w.showDevicePrompt("/activate", "/activate")
		_, err := w.user.Approve(w.ctx, waiting.Approval.ID, nil)
		w.fails(err, operations.ErrNotPerformed, "only the User may")
		w.got(0, "POST", "/allow")
	})
}

func TestDevicePages_Bounded(t *testing.T) {
	run(t, func(w *fixture) {
		stored := func() (size int) {
			for _, record := range agenttest.Records(w, w.Store) {
				if !agenttest.IsDocument(record.Key) {
					size += len(record.Value)
				}
			}
			return size
		}
		before := stored()
		for i := range 600 {
			w.showDevicePrompt("/activate", fmt.Sprintf("/%d/%s", i, strings.Repeat("x", 500)))
		}
		if grown := stored() - before; grown > 10<<10 {
			w.Errorf("the store grew by %d bytes", grown)
		}
		w.fails(w.submitElsewhere("/activate"), operations.ErrNotPerformed, "only the User may")
	})
}
