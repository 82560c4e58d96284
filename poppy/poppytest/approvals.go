package poppytest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dunglas/httpsfv"
)

// An Approval is one that the Company received (Operations §6).
type Approval struct {
	OperationID string `json:"operation_id"`
	Revision    string `json:"revision"`
	// Approver is "user" or "agent".
	Approver string `json:"approver"`
	// ApprovedAt is in Unix seconds.
	ApprovedAt int64  `json:"approved_at,omitempty"`
	InputType  string `json:"input_type,omitempty"`
	Reference  string `json:"reference,omitempty"`
}

// Approvals returns the latest well-formed approvals that reached an action,
// oldest first, each as often as it came.
func (c *Company) Approvals() []Approval {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.record.approvals)
}

// approvalFromHeader reads Poppy-Approval. It returns nil, nil if there is none.
func (x *exchange) approvalFromHeader() (*Approval, *refusal) {
	header := x.r.Header.Values("Poppy-Approval")
	if len(header) == 0 {
		return nil, nil
	}
	members, err := approvalMembers(header)
	if err != nil {
		return nil, x.reject(BadApproval, badRequest("invalid_request", "Poppy-Approval %v", err))
	}
	return x.approvalFrom(members)
}

// approvalMembers turns the header into the form that other channels send.
func approvalMembers(header []string) (map[string]any, error) {
	dictionary, err := httpsfv.UnmarshalDictionary(header)
	if err != nil {
		return nil, fmt.Errorf("is not a Dictionary: %w", err)
	}
	members := map[string]any{}
	for _, name := range []string{"operation_id", "revision", "approver", "approved_at", "input_type", "reference"} {
		member, ok := dictionary.Get(name)
		if !ok {
			continue
		}
		item, _ := member.(httpsfv.Item)
		switch item.Value.(type) {
		case string, int64:
			members[name] = item.Value
		default:
			return nil, fmt.Errorf("has a member %s that is neither a String nor an Integer", name)
		}
	}
	return members, nil
}

// approvalFrom reads an approval from anything that encodes as its JSON object.
func (x *exchange) approvalFrom(object any) (*Approval, *refusal) {
	a := new(Approval)
	err := recode(object, a)
	if err == nil {
		err = cmp.Or(x.checkDraftApproval(a), a.check())
	}
	if err != nil {
		return nil, x.reject(BadApproval, badRequest("invalid_request", "the approval is malformed: %v", err))
	}
	return a, nil
}

func (a *Approval) check() error {
	switch {
	case !idSyntax.MatchString(a.OperationID) || !idSyntax.MatchString(a.Revision):
		return errors.New("operation_id or revision is missing or is not an ID")
	case a.Approver != "user" && a.Approver != "agent":
		return fmt.Errorf("approver is %q", a.Approver)
	case a.Reference != "" && !idSyntax.MatchString(a.Reference):
		return errors.New("reference is not an ID")
	}
	return nil
}

// noteApproval logs an approval, and records faults in its optional members,
// over which a Company does not refuse. The caller holds c.mu.
func (x *exchange) noteApproval(a *Approval) {
	c := x.co
	c.record.approvals.add(*a, x.opts.MaxLog)
	if a.Approver == "agent" && a.InputType != "" {
		x.violate(BadApproval, "an agent's approval has an input_type (Operations §6)")
	}
	if a.ApprovedAt > x.arrived.Add(clockWindow).Unix() {
		x.violate(BadApproval, "approved_at is in the future, or is not in seconds")
	}
	if a.Reference == "" {
		return
	}
	key := x.caller.user() + " " + a.Reference
	if first, known := c.operations.references[key]; !known {
		c.operations.references[key] = reference{revision: a.Revision, forgetAt: x.arrived.Add(x.opts.OperationLifetime)}
		if x.opts.MaxLog > 0 { // the Network never forgets, and a long run has many approvals
			x.checkUnlinked("approval reference", a.Reference)
		}
	} else if first.revision != a.Revision {
		x.violate(BadApproval, "two approvals have the same reference (Operations §6)")
	}
}
