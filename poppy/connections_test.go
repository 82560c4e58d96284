package poppy_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// leadABusyLife gives Alice something of every kind at the fixture's Company, and a
// sign-in at another, which it returns with the instance that did all this.
func (k *ledgerFixture) leadABusyLife(t *testing.T) (*agentInstance, *poppytest.Company) {
	c := k.instance(t, func(config *poppy.Config) { config.RecentActivity = 5 })
	books := poppytest.Start(t, &poppytest.Options{Network: k.Company.Network(), Name: "Books", Domain: "books.example"})
	agenttest.SignIn(t, agenttest.Open(t, c.alice, books, nil), "orders:read")
	agenttest.SignIn(t, c.as("alice", &poppy.SessionOptions{Account: "work"}).s)
	_ = verdictAs[*poppy.SignInRequiredError](t, c.as("alice", &poppy.SessionOptions{Account: "club"}).buy(""))
	c.terms(c.as("alice", &poppy.SessionOptions{Anonymous: true}).post("/subscriptions", `{"email":"a@mail.example"}`))
	c.must(c.approve(c.terms(c.buy("performed")).ID))
	c.doubtful("in doubt", poppytest.LoseAnswer)
	c.permit(nil)
	c.permit(func(p *poppy.Permission) { p.Company = books.Domain() })
	return c, books
}

func TestConnectionsListCompaniesAndAccountsWithoutContactingThem(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.leadABusyLife(t)
		before := k.Company.Stats().Requests
		list := agenttest.All(t, k.alice.Connections(t.Context()))
		if len(list) != 2 || list[0].CompanyName != "Books" || list[1].Company != "shop.example" || k.Company.Stats().Requests != before {
			t.Fatalf("connections: %+v", list)
		}
		if shop := list[1]; len(shop.Accounts) != 2 || shop.Accounts[1].Label != "work" || !slices.Contains(shop.Accounts[1].Scopes, "orders:write") ||
			shop.UserID != k.Company.Performed()[0].Caller.UserID || shop.UserID == list[0].UserID {
			t.Errorf("the shop: %+v", shop)
		}
		if others := agenttest.All(t, k.agent.User("bob").Connections(t.Context())); len(others) > 0 {
			t.Errorf("Bob has %+v", others)
		}
	})
}

func TestDisconnectEndsAllAtOneCompanyAndKeepsTheLedger(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c, books := k.leadABusyLife(t)
		k.must(k.alice.Disconnect(t.Context(), "https://Shop.Example/cart"))
		if here, there := len(k.Company.Grants()), len(books.Grants()); here != 0 || there != 1 {
			t.Errorf("%d grants live here, and %d at the other Company", here, there)
		}
		permissions := agenttest.All(t, k.alice.Permissions(t.Context()))
		if len(permissions) != 1 || permissions[0].Company != books.Domain() ||
			len(agenttest.All(t, k.alice.SignIns(t.Context()))) != 0 || len(agenttest.All(t, k.alice.Ledger(t.Context()))) != 3 {
			t.Error("Disconnect removed too much or too little")
		}
		time.Sleep(5 * time.Second)
		if needed := verdictAs[*poppy.SignInRequiredError](t, c.buy("")); !needed.Disconnected {
			t.Errorf("on another instance: %v", needed)
		}
		if err := k.agent.User("bob").Disconnect(t.Context(), "shop.example"); !errors.Is(err, poppy.ErrNotFound) {
			t.Errorf("disconnecting a stranger: %v", err)
		}
	})
}

func TestExportHoldsEverythingButSecrets(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c, books := k.leadABusyLife(t)
		var text strings.Builder
		k.must(c.alice.Export(t.Context(), &text))
		var export map[string]any
		k.must(json.Unmarshal([]byte(text.String()), &export))
		for member, want := range map[string]int{"connections": 2, "sign_ins": 1, "ledger": 3, "permissions": 2, "activity": 5, "records": 0} {
			if list, ok := export[member].([]any); !ok || len(list) != want {
				t.Errorf("%s has %d items, want %d", member, len(list), want)
			}
		}
		for _, secret := range slices.Concat(k.Company.Secrets(), books.Secrets(), []string{k.key.Reveal()}) {
			if strings.Contains(text.String(), secret) {
				t.Errorf("the export holds the secret %q", secret)
			}
		}
	})
}

func TestForgetLeavesNothingOfTheUserAndNoLiveGrant(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.must(k.alice.Forget(t.Context(), nil))
		if left := k.storedKeys(""); len(left) != 2 { // the index key and the owner
			t.Fatalf("left in the store: %v", left)
		}
		agenttest.SignIn(t, k.as("bob", nil).s)
		bobs := k.storedKeys("")

		agenttest.SignIn(t, k.as("alice", nil).s)
		c, books := k.leadABusyLife(t)
		k.must(c.alice.Forget(t.Context(), nil))
		time.Sleep(time.Minute) // Nothing is written late.
		if left := k.storedKeys(""); !slices.Equal(left, bobs) {
			t.Errorf("left in the store: %v, want %v", left, bobs)
		}
		if here, there := len(k.Company.Grants()), len(books.Grants()); here != 1 || there != 0 {
			t.Errorf("%d grants live here, with Bob's, and %d at the other Company", here, there)
		}

		again := c.as("alice", nil)
		k.must(again.approve(k.terms(again.post("/subscriptions", `{"email":"a@mail.example"}`)).ID))
		if done := k.Company.Performed(); done[0].Caller.UserID == done[len(done)-1].Caller.UserID {
			t.Error("the Company knows the forgotten User again")
		}
	})
}

func TestForgetErasesNothingUntilTheGrantsAreRevoked(t *testing.T) {
	for _, opts := range []*poppy.ForgetOptions{nil, {EvenIfUnrevoked: true}} {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			a := k.terms(k.buy(""))
			k.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Path: "*/revoke", Times: poppytest.Always})
			if err := k.alice.Forget(t.Context(), nil); err == nil {
				t.Fatal("forgotten without a revocation")
			}
			k.wantEntry(a.ID, operations.Pending, "")
			if opts == nil {
				k.Company.ClearFaults()
			}
			k.must(k.alice.Forget(t.Context(), opts))
			if left, live := k.storedKeys(""), len(k.Company.Grants()) > 0; len(left) != 2 || live != (opts != nil) {
				t.Errorf("left in the store: %v; a grant is live: %v", left, live)
			}
		})
	}
}

func TestForgetCanBeFinishedAfterTheStoreFailsAtAnyCall(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		for n, struck := 1, true; struck; n++ {
			c := k.as("alice", nil)
			agenttest.SignIn(t, c.s)
			c.doubtful("", poppytest.HangUp)
			reached := c.line.failAt(n, 1, n%2 == 0)
			err := c.alice.Forget(t.Context(), nil)
			c.line.mend()
			if err != nil {
				k.must(c.alice.Forget(t.Context(), nil))
			}
			struck = reached()
			if len(k.storedKeys("")) != 2 || len(k.Company.Grants()) > 0 {
				t.Fatalf("after call %d failed: %v are stored, and %d grants live", n, k.storedKeys(""), len(k.Company.Grants()))
			}
		}
	})
}
