package poppy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// An Approval is a line of a User's ledger: one revision of an action's terms,
// who approved it, and what came of it. CompanyName, Summary, Description, Terms and Decline
// are the Company's words. Escape them in a page, and let nothing in them decide.
type Approval struct {
	// ID is for [User.Approve]. Each revision has its own, so a yes can never
	// land on terms that the User has not seen.
	ID string `json:"id"`
	// Company is the Company's domain. Show it beside CompanyName.
	Company     string `json:"company"`
	CompanyName string `json:"company_name"`
	// Account and Origin are from [SessionOptions], or Origin from [WithOrigin].
	Account string `json:"account,omitempty"`
	Origin  string `json:"origin,omitempty"`
	// Channel is where the terms came from, and where an approval goes.
	Channel Channel `json:"channel"`
	// Action is what the agent asked for, to compare the terms with: a method and
	// a URL without its query, or a tool's name.
	Action string `json:"action"`

	// OperationID and Revision are the Company's. They are empty for a
	// confirmation, which the agent asks for by itself before it sends a request.
	OperationID string `json:"operation_id,omitempty"`
	Revision    string `json:"revision,omitempty"`
	// Summary states the terms in prose, and may be empty. That of a Repeat begins
	// with a warning.
	Summary string `json:"summary,omitempty"`
	// Description is what the Company says of the tool or operation that a confirmation calls.
	Description string `json:"description,omitempty"`
	// Repeat means that the same action was waiting already, had just been
	// performed, or may have been. Approving this does it once more.
	Repeat bool `json:"repeat,omitempty"`
	// Always, if set, is what the User would allow for good at this Company by the answer
	// [Always]: a tool, or a method and a URL. Offer that answer only then, and show this.
	Always string `json:"always,omitempty"`
	// Terms is a JSON object: the Company's, or a confirmation's exact request.
	Terms     json.RawMessage `json:"terms"`
	CreatedAt time.Time       `json:"created_at"`
	ExpiresAt time.Time       `json:"expires_at"`

	// Approver and ApprovedAt are set once it is approved. PermissionID and
	// Instruction are those of the standing permission that did so, if one did.
	Approver     operations.Approver `json:"approver,omitempty"`
	ApprovedAt   time.Time           `json:"approved_at,omitzero"`
	InputType    string              `json:"input_type,omitempty"`
	PermissionID string              `json:"permission_id,omitempty"`
	Instruction  string              `json:"instruction,omitempty"`

	// Outcome is [operations.Unknown] from the moment of sending until the answer.
	Outcome   operations.Outcome  `json:"outcome"`
	Reason    Reason              `json:"reason,omitempty"`
	Decline   *operations.Decline `json:"decline,omitempty"`
	SettledAt time.Time           `json:"settled_at,omitzero"`
	// Attempts counts the times that it may have been sent. NeedsResolve means that it is in
	// doubt, and that [Agent.Work] cannot settle it or has given up: see [User.Resolve].
	Attempts     int  `json:"attempts,omitempty"`
	NeedsResolve bool `json:"needs_resolve,omitempty"`
	// Resendable means that it is in doubt, and that [User.Settle] can send it again.
	Resendable bool `json:"resendable,omitempty"`
	// Renewable means that it has expired, and that [User.Renew] can get fresh terms.
	// LateYes means that the User said yes to it, but that it expired before that could be sent.
	Renewable bool `json:"renewable,omitempty"`
	LateYes   bool `json:"late_yes,omitempty"`
	// Renewal marks the line for [User.Renew]'s own request. It shows the terms that had
	// expired, and usually ends at once with [ReasonNewTerms].
	Renewal bool `json:"renewal,omitempty"`
	// Previous and Next are the IDs of the revisions before and after this one.
	Previous string `json:"previous,omitempty"`
	Next     string `json:"next,omitempty"`
}

// A Channel is a way to reach a Company. Later releases may add more.
type Channel string

// The channels.
const (
	// ChannelAPI is [Session.Client], and so package openapi and generated clients.
	ChannelAPI          Channel = "api"
	ChannelMCP          Channel = "mcp"
	ChannelConversation Channel = "conversation"
	ChannelTasks        Channel = "tasks"
	ChannelWeb          Channel = "web"
	ChannelUCP          Channel = "ucp"
	// ChannelTool marks the confirmation of one of package tools' own tools.
	ChannelTool Channel = "tool"
)

// A Reason says why an [Approval] has its outcome, or why a sign-in ended.
type Reason string

