package apidoc

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// readJSON builds the tree of a JSON text.
func readJSON(data []byte) (Node, error) {
	if err := strictjson.Check(data); err != nil {
		return Node{}, err
	}
	// Check has looked at the names and the encoding.
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	r := jsonReader{tokens: tokens, text: string(data), valuesLeft: maxValues(len(data))}
	return r.value()
}

type jsonReader struct {
	tokens     *jsontext.Decoder
	text       string // what tokens reads
	open       []Node // the children so far of every open array and object
	valuesLeft int
}

// next returns a token's kind and its text, which is part of r.text unless it has an escape.
func (r *jsonReader) next() (jsontext.Kind, string) {
	start := r.tokens.InputOffset()
	token, _ := r.tokens.ReadToken() // The text was checked whole.
	written := r.text[start:r.tokens.InputOffset()]
	if token.Kind() != '"' || strings.Contains(written, `\`) {
		return token.Kind(), token.String()
	}
	return '"', written[strings.IndexByte(written, '"')+1 : len(written)-1]
}

func (r *jsonReader) value() (Node, error) {
	r.valuesLeft--
	if r.valuesLeft < 0 {
		return Node{}, errTooDense
	}
	kind, text := r.next()
	switch kind {
	case '{':
		members, err := r.children('}')
		return object(members), err
	case '[':
		items, err := r.children(']')
		return Node{kind: Array, children: items}, err
	case '"':
		return Node{kind: String, text: text}, nil
	case '0':
		return Node{kind: Number, text: text}, nil
	case 't', 'f':
		return Node{kind: Bool, text: text}, nil
	}
	return Node{kind: Null}, nil
}

func (r *jsonReader) children(closer jsontext.Kind) ([]Node, error) {
	first := len(r.open)
	for r.tokens.PeekKind() != closer {
		var key string
		if closer == '}' {
			_, key = r.next()
		}
		child, err := r.value()
		if err != nil {
			return nil, err
		}
		child.key = key
		r.open = append(r.open, child)
	}
	r.next()
	children := slices.Clone(r.open[first:])
	r.open = r.open[:first]
	return children, nil
}
