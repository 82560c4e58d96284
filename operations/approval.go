package operations

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// Where an approval travels (§6).
const (
	// Header is the request header, on an API.
	Header = "Poppy-Approval"
	// MetaKey is the member of a tool call's _meta, on MCP.
	MetaKey = "personalagentprotocol.org/approval"
)

// An Approver says who decided (§5).
type Approver string

const (
	// ByUser means that the User was shown these terms and approved them.
	ByUser Approver = "user"
	// ByAgent means that an earlier instruction of the User covers these terms.
	ByAgent Approver = "agent"
)

// An Approval states that one revision of an operation is approved (§6). Its
// JSON form is the one that MCP and conversations carry.
type Approval struct {
	OperationID string
	Revision    string
	Approver    Approver
	// ApprovedAt is when the approver decided. It is optional.
	ApprovedAt time.Time
	// InputType is how the User answered, such as "tap", "typed" or "voice". It
	// is optional, is for [ByUser] only, and must identify no one.
	InputType string
	// Reference names the agent's own record. It is optional, must identify no
	// one, and must never go to two Companies.
	Reference string
}

// Validate reports what keeps a from being sent.
func (a Approval) Validate() error {
	switch {
	case !plaintext.IsID(a.OperationID) || !plaintext.IsID(a.Revision):
		return errors.New("an approval needs the ID and the revision of its operation")
	case a.Approver != ByUser && a.Approver != ByAgent:
		return fmt.Errorf("an approver is %q or %q, not %s", ByUser, ByAgent, plaintext.Quote(string(a.Approver)))
	case a.InputType != "" && a.Approver != ByUser:
		return errors.New("only the User's own approval has an input type")
	case a.InputType != "" && !plaintext.IsID(a.InputType):
		return fmt.Errorf(`input type %s is not one short word, such as "tap"`, plaintext.Quote(a.InputType))
	case a.Reference != "" && !plaintext.IsID(a.Reference):
		return fmt.Errorf("reference %s is not an ID", plaintext.Quote(a.Reference))
	}
	return nil
}

// HeaderValue returns a as the value of the [Header], an RFC 9651 Dictionary.
func (a Approval) HeaderValue() (string, error) {
	if err := a.Validate(); err != nil {
		return "", err
	}
	members := httpsfv.NewDictionary()
	add := func(name, value string) {
		if value != "" {
			members.Add(name, httpsfv.NewItem(value))
		}
	}
	add("operation_id", a.OperationID)
	add("revision", a.Revision)
	add("approver", string(a.Approver))
	if !a.ApprovedAt.IsZero() {
		members.Add("approved_at", httpsfv.NewItem(a.ApprovedAt.Unix()))
	}
	add("input_type", a.InputType)
	add("reference", a.Reference)
	return httpsfv.Marshal(members)
}

type wireApproval struct {
	OperationID string   `json:"operation_id"`
	Revision    string   `json:"revision"`
	Approver    Approver `json:"approver"`
	ApprovedAt  int64    `json:"approved_at,omitempty"`
	InputType   string   `json:"input_type,omitempty"`
	Reference   string   `json:"reference,omitempty"`
}

// MarshalJSON writes the wire form, and fails if [Approval.Validate] does.
func (a Approval) MarshalJSON() ([]byte, error) {
	if err := a.Validate(); err != nil {
		return nil, err
	}
	wire := wireApproval{a.OperationID, a.Revision, a.Approver, 0, a.InputType, a.Reference}
	if !a.ApprovedAt.IsZero() {
		wire.ApprovedAt = a.ApprovedAt.Unix()
	}
	return json.Marshal(wire)
}

// UnmarshalJSON reads the wire form.
func (a *Approval) UnmarshalJSON(data []byte) error {
	var wire wireApproval
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*a = Approval{wire.OperationID, wire.Revision, wire.Approver, time.Time{}, wire.InputType, wire.Reference}
	if wire.ApprovedAt != 0 {
		a.ApprovedAt = time.Unix(wire.ApprovedAt, 0)
	}
	return nil
}
