package schema

import (
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxSignatureEnum = 100 // bytes
	omitted          = "…"
)

// Signature writes what [ForModel] made in at most limit bytes, such as
// {sku: string, size?: 'S'|'M', tags?: [string]}. An ellipsis stands for what is left out:
// the innermost optional members first, and the required ones last.
// ownNames has the names of the arguments that were renamed, for those that ASCII cannot spell.
func Signature(text []byte, ownNames map[string]string, limit int) string {
	doc, err := apidoc.ParseJSON(text)
	if err != nil {
		return omitted
	}
	set := NewSet(doc)
	for _, depths := range [][2]int{{5, 5}, {5, 3}, {5, 2}, {5, 1}, {5, 0}, {2, 0}, {1, 0}} {
		w := signer{set, depths[0], depths[1], ownNames}
		if signature := w.object(doc.Root); len(signature) <= limit {
			return signature
		}
	}
	return "{" + omitted + "}"
}

// A signer writes required and optional members, each to so many levels of objects.
type signer struct {
	*Set
	required, optional int
	ownNames           map[string]string
}

func (w signer) value(n *apidoc.Node) string {
	family := w.family(n, "allOf")
	if listed := listedValues(family); listed != "" {
		return listed
	}
	var forms []string
	for _, name := range typeNames(typed(family)) {
		switch format := family.Get("format").Text(); {
		case name == "object":
			name = w.object(n)
		case name == "array":
			name = "[" + w.value(family.Get("items")) + "]"
		case name == "string" && slices.Contains([]string{"date", "date-time", "time", "email", "uri", "uuid"}, format):
			name = format + " string"
		}
		forms = append(forms, name)
	}
	if forms == nil && family.Get("properties") != nil {
		return w.object(n)
	}
	if forms == nil {
		for choice := range family.Get("anyOf").Items() {
			forms = append(forms, w.value(choice))
		}
	}
	if forms == nil {
		return "any"
	}
	return strings.Join(slices.Compact(forms), "|")
}

func typed(family Family) *apidoc.Node {
	if i := slices.IndexFunc(family, func(n *apidoc.Node) bool { return typeNames(n) != nil }); i >= 0 {
		return family[i]
	}
	return nil
}

// listedValues returns a constant or a short enum, or "". Single quotes need no escape in JSON.
func listedValues(family Family) string {
	values := slices.Collect(family.Get("enum").Items())
	if constant := family.Get("const"); constant != nil {
		values = []*apidoc.Node{constant}
	}
	var listed string
	for _, value := range values {
		text, _ := plaintext.Marshal(value.Value()) // It came from JSON.
		if value.Is(apidoc.String) && !strings.Contains(value.Text(), "'") {
			text = []byte("'" + value.Text() + "'")
		}
		if len(listed)+len(text) > maxSignatureEnum {
			return listed + omitted
		}
		listed += string(text) + "|"
	}
	return strings.TrimSuffix(listed, "|")
}

func (w signer) object(n *apidoc.Node) string {
	family := w.family(n, "allOf")
	required := map[string]bool{}
	for _, list := range family.inner("required") {
		for name := range list.Items() {
			required[name.Text()] = true
		}
	}
	within := signer{w.Set, w.required - 1, w.optional - 1, nil}
	var members []string
	seen := map[string]bool{}
	partial := family.Get("anyOf") != nil
	for _, properties := range family.inner("properties") {
		for name, property := range properties.Members() {
			declaredElsewhere := property.Len() == 0 && slices.ContainsFunc(family.inner("properties", name), func(n *apidoc.Node) bool { return n.Len() > 0 })
			if seen[name] || declaredElsewhere || property.Get("readOnly").True() {
				continue
			}
			seen[name] = true
			label := name
			if own := w.ownNames[name]; isForeign(own) {
				label = own
			}
			switch {
			case required[name] && w.required > 0:
				members = append(members, label+": "+within.value(property))
			case !required[name] && w.optional > 0:
				members = append(members, label+"?: "+within.value(property))
			default:
				partial = true
			}
		}
	}
	if partial {
		members = append(members, omitted)
	}
	if members == nil && n.Get("properties") == nil && !isFalse(n.Get("additionalProperties")) {
		return "object"
	}
	return "{" + strings.Join(members, ", ") + "}"
}
