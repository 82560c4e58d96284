package operations

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// A Decline is a Company's refusal of a valid approval (§6). The action was not
// performed. Reason and Alternative can be relayed to the User, never obeyed.
type Decline struct {
	OperationID string       `json:"operation_id"`
	Revision    string       `json:"revision"`
	Reason      string       `json:"reason,omitempty"`
	Alternative *Alternative `json:"alternative,omitempty"`
}

// ParseDecline reads a decline from any channel. An alternative that cannot be
// read is left out: the decline still stands.
func ParseDecline(data json.RawMessage) (*Decline, error) {
	var wire struct {
		OperationID string          `json:"operation_id"`
		Revision    string          `json:"revision"`
		Reason      string          `json:"reason"`
		Alternative json.RawMessage `json:"alternative"`
	}
	if err := strictjson.Unmarshal(data, &wire); err != nil {
		return nil, fmt.Errorf("reading a decline: %w", err)
	}
	decline := &Decline{OperationID: wire.OperationID, Revision: wire.Revision, Reason: wire.Reason}
	if strictjson.Unmarshal(wire.Alternative, &decline.Alternative) != nil {
		decline.Alternative = nil
	}
	return decline, nil
}

// An Alternative is another way that a Company suggests for what it will not
// do (core §9.2).
type Alternative struct {
	Instructions string      `json:"instructions,omitempty"`
	References   []Reference `json:"references,omitempty"`
}

// UnmarshalJSON leaves out a reference that it cannot read, since one of a later
// type may give its members another form (core §9.2).
func (a *Alternative) UnmarshalJSON(data []byte) error {
	var wire struct {
		Instructions string            `json:"instructions"`
		References   []json.RawMessage `json:"references"`
	}
	if err := strictjson.Unmarshal(data, &wire); err != nil {
		return err
	}
	*a = Alternative{Instructions: wire.Instructions}
	for _, raw := range wire.References {
		var reference Reference
		if strictjson.Unmarshal(raw, &reference) == nil {
			a.References = append(a.References, reference)
		}
	}
	return nil
}

// A Reference points to an API operation, an MCP tool or a web page.
type Reference struct {
	// Type is "openapi", "mcp" or "web".
	Type string `json:"type"`
	URL  string `json:"url"`
	// OperationID is an OpenAPI operationId, for type "openapi".
	OperationID string `json:"operation_id,omitempty"`
	// Tool is a tool's name, for type "mcp".
	Tool string `json:"tool,omitempty"`
}

// Usable returns a copy of a without the references that an agent has to
// ignore: unknown types, pages that are not HTTPS, and APIs that company does
// not list. It returns nil if nothing is left.
func (a *Alternative) Usable(company *discovery.Company) *Alternative {
	if a == nil {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(a.References), func(r Reference) bool { return !r.usable(company) })
	if len(kept) == 0 && a.Instructions == "" {
		return nil
	}
	return &Alternative{Instructions: a.Instructions, References: kept}
}

func (r Reference) usable(company *discovery.Company) bool {
	switch r.Type {
	case "web":
		_, err := guard.ParseHTTPS(r.URL)
		return err == nil
	case "openapi", "mcp":
		return slices.ContainsFunc(company.APIs, func(api discovery.API) bool {
			return api.Type == r.Type && api.URL == r.URL
		})
	}
	return false
}
