package apidoc

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// readJSON builds the tree of a JSON text, which shares data.
func readJSON(data []byte) (Node, error) {
	// Counted first, since Check itself keeps all the names of an object.
	sizes, err := countChildren(data)
	if err != nil {
		return Node{}, err
	}
	if err := strictjson.Check(data); err != nil {
		return Node{}, err
	}
	r := jsonReader{tokens: newTokens(data), text: unsafe.String(unsafe.SliceData(data), len(data)), sizes: sizes}
	return r.value(), nil
}

// newTokens leaves the names and the encoding to [strictjson.Check].
func newTokens(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// countChildren returns the size of each array and object, in the order in which they
// open, so that the tree is built with nothing to spare. It stops at a fault of syntax.
func countChildren(data []byte) (sizes []int32, err error) {
	var open []int // places in sizes
	tokens, valuesLeft := newTokens(data), maxValues(len(data))
	for {
		within, read := tokens.StackIndex(tokens.StackDepth())
		token, err := tokens.ReadToken()
		if err != nil {
			return sizes, nil //nolint:nilerr // Check explains it
		}
		kind := token.Kind()
		switch {
		case kind == '}' || kind == ']':
			open = open[:len(open)-1]
		case within == '{' && read%2 == 0: // a name
			if read >= 2*largeObject {
				valuesLeft -= nameCost
			}
		default:
			valuesLeft--
			if len(open) > 0 {
				sizes[open[len(open)-1]]++
			}
			if kind == '{' || kind == '[' {
				open, sizes = append(open, len(sizes)), append(sizes, 0)
			}
		}
		if valuesLeft < 0 {
			return nil, errTooDense
		}
	}
}

// Past largeObject members, each name counts as nameCost values more, for the tables that hold it.
const (
	largeObject = 200_000
	nameCost    = 2
)

type jsonReader struct {
	tokens *jsontext.Decoder
	text   string  // what tokens reads
	sizes  []int32 // of the arrays and objects that are yet to open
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

func (r *jsonReader) value() Node {
	kind, text := r.next()
	switch kind {
	case '{':
		return object(r.children(true))
	case '[':
		return Node{kind: Array, children: r.children(false)}
	case '"':
		return Node{kind: String, text: text}
	case '0':
		return Node{kind: Number, text: text}
	case 't', 'f':
		return Node{kind: Bool, text: text}
	}
	return Node{kind: Null}
}

func (r *jsonReader) children(named bool) []Node {
	children := make([]Node, r.sizes[0])
	r.sizes = r.sizes[1:]
	for i := range children {
		var key string
		if named {
			_, key = r.next()
		}
		children[i] = r.value()
		children[i].key = key
	}
	r.next()
	return children
}
