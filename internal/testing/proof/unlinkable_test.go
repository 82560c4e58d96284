package proof

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

var (
	longWord  = regexp.MustCompile(`[A-Za-z0-9_-]{8,}`)
	plainWord = regexp.MustCompile(`^[a-z_-]+$`)
)

// identifiers returns all that could name someone in a Company's requests: each
// long word that is not plain text or the time, in any URL, header or body, and
// in the JSON that any such word encodes.
func identifiers(co *poppytest.Company) map[string]bool {
	found := map[string]bool{}
	var scan func(text string)
	scan = func(text string) {
		for _, word := range longWord.FindAllString(text, -1) {
			if decoded, err := base64.RawURLEncoding.DecodeString(word); err == nil && strings.HasPrefix(string(decoded), `{"`) {
				scan(string(decoded))
				continue
			}
			seconds, err := strconv.ParseInt(word, 10, 64)
			isTime := err == nil && time.Since(time.Unix(seconds, 0)).Abs() < 48*time.Hour
			if !isTime && !plainWord.MatchString(word) {
				found[word] = true
			}
		}
	}
	for _, r := range co.Requests() {
		for _, text := range append(slices.Concat(slices.Collect(maps.Values(r.Header))...), r.URL.String(), string(r.Body)) {
			if plain, err := url.QueryUnescape(text); err == nil {
				text = plain
			}
			scan(text)
		}
	}
	return found
}

// links returns what a and b have both seen, apart from what is the same for
// every User: that is also in the requests of another User, at control.
func links(a, b, control *poppytest.Company) []string {
	common, atB, everyones := identifiers(a), identifiers(b), identifiers(control)
	maps.DeleteFunc(common, func(word string, _ bool) bool { return !atB[word] || everyones[word] })
	return slices.Sorted(maps.Keys(common))
}

// takeCookie is a step in which the API sets a cookie for its whole host.
var takeCookie = step{"cookie", func(j *journey, ctx context.Context) error {
	_, _, err := agenttest.Do(ctx, j.session, http.MethodGet, j.company.APIURL("/cookie"), "")
	return err
}}

// An unlinkableFixture is three Companies and an Agent.
type unlinkableFixture struct {
	Provider, Operator, MCPOnly bool
	DPoP                        poppytest.DPoPMode
	AgentName                   string
}

func (w unlinkableFixture) start(t *testing.T) (agent *poppy.Agent, companies []*poppytest.Company) {
	network := poppytest.StartNetwork(t, &poppytest.NetworkOptions{InMemory: true})
	for _, domain := range []string{"shop.example", "tea.example", "cups.example"} {
		o := shopOptions(network, domain)
		o.Issuer.DPoP, o.UCP.NoREST, o.UCP.NoMCP = w.DPoP, w.MCPOnly, !w.MCPOnly
		if w.Provider {
			o = onProvider(o)
		}
		co := poppytest.Start(t, o)
		co.HandleAPI(poppytest.Route{Path: "/cookie", Handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Set-Cookie", "visitor="+rand.Text()+"; Path=/; Secure")
		}})
		companies = append(companies, co)
	}
	return agenttest.New(t, companies[0], everyChannel, func(c *poppy.Config) {
		if w.Operator {
			_, key, _ := ed25519.GenerateKey(nil)
			c.Operator = &session.OperatorConfig{Key: key, DirectoryURL: "https://agent.example"}
		}
	}), companies
}

func TestTwoCompaniesNeverSeeACommonIdentifierForOneUser(t *testing.T) {
	seed(t, 8)
	opening := only("open", "sign-in", "description")
	channels := append(only("read", "buy", "mcp", "conversation", "tasks", "website", "ucp"), takeCookie)
	rapid.Check(t, func(r *rapid.T) {
		w := unlinkableFixture{
			Provider: rapid.Bool().Draw(r, "provider"), Operator: rapid.Bool().Draw(r, "operator"), MCPOnly: rapid.Bool().Draw(r, "UCP over MCP"),
			DPoP:      rapid.SampledFrom([]poppytest.DPoPMode{poppytest.DPoPOffered, poppytest.DPoPNonces}).Draw(r, "dpop"),
			AgentName: rapid.SampledFrom([]string{"", "Errand-for-Alice-1"}).Draw(r, "agent"),
		}
		order := rapid.Permutation([]int{0, 1, 2, 3, 4, 5, 6, 7}).Draw(r, "order")
		fault := poppytest.Fault{
			Kind:        rapid.SampledFrom([]poppytest.FaultKind{poppytest.ExpireToken, poppytest.EndSession, poppytest.LoseAnswer, poppytest.Unavailable}).Draw(r, "fault"),
			Probability: 0.1, Seed: rapid.Uint64().Draw(r, "seed"),
		}
		check(t, r, func(t *testing.T) error {
			agent, at := w.start(t)
			alice, options := agent.User("Alice-at-the-application-1"), poppy.SessionOptions{Agent: w.AgentName, Account: "Account-label-1", Origin: "Origin-label-1"}
			both := []*journey{{user: alice, company: at[0], options: options}, {user: alice, company: at[1], options: options}}
			control := &journey{user: agent.User("bob"), company: at[2]}
			if step, err := control.take(t.Context(), slices.Concat(opening, channels, only("sign-out"))); err != nil {
				return fmt.Errorf("%s: %w", step, err)
			}
			for _, j := range both {
				if step, err := j.take(t.Context(), opening); err != nil {
					return fmt.Errorf("%s: %w", step, err)
				}
				j.company.Inject(fault)
			}
			for _, i := range order {
				for _, j := range both {
					_ = channels[i].run(j, t.Context()) // What a failure sends counts as well.
				}
			}
			for _, j := range both {
				if err := j.signOut(t.Context()); err != nil || len(j.company.Performed()) == 0 {
					return fmt.Errorf("%d actions, and at the sign-out: %w", len(j.company.Performed()), err)
				}
			}
			if common := links(at[0], at[1], at[2]); len(common) > 0 {
				return fmt.Errorf("both Companies saw %q", common)
			}
			return nil
		})
	})
}

func TestTheSearchForLinksFindsOneInsideAJWT(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, at := unlinkableFixture{}.start(t)
		planted := rand.Text()
		for i, co := range at {
			j := &journey{user: agent.User([]string{"alice", "alice", "bob"}[i]), company: co}
			if step, err := j.take(t.Context(), only("open", "sign-in", "description", "read")); err != nil {
				t.Fatalf("%s: %v", step, err)
			}
			if i < 2 {
				claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"n":%d,"sub":%q}`, i, planted))
				agenttest.Get(t, j.session, co.APIURL("/products?q=e30."+claims+"."))
			}
		}
		if got := links(at[0], at[1], at[2]); !slices.Equal(got, []string{planted}) {
			t.Errorf("found %q, want %q alone", got, planted)
		}
	})
}
