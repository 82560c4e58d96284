package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// aliceAtTheShop starts a test Company and an Agent, and signs Alice in.
func aliceAtTheShop(ctx context.Context, checks map[string]poppy.Check) (*poppytest.Company, *poppy.Agent, *poppy.Session) {
	co, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	config := agenttest.Config(co)
	config.Checks = checks
	agent, err := poppy.New(config)
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent(config.ClientID, agent.Handler())
	s, err := agent.User("alice").Open(ctx, "shop.example", nil)
	if err == nil {
		err = s.SignIn(ctx, signin.Direct{Open: co.Consent}, signin.Request{Scopes: []string{"orders:write"}})
	}
	if err != nil {
		log.Fatal(err)
	}
	return co, agent, s
}

func orderTea(s *poppy.Session) error {
	resp, err := s.Client().Post("https://api.shop.example/v1/purchases", "application/json", strings.NewReader(`{"sku":"tea-green"}`))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func ExampleUser_Approve() {
	ctx := context.Background()
	co, agent, s := aliceAtTheShop(ctx, nil)
	defer co.Close()

	needed, ok := errors.AsType[*poppy.ApprovalRequiredError](orderTea(s))
	if !ok {
		log.Fatal("the shop sent no terms")
	}
	fmt.Printf("%s (%s): %s\n", needed.Approval.CompanyName, needed.Approval.Company, needed.Approval.Summary)

	// Later, on any instance, once Alice has tapped yes.
	result, err := agent.User("alice").Approve(ctx, needed.Approval.ID, &poppy.ApproveOptions{InputType: "tap"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Approval.Outcome, result.Response.Status)
	// Output:
	// Kettle Shop (shop.example): Buy 1 × Green tea, 100 g for **6.50 EUR**.
	// performed 200
}

func ExampleYes() {
	ctx := context.Background()
	co, agent, _ := aliceAtTheShop(ctx, nil)
	defer co.Close()
	co.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})

	s, err := agent.User("alice").Open(ctx, "shop.example", &poppy.SessionOptions{
		OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			fmt.Println(a.Summary)
			if a.Previous != "" {
				return poppy.No(), nil // Alice will not pay more.
			}
			return poppy.Yes("typed"), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if failure, ok := errors.AsType[*poppy.NotPerformedError](orderTea(s)); ok {
		fmt.Println(failure.Approval.Outcome, failure.Approval.Reason)
	}
	// Output:
	// Buy 1 × Green tea, 100 g for **6.50 EUR**.
	// Buy 1 × Green tea, 100 g for **7.50 EUR**.
	// not_performed denied
}

func ExampleAgent_InDoubt() {
	ctx := context.Background()
	co, agent, s := aliceAtTheShop(ctx, nil)
	defer co.Close()

	// The shop makes the sale, and then hangs up on the answer and on each resend.
	co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: 4})
	if needed, ok := errors.AsType[*poppy.ApprovalRequiredError](orderTea(s)); ok {
		_, err := s.User().Approve(ctx, needed.Approval.ID, nil)
		fmt.Println("unknown:", errors.Is(err, operations.ErrOutcomeUnknown))
	}

	for doubt, err := range agent.InDoubt(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		result, err := doubt.User.Settle(ctx, doubt.Approval.ID)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(doubt.User.Name(), result.Approval.Outcome, co.TimesPerformed("purchase"))
	}
	// Output:
	// unknown: true
	// alice performed 1
}

func ExampleUser_Permit() {
	greenTea := func(_ context.Context, a *poppy.Approval, _ *poppy.Permission) (poppy.CheckResult, error) {
		var terms struct {
			SKU, Note string
			Quantity  int
			Total     struct{ Amount, Currency string }
		}
		decoder := json.NewDecoder(strings.NewReader(string(a.Terms)))
		decoder.DisallowUnknownFields() // A term that is new to us is for the User to judge.
		if err := decoder.Decode(&terms); err != nil {
			return poppy.CheckResult{}, err
		}
		euros, cents, _ := strings.Cut(terms.Total.Amount, ".")
		amount, err := strconv.ParseInt(euros+cents, 10, 64)
		return poppy.CheckResult{Covered: terms.SKU == "tea-green" && len(cents) == 2, Amount: amount, Currency: terms.Total.Currency}, err
	}
	ctx := context.Background()
	co, agent, s := aliceAtTheShop(ctx, map[string]poppy.Check{"green tea": greenTea}) // for Config.Checks
	defer co.Close()

	alice := agent.User("alice")
	_, err := alice.Permit(ctx, poppy.Permission{
		Instruction: "Buy green tea, up to 15 euros this month",
		Company:     "shop.example", Action: "POST https://api.shop.example/v1/purchases", Check: "green tea",
		MaxAmount: 1500, Currency: "EUR", ExpiresAt: time.Now().AddDate(0, 1, 0),
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		_, ask := errors.AsType[*poppy.ApprovalRequiredError](orderTea(s))
		fmt.Println("ask Alice:", ask)
	}
	for a, err := range alice.Ledger(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %q\n", a.Outcome, a.Instruction)
	}
	// Output:
	// ask Alice: false
	// ask Alice: false
	// ask Alice: true
	// performed "Buy green tea, up to 15 euros this month"
	// performed "Buy green tea, up to 15 euros this month"
	// pending ""
}

func ExampleUser_Forget() {
	ctx := context.Background()
	co, agent, _ := aliceAtTheShop(ctx, nil)
	defer co.Close()

	alice := agent.User("alice")
	for c, err := range alice.Connections(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(c.Company, c.Accounts[0].Scopes)
	}
	if err := alice.Forget(ctx, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Println("grants at the shop:", len(co.Grants()))
	// Output:
	// shop.example [orders:write]
	// grants at the shop: 0
}
