package strictjson

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
)

// A shape says where in a document encoding/json will fill structs, and under
// which names. It is nil where no struct is filled.
type shape struct {
	fields map[string]*shape // of a struct; nil for anything else
	elem   *shape            // of a map, slice or array
}

func (s *shape) element() *shape {
	if s == nil {
		return nil
	}
	return s.elem
}

// member reports false for a name that a struct has no field for.
func (s *shape) member(name []byte) (*shape, bool) {
	if s == nil || s.fields == nil {
		return s.element(), true
	}
	field, ok := s.fields[string(name)]
	return field, ok
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(v any) *shape {
	// encoding/json fills what an interface already points to.
	if holder, ok := v.(*any); ok && holder != nil && reflect.ValueOf(*holder).Kind() == reflect.Pointer {
		v = *holder
	}
	t := reflect.TypeOf(v)
	if t == nil {
		return nil
	}
	s, ok := shapes.Load(t)
	if !ok {
		s, _ = shapes.LoadOrStore(t, buildShape(t, map[reflect.Type]*shape{}))
	}
	return s.(*shape)
}

func buildShape(t reflect.Type, begun map[reflect.Type]*shape) *shape {
	if s, ok := begun[t]; ok {
		return s
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return buildShape(t.Elem(), begun)
	case reflect.Map, reflect.Slice, reflect.Array:
		s := &shape{}
		begun[t] = s
		s.elem = buildShape(t.Elem(), begun)
		return s
	case reflect.Struct:
		s := &shape{fields: map[string]*shape{}}
		begun[t] = s
		fields := map[string]field{}
		collectFields(t, map[reflect.Type]bool{}, fields)
		for name, f := range fields {
			if !f.ambiguous {
				s.fields[name] = buildShape(f.typ, begun)
			}
		}
		return s
	}
	return nil
}

type field struct {
	typ       reflect.Type
	rank      int // the lowest wins a name
	ambiguous bool
}

// collectFields follows encoding/json's rules for embedding: the shallowest field
// gets a name, then the one with a tag, and on a tie none does.
func collectFields(t reflect.Type, enclosing map[reflect.Type]bool, fields map[string]field) {
	if enclosing[t] {
		return
	}
	enclosing[t] = true
	defer delete(enclosing, t)
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		tagName, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		if tag == "-" || !f.IsExported() && !embedded {
			continue
		}
		if embedded && tagName == "" {
			collectFields(inner, enclosing, fields)
			continue
		}
		name, rank := cmp.Or(tagName, f.Name), 2*len(enclosing)
		if tagName == "" {
			rank++
		}
		if rival, taken := fields[name]; !taken || rank <= rival.rank {
			fields[name] = field{typ: f.Type, rank: rank, ambiguous: taken && rank == rival.rank}
		}
	}
}