const (
	// ReasonDenied means that the User said no. Nothing was sent.
	ReasonDenied = Reason(approvals.Denied)
	// ReasonExpired means that no one answered in time.
	ReasonExpired = Reason(approvals.Expired)
	// ReasonDeclined means that the Company declined the approval.
	ReasonDeclined = Reason(approvals.Declined)
	// ReasonRefused means that the Company answered with an error of its own.
	ReasonRefused = Reason(approvals.Refused)
	// ReasonNewTerms means that another revision took this one's place.
	ReasonNewTerms = Reason(approvals.NewTerms)
	// ReasonChecked means that the application set the outcome, by [User.Resolve].
	ReasonChecked = Reason(approvals.Checked)
	// ReasonVetoed means that [Config.BeforeApprove] refused it. Nothing was sent.
	ReasonVetoed = Reason(approvals.Vetoed)
	// ReasonOverCap means that it did not fit under the User's [Cap]. Nothing was sent.
	ReasonOverCap = Reason(approvals.OverCap)
	// ReasonCostUnknown means that it could not be counted against that cap. Nothing was sent.
	ReasonCostUnknown = Reason(approvals.CostUnknown)
)

func approval(e *approvals.Entry) *Approval {
	a := &Approval{
		ID: e.ID, Company: e.Session.Domain, CompanyName: plaintext.Line(e.CompanyName), Account: e.Session.Account,
		Origin: cmp.Or(e.CallOrigin, e.Origin), Channel: Channel(e.Channel), Action: e.Action,
		OperationID: e.OperationID, Revision: e.Revision, Summary: plaintext.Block(e.Summary), Terms: bytes.Clone(e.Terms),
		Always: plaintext.Line(e.AlwaysOffered()), CreatedAt: e.CreatedAt, ExpiresAt: e.ExpiresAt,
		Outcome: e.Outcome, Reason: Reason(e.Reason), Decline: e.Decline, SettledAt: e.SettledAt, Previous: e.Previous, Next: e.Next,
		Attempts: e.Sends, NeedsResolve: e.NeedsResolve(),
		Description: plaintext.Line(e.Description), Renewable: e.Renewable(), Renewal: e.Renewal,
		LateYes:    e.Reason == approvals.Expired && (e.LateYes || e.SaidYes),
		Resendable: e.Outcome == operations.Unknown && e.Repeatable,
	}
	if e.Repeat != approvals.NoRepeat {
		a.Repeat = true
		a.Summary = strings.TrimSpace(e.Repeat.Warning() + "\n" + a.Summary)
	}
	if d := e.Decision; d != nil {
		a.Approver, a.ApprovedAt, a.InputType, a.PermissionID, a.Instruction = d.Approver, d.At, d.InputType, d.PermissionID, d.Instruction
	}
	return a
}

// Text returns all that the User has to see before answering (Operations §5), as
// plain text that is safe on a terminal. The Company's lines are indented, so
// that none can pass for one of ours.
func (a *Approval) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\nAction: %s\n", PlainCompany(a.CompanyName, a.Company), plaintext.Line(a.Action))
	if a.Account != "" {
		fmt.Fprintf(&text, "Account: %s\n", plaintext.Line(a.Account))
	}
	if a.Previous != "" {
		text.WriteString("These terms replace earlier ones.\n")
	}
	if a.Description != "" {
		fmt.Fprintf(&text, "The Company describes it as:\n%s\n", indented(plaintext.Line(a.Description)))
	}
	if a.Summary != "" {
		fmt.Fprintf(&text, "Summary:\n%s\n", indented(plaintext.Block(strong.ReplaceAllString(a.Summary, "$1"))))
	}
	fmt.Fprintf(&text, "Terms:\n%s\nExpires: %s", indented(plaintext.JSON(a.Terms)), a.ExpiresAt.Local().Format("2006-01-02 15:04 MST"))
	return text.String()
}

// strong matches whole words in Markdown's bold, whose marks plain text does without. Other
// asterisks stay, as in a masked card number.
var strong = regexp.MustCompile(`\B\*\*([^*\s](?:[^*\n]*[^*\s])?)\*\*\B`)

// Cursor returns the approval's place in the ledger, for [LedgerOptions.After].
func (a *Approval) Cursor() string { return approvals.Cursor(a.ID, a.CreatedAt) }

func indented(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ")
}

// An Answer is what [SessionOptions.OnApproval] returns. The zero Answer is no
// answer: the approval stays pending, and the call returns an
// [*ApprovalRequiredError].
type Answer struct {
	given, yes bool
	options    ApproveOptions
}

// Yes is the User's approval of the terms shown. inputType says how they gave it,
// such as "tap", "typed" or "voice", and may be empty.
func Yes(inputType string) Answer {
	return Answer{given: true, yes: true, options: ApproveOptions{InputType: inputType}}
}

// Always is [Yes], and the User's standing permission for all that [Approval.Always]
// names. See [ApproveOptions.Always].
func Always(inputType string) Answer {
	return Answer{given: true, yes: true, options: ApproveOptions{InputType: inputType, Always: true}}
}

// No is the User's refusal. Nothing is sent.
func No() Answer { return Answer{given: true} }
