package loyalty_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/loyalty"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
)

// A program is a Company with the extension, and what an agent's instances share.
type program struct {
	*testing.T
	company *poppytest.Company
	config  poppy.Config

	mu       sync.Mutex
	vouchers map[string]string // by Idempotency-Key
}

// withAndWithoutOperations runs test where the Company asks for approval, and where the SDK does.
func withAndWithoutOperations(t *testing.T, test func(*program)) {
	for _, none := range []bool{false, true} {
		t.Run(fmt.Sprint("NoOperations=", none), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(start(t, none)) })
		})
	}
}

func start(t *testing.T, noOperations bool) *program {
	p := &program{T: t, vouchers: map[string]string{}}
	p.company = poppytest.Start(t, &poppytest.Options{
		InMemory: true, NoOperations: noOperations,
		Scopes: map[string]string{"loyalty:read": "See your points", "loyalty:redeem": "Spend your points"},
		EditDocument: func(document map[string]any) {
			extensions, _ := document["extensions"].(map[string]any)
			extensions["example.com/loyalty"] = []any{map[string]string{"version": "1", "endpoint": "https://shop.example/loyalty"}}
		},
	})
	p.company.Handle("GET shop.example/loyalty/balance", http.HandlerFunc(p.serveBalance))
	p.company.Handle("POST shop.example/loyalty/redemptions", http.HandlerFunc(p.serveRedemption))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p.must(err)
	p.config = poppy.Config{
		ClientID: "https://agent.example/agent.json", Keys: []crypto.Signer{key}, Store: store.NewMemory(),
		Network: poppy.Network{RootCAs: p.company.RootCAs(), DialContext: p.company.DialContext, InsecureAllowAnyAddress: true},
		Plugins: []poppy.Plugin{loyalty.Plugin{}, tools.Plugin(&tools.PluginOptions{Tools: []tools.Definition{loyalty.Tool()}})},
	}
	return p
}

func (p *program) serveBalance(w http.ResponseWriter, r *http.Request) {
	if poppytest.Verify(w, r) && poppytest.RequireScopes(w, r, "loyalty:read") {
		fmt.Fprintf(w, `{"points":%d}`, 500-100*p.redeemed())
	}
}

func (p *program) serveRedemption(w http.ResponseWriter, r *http.Request) {
	if !poppytest.Verify(w, r) || !poppytest.RequireScopes(w, r, "loyalty:redeem") {
		return
	}
	var asked struct{ Reward string }
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		p.Error(err)
	}
	w.Header().Set("Content-Type", "application/json")
	if poppytest.CallerOf(r).Extensions["operations"] != "" && r.Header.Get(operations.Header) == "" {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"error":"approval_required","operation":{"operation_id":"op1","revision":"r1","terms":{"reward":%q,"points":100},"expires_at":%q}}`,
			asked.Reward, time.Now().Add(time.Hour).Format(time.RFC3339))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	key := r.Header.Get("Idempotency-Key")
	if p.vouchers[key] == "" {
		p.vouchers[key] = fmt.Sprint("V", len(p.vouchers)+1)
	}
	fmt.Fprintf(w, `{"code":%q,"reward":%q}`, p.vouchers[key], asked.Reward)
}

func (p *program) redeemed() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.vouchers)
}

func (p *program) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// alice returns the User on a new instance.
func (p *program) alice() *poppy.User {
	agent, err := poppy.New(p.config)
	p.must(err)
	p.Cleanup(func() { p.must(agent.Close(context.Background())) })
	p.company.AddAgent(p.config.ClientID, agent.Handler())
	return agent.User("alice")
}

func (p *program) device() signin.Flow {
	return signin.Device{Show: func(ctx context.Context, prompt signin.DevicePrompt) error { return p.company.Consent(ctx, prompt.URL) }}
}

// open returns a Session on a new instance, whose User signs in when that is needed.
func (p *program) open(onApproval func(context.Context, *poppy.Approval) (poppy.Answer, error)) *poppy.Session {
	s, err := p.alice().Open(p.Context(), p.company.Domain(), &poppy.SessionOptions{
		OnSignIn:   func(context.Context, *poppy.SignInRequest) (signin.Flow, error) { return p.device(), nil },
		OnApproval: onApproval,
	})
	p.must(err)
	return s
}

func (p *program) waiting(err error) *poppy.Approval {
	p.Helper()
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok || p.redeemed() != 0 || !strings.Contains(required.Approval.Text(), "mug") {
		p.Fatalf("after %d redemptions: %v", p.redeemed(), err)
	}
	return required.Approval
}

func TestBalance_SignsInAndSendsTheToken(t *testing.T) {
	withAndWithoutOperations(t, func(p *program) {
		if points, err := loyalty.Balance(p.Context(), p.open(nil)); err != nil || points != 500 {
			p.Errorf("got %d, %v", points, err)
		}
	})
}

func TestRedeem_ApprovedOnASecondInstance(t *testing.T) {
	withAndWithoutOperations(t, func(p *program) {
		_, err := loyalty.Redeem(p.Context(), p.open(nil), "mug")
		id := p.waiting(err).ID

		p.company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/loyalty/redemptions"})
		alice := p.alice()
		result, err := alice.Approve(p.Context(), id, nil)
		p.must(err)
		voucher, err := loyalty.ReadResponse(result.Response)
		if err != nil || voucher.Code != "V1" || p.redeemed() != 1 || p.company.Stats().Faults != 1 {
			p.Errorf("got %+v, %v, after %d redemptions", voucher, err, p.redeemed())
		}
	})
}

func TestRedeem_DeniedByTheCallback(t *testing.T) {
	withAndWithoutOperations(t, func(p *program) {
		s := p.open(func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.No(), nil })
		_, err := loyalty.Redeem(p.Context(), s, "mug")
		refused, ok := errors.AsType[*poppy.NotPerformedError](err)
		if !ok || refused.Approval.Reason != poppy.ReasonDenied || p.redeemed() != 0 {
			p.Errorf("after %d redemptions: %v", p.redeemed(), err)
		}
	})
}

func TestVouchers_ExportedAndForgotten(t *testing.T) {
	withAndWithoutOperations(t, func(p *program) {
		s := p.open(func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil })
		_, err := loyalty.Redeem(p.Context(), s, "mug")
		p.must(err)

		var export strings.Builder
		p.must(p.alice().Export(p.Context(), &export))
		if !strings.Contains(export.String(), `"code": "V1"`) {
			p.Errorf("the export has no voucher:\n%s", &export)
		}
		p.must(p.alice().Forget(p.Context(), nil))
		if voucher, err := loyalty.Vouchers(s).Get(p.Context(), "V1"); voucher != nil || err != nil {
			p.Errorf("after Forget: %+v, %v", voucher, err)
		}
	})
}

func TestTool_AsksOnce(t *testing.T) {
	withAndWithoutOperations(t, func(p *program) {
		s := p.open(nil)
		p.must(s.SignIn(p.Context(), p.device(), signin.Request{Scopes: []string{"loyalty:redeem"}}))
		set := tools.New(s, nil)
		defer func() { p.must(set.Close()) }()
		id := p.waiting(set.Call(p.Context(), "poppy_redeem_points", json.RawMessage(`{"reward":"mug"}`)).Err).ID

		alice := p.alice()
		done, err := alice.Approve(p.Context(), id, nil)
		told := tools.Outcome(p.Context(), alice, done, err, nil)
		if told.Err != nil || !strings.Contains(told.Text, "V1") || p.redeemed() != 1 {
			p.Errorf("after %d redemptions: %v, %s", p.redeemed(), told.Err, told.Text)
		}
	})
}
