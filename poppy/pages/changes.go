package pages

import (
	"strconv"
	"strings"
)

// maxChanges is as many as a person can take in. The terms themselves follow.
const maxChanges = 12

// A Change is a value that differs from the revision before. Was or Now is empty if it has been added or dropped.
type Change struct{ Label, Was, Now string }

// changesBetween returns nil if there are too many to list.
func changesBetween(earlier, later []Field) (changes []Change) {
	was, now := leaves(earlier, ""), leaves(later, "")
	values := map[string]string{}
	for _, f := range was {
		values[f.Label] = f.Value
	}
	for _, f := range now {
		if before, known := values[f.Label]; !known || before != f.Value {
			changes = append(changes, Change{f.Label, before, f.Value})
		}
		delete(values, f.Label)
	}
	for _, f := range was {
		if _, dropped := values[f.Label]; dropped {
			changes = append(changes, Change{Label: f.Label, Was: f.Value})
		}
	}
	if len(changes) > maxChanges {
		return nil
	}
	return changes
}

// leaves returns the values of fields, each with a label of its own that says where it is.
func leaves(fields []Field, within string) (all []Field) {
	seen := map[string]int{}
	for _, f := range fields {
		seen[f.Label]++
		name := f.Label
		if name == "" || seen[name] > 1 {
			name = strings.TrimSpace(name + " " + strconv.Itoa(seen[name]))
		}
		if f.Value != "" {
			all = append(all, Field{Label: within + name, Value: f.Value})
		}
		all = append(all, leaves(f.Fields, within+name+" › ")...)
	}
	return all
}
