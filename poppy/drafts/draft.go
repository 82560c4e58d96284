package drafts

import (
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/discovery"
)

// A draft holds all that differs among the versions here.
type draft struct {
	number string
	// operations is the version of Operations that goes with it.
	operations string
	// sessionTokens means that a Session is named by its access tokens, and not by a header.
	sessionTokens bool
	// senders means that a message has a sender for its author, and no extensions.
	senders bool
	// feedback means that poppy.json can list an endpoint for it, and feedbackKind
	// that each report names its kind.
	feedback, feedbackKind bool

	// speaksForRequested means that poppy.json speaks for the host that was asked,
	// whichever served it.
	speaksForRequested bool
	// endpointAudience means that an assertion names the endpoint, and not the issuer.
	endpointAudience bool
	// bearerAtMCP means that the token for an MCP server is requested without a proof.
	bearerAtMCP bool
}

// The versions of Operations before the one that the other packages speak.
const (
	confirmedOperations = "1" // a proposal, and then a call that confirms it
	resentOperations    = "2" // a refusal, and then the same request with an approval
)

var all = []*draft{
	{number: "0.3", operations: resentOperations, feedback: true},
	{number: "0.2", operations: confirmedOperations, sessionTokens: true, senders: true, feedback: true, feedbackKind: true},
	{
		number: "0.1", operations: confirmedOperations, sessionTokens: true, senders: true,
		speaksForRequested: true, endpointAudience: true, bearerAtMCP: true,
	},
}

// The grants of OAuth that the drafts use.
const (
	grantSession  = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	grantRefresh  = "refresh_token"
	grantDirect   = "authorization_code"
	grantDevice   = "urn:ietf:params:oauth:grant-type:device_code"
	grantMediated = "https://personalagentprotocol.org/grant/mediated-sign-in"
)

const mediatedSignIn = "mediated-sign-in"

// Dialects returns the readers of 0.1, 0.2 and 0.3, for [discovery.Client.Dialects].
// The validator then judges each by its own rules, and cites that draft's sections.
func Dialects() []discovery.Dialect {
	dialects := make([]discovery.Dialect, len(all))
	for i, d := range all {
		dialects[i] = d
	}
	return dialects
}

// Version implements [discovery.Dialect].
func (d *draft) Version() string { return d.number }

// lacks is the error for what a Company's draft has no way to say.
func lacks(company *discovery.Company, what, remedy string) error {
	return &lackError{fmt.Sprintf("%s speaks Poppy %s, which cannot %s: %s", company.Domain, company.Version, what, remedy)}
}

type lackError struct{ text string }

func (e *lackError) Error() string      { return e.text }
func (*lackError) Is(target error) bool { return target == errors.ErrUnsupported }
