package openapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// maxName is the longest name of an operation, a parameter, a tag or a scope.
const maxName = 256

// An entry is an operation, and why it is skipped if it is.
type entry struct {
	operation *Operation
	err       error
}

// An index gives operations their names, and finds them again.
type index struct {
	entries []entry
	byName  map[string]entry
	// shared is for [clientHook.Shared], and grow charges for it.
	shared slot
	grow   func(bytes int64)
}

// newIndex names copies of the operations. None keeps a contested name by
// being first, or a name would change its meaning when the order changes.
func newIndex(entries []entry) *index {
	x := &index{entries: make([]entry, len(entries)), byName: make(map[string]entry, len(entries))}
	ids, claims := map[string]int{}, map[string]int{}
	for _, e := range entries {
		ids[e.operation.ID]++
		claims[plainName(e.operation)]++
	}
	for i, e := range entries {
		op := *e.operation
		op.Name = plainName(&op)
		// An operationId outranks a name that we made up.
		if claims[op.Name] > 1 && (op.ID == "" || ids[op.ID] > 1) {
			suffixed := suffixedName(&op)
			for op.Name = suffixed; claims[op.Name] > 0; op.Name = fmt.Sprint(suffixed, "_", claims[suffixed]) {
				claims[suffixed]++
			}
			claims[op.Name]++
		}
		x.entries[i] = entry{&op, e.err}
		x.byName[op.Name] = x.entries[i]
	}
	return x
}

func plainName(op *Operation) string {
	if op.ID != "" {
		return op.ID
	}
	words := strings.FieldsFunc(strings.ToLower(op.Method)+" "+plaintext.Shorten(op.Path, maxName), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	return cmp.Or(strings.Join(words, "_"), "root")
}

func suffixedName(op *Operation) string {
	sum := sha256.Sum256([]byte(op.API + " " + op.Method + " " + op.Path))
	return fmt.Sprintf("%s_%x", plainName(op), sum[:3])
}

func (x *index) find(name string) (*Operation, error) {
	e, found := x.byName[name]
	for i := 0; !found && i < len(x.entries); i++ {
		// A suffixed name keeps working after its rival has gone.
		if op := x.entries[i].operation; strings.HasPrefix(name, plainName(op)+"_") && name == suffixedName(op) {
			e, found = x.entries[i], true
		}
	}
	switch {
	case found && e.err != nil:
		return nil, fmt.Errorf("%w: %s is skipped: %w", ErrNoOperation, plaintext.Quote(name), e.err)
	case found:
		return e.operation, nil
	}
	var candidates []string
	for _, e := range plaintext.Nearest(name, x.entries, func(e entry) string { return plainName(e.operation) }) {
		candidates = append(candidates, e.operation.Name)
	}
	if candidates != nil {
		return nil, fmt.Errorf("%w: %s; did you mean %s?", ErrNoOperation, plaintext.Quote(name), plaintext.Shorten(strings.Join(candidates, " or "), maxSummary))
	}
	return nil, fmt.Errorf("%w: %s", ErrNoOperation, plaintext.Quote(name))
}
