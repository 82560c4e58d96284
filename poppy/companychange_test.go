package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// changes are the ways in which a Company stops listing Operations under a Session.
var changes = map[string]struct {
	from string
	idle time.Duration
}{
	"with its version":                {"0.4", time.Second},
	"once its documents have expired": {"1.0", 30 * time.Minute},
	"before the hourly review":        {"1.0", 61 * time.Minute},
}

func (s *shop) dropOperations(idle time.Duration) {
	s.Reconfigure(func(o *poppytest.Options) { o.Version, o.NoOperations = "1.0", true })
	time.Sleep(idle)
}

func TestCompanyDropsOperations_WriteWaits(t *testing.T) {
	for change, c := range changes {
		for name, r := range routes {
			if r.without == "" {
				continue
			}
			inBubble(t, change+"/"+name, func(t *testing.T) {
				co := startShop(t, poppytest.Options{Version: c.from})
				s := co.signedIn(nil, r.scopes...)
				co.dropOperations(c.idle)
				if a := waiting(t, r.write(t.Context(), s)); a.OperationID != "" || r.without != poppy.ChannelUCP && r.times(co.Company) != 0 {
					t.Errorf("performed %d times, and asked %+v", r.times(co.Company), a)
				}
			})
		}
		for tool, args := range map[string]string{
			"subscribe": `{"body":{"email":"a@mail.example"}}`, "mcp_subscribe": `{"email":"a@mail.example"}`, "poppy_send_message": `{"text":"subscribe a@mail.example"}`,
		} {
			inBubble(t, change+"/signed out/"+tool, func(t *testing.T) {
				co := startShop(t, poppytest.Options{Version: c.from})
				set := tools.New(agenttest.Open(t, co.instance(), co.Company, nil), nil)
				defer func() { _ = set.Close() }()
				co.dropOperations(c.idle)
				if result := set.Call(t.Context(), tool, json.RawMessage(args)); result.Approval == nil || co.TimesPerformed("subscribe") != 0 {
					t.Errorf("performed %d times: %s", co.TimesPerformed("subscribe"), result.Text)
				}
			})
		}
	}
}

// The test Company fails the test if an approval reaches it undeclared.
func TestCompanyDropsOperations_NoApprovalIsSent(t *testing.T) {
	for change, c := range changes {
		for _, name := range []string{"Session.Client", "mcpclient", "conversation"} {
			for _, how := range []string{"callback", "later", "in doubt"} {
				inBubble(t, change+"/"+name+"/"+how, func(t *testing.T) {
					co := startShop(t, poppytest.Options{Version: c.from, OperationLifetime: 2 * time.Hour})
					var opts poppy.SessionOptions
					if how == "callback" {
						opts.OnApproval = func(context.Context, *poppy.Approval) (poppy.Answer, error) {
							co.dropOperations(c.idle)
							return poppy.Yes(""), nil
						}
					}
					s := co.signedIn(&opts)
					err := routes[name].write(t.Context(), s)
					want, times := operations.ErrNotPerformed, 0
					if how != "callback" {
						id := waiting(t, err).ID
						if how == "in doubt" {
							co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
							_, _ = s.User().Approve(t.Context(), id, nil)
							co.ClearFaults()
							want, times = operations.ErrOutcomeUnknown, 1
						}
						co.dropOperations(c.idle)
						_, err = s.User().Approve(t.Context(), id, nil)
					}
					if !errors.Is(err, want) || co.TimesPerformed("purchase") != times {
						t.Errorf("performed %d times: %v", co.TimesPerformed("purchase"), err)
					}
				})
			}
		}
	}
}

func TestUndeclaredApproval_FromTheApplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, withoutOperations)
		request := operations.Request{Method: http.MethodPost, URL: co.APIURL("/purchases")}
		approval := &operations.Approval{OperationID: "op", Revision: "1", Approver: operations.ByUser}
		_, err := request.Send(t.Context(), approval, &operations.SendOptions{HTTPClient: co.signedIn(nil).Client()})
		if !errors.Is(err, operations.ErrNotPerformed) || len(co.RequestsTo("", "*/purchases")) != 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestSession_StaysAtItsCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, poppytest.Options{})
		other := poppytest.Start(t, &poppytest.Options{Network: co.Network(), Domain: "other.example"})
		s := co.signedIn(nil)
		co.Handle("GET shop.example/.well-known/poppy.json", http.RedirectHandler("https://other.example/.well-known/poppy.json", http.StatusMovedPermanently))
		time.Sleep(2 * time.Hour)
		_, _, _ = agenttest.Do(t.Context(), s, http.MethodGet, other.APIURL("/products"), "")
		if s.Company().Domain != co.Domain() || len(other.RequestsTo("", "*/products")) != 0 {
			t.Errorf("the Session is at %s", s.Company().Domain)
		}
	})
}
