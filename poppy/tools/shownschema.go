package tools

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// A shownSchema is an entry's schema as a model gets it.
type shownSchema struct {
	text json.RawMessage
	// ownNames are the Company's names for the arguments that were respelled.
	ownNames map[string]string
	// clean is what each of the schema's strings went through.
	clean func(string) string
}

func (e *Entry) shownSchema() shownSchema {
	e.once.Do(func() {
		e.shown = showSchema(e.schema(), schema.MaxBytes)
		e.weigh(e.shown)
	})
	return e.shown
}

func showSchema(text json.RawMessage, limit int) shownSchema {
	var top struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(text, &top) // It is our own writing.
	clean := cleanerFor(text)
	cleaned := make(map[string]string, len(top.Properties))
	for name := range top.Properties {
		cleaned[clean(name)] = name
	}

	shown := shownSchema{ownNames: map[string]string{}, clean: clean}
	var err error
	shown.text, err = schema.ForModel(mapStrings(text, true, clean), limit, func(name string) string {
		own := cleaned[name]
		alias := identifier(cmp.Or(respell(own, "_"), "argument"))
		if alias == own && len(own) <= maxName {
			return own
		}
		if _, taken := shown.ownNames[alias]; taken || top.Properties[alias] != nil || len(alias) > maxName {
			alias = withSuffix(alias, own)
		}
		shown.ownNames[alias] = own
		return alias
	})
	if err != nil { // One name is written as another is shown.
		return shownSchema{text: json.RawMessage(`{"type":"object","properties":{}}`), clean: clean}
	}
	return shown
}

// cleanerFor returns [inSchema], except that strings of the schema which would then look
// alike end in a digest. Otherwise a model could pick only one of them.
func cleanerFor(schema json.RawMessage) func(string) string {
	spellings, alike := map[string]string{}, map[string]bool{}
	mapStrings(schema, false, func(own string) string {
		shown := inSchema(own)
		if other, seen := spellings[shown]; seen && other != own {
			alike[shown] = true
		}
		spellings[shown] = own
		return own
	})
	return func(own string) string {
		shown := inSchema(own)
		if shown == own || !alike[shown] {
			return shown
		}
		sum := sha256.Sum256([]byte(own))
		return fmt.Sprintf("%s #%x", shown, sum[:2])
	}
}

// withOwnNames gives respelled arguments their own names back.
func (e *Entry) withOwnNames(args json.RawMessage) (json.RawMessage, error) {
	ownNames := e.shownSchema().ownNames
	if len(ownNames) == 0 {
		return args, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(args, &members); err != nil {
		return nil, err
	}
	for alias, own := range ownNames {
		value, given := members[alias]
		if !given {
			continue
		}
		if members[own] != nil {
			return nil, &ArgumentError{Problems: []openapi.Problem{{Path: "/" + alias, Message: "is also given as " + plaintext.Quote(own)}}}
		}
		members[own] = value
		delete(members, alias)
	}
	return toJSON(members), nil
}
