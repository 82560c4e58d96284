package schema

import (
	"bytes"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// An object is a JSON object that keeps its order, since a model reads a
// schema's properties best as their author arranged them.
type object []member

type member struct {
	name  string
	value any // an object, a []object, or what encoding/json can write
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

func (o object) get(name string) any {
	if i := o.index(name); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o *object) set(name string, value any) {
	if i := o.index(name); i >= 0 {
		(*o)[i].value = value
	} else {
		*o = append(*o, member{name, value})
	}
}

// also adds a schema that must hold as well.
func (o *object) also(other object) {
	all, _ := o.get("allOf").([]object)
	o.set("allOf", append(all, other))
}

func (o object) json() []byte {
	var w writer
	w.value(o)
	return w.Bytes()
}

type writer struct{ bytes.Buffer }

func (w *writer) value(value any) {
	switch value := value.(type) {
	case object:
		w.WriteByte('{')
		for i, m := range value {
			w.comma(i)
			w.value(m.name)
			w.WriteByte(':')
			w.value(m.value)
		}
		w.WriteByte('}')
	case []object:
		w.WriteByte('[')
		for i, item := range value {
			w.comma(i)
			w.value(item)
		}
		w.WriteByte(']')
	default:
		text, _ := plaintext.Marshal(value) // it came from JSON
		w.Write(text)
	}
}

func (w *writer) comma(i int) {
	if i > 0 {
		w.WriteByte(',')
	}
}
