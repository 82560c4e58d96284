package signin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A Kind names one of the three flows.
type Kind string

// The kinds of sign-in.
const (
	KindDirect   Kind = "direct"
	KindDevice   Kind = "device"
	KindMediated Kind = "mediated"
)

// preference is best first (§4, Mediated Sign-In §6).
var preference = []Kind{KindDirect, KindDevice, KindMediated}

// A Flow is a way to sign in: a [Direct], [Device] or [Mediated] value, or what
// [BestOf] returns.
type Flow interface {
	choices() []singleFlow
}

type singleFlow interface {
	Flow
	kind() Kind
	// offered says why the Company cannot grant scopes this way, if it cannot.
	offered(company *discovery.Company, scopes []string) error
	run(ctx context.Context, c *Client, req Request) (*Grant, error)
}

// BestOf returns a Flow that stands for the best of flows that a Company
// supports. Whatever their order, Direct is preferred, then Device, then
// Mediated.
func BestOf(flows ...Flow) Flow {
	var all bestOf
	for _, flow := range flows {
		if flow != nil {
			all = append(all, flow.choices()...)
		}
	}
	// Not slices.SortStableFunc, whose copy for this type adds tens of kilobytes to every program.
	sort.SliceStable(all, func(i, j int) bool {
		return slices.Index(preference, all[i].kind()) < slices.Index(preference, all[j].kind())
	})
	return all
}

type bestOf []singleFlow

func (b bestOf) choices() []singleFlow { return b }

// Rank returns those of flows by which the Company can grant req, best first:
// each a [Direct], [Device] or [Mediated] value. If there is none, the error
// matches [ErrUnavailable] and says why for each. It sends nothing.
func Rank(c *discovery.Company, req Request, flows ...Flow) ([]Flow, error) {
	usable, err := supported(c, req, flows)
	var ranked []Flow
	for _, flow := range usable {
		ranked = append(ranked, flow)
	}
	return ranked, err
}

// supported returns, best first, the one or more flows that can grant req.
func supported(company *discovery.Company, req Request, flows []Flow) ([]singleFlow, error) {
	switch {
	case company == nil:
		return nil, errors.New("signin: the Company is nil: get one with discovery.Discover")
	case company.Issuer == nil:
		return nil, newError(company, stepSignIn, ErrUnavailable, noIssuer)
	case company.SignInDisabled:
		return nil, newError(company, stepSignIn, ErrUnavailable, "the Company has turned off sign-in for agents (§3.2): carry on signed out")
	}
	asked, err := req.resolve(company)
	if err != nil {
		return nil, err
	}
	var usable []singleFlow
	var reasons []string
	for _, flow := range BestOf(flows...).choices() {
		if err := flow.offered(company, asked.Scopes); err != nil {
			reasons = append(reasons, err.Error())
		} else {
			usable = append(usable, flow)
		}
	}
	if len(usable) > 0 {
		return usable, nil
	}
	if len(reasons) == 0 {
		reasons = []string{"no flow was given"}
	}
	return nil, newError(company, stepSignIn, ErrUnavailable, "%s: %s", strings.Join(distinct(reasons), "; "), alternatives(company, asked.Scopes))
}

// within says why a flow that can grant only allowed cannot grant scopes, if it cannot.
func within(allowed []string, flow string, scopes []string) error {
	if _, beyond := split(scopes, allowed); len(beyond) > 0 {
		return fmt.Errorf("the Company's %s Sign-In cannot grant %s", flow, plaintext.Quote(strings.Join(beyond, " ")))
	}
	return nil
}

func withinGrant(company *discovery.Company, grantType, flow string, scopes []string) error {
	if allowed, limited := company.Issuer.GrantScopes[grantType]; limited {
		return within(allowed, flow, scopes)
	}
	return nil
}

func alternatives(company *discovery.Company, scopes []string) string {
	var names []string
	for i, flow := range []offerTest{directOffered(), deviceOffered(), mediatedOffered()} {
		if flow.offered(company, scopes) == nil {
			names = append(names, []string{"Direct", "Device", "Mediated"}[i])
		}
	}
	if len(names) == 0 {
		return "no flow serves this request there, so carry on signed out"
	}
	return "use " + strings.Join(names, " or ") + " Sign-In"
}
