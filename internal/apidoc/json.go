package apidoc

import (
	"encoding/json"
	"slices"
	"strings"
)

// readJSON builds the tree of text, which strictjson.Check has passed.
func readJSON(text string) (Node, error) {
	r := jsonReader{rest: text, valuesLeft: maxValues(len(text))}
	return r.value()
}

type jsonReader struct {
	rest       string
	open       []Node // the children so far of every open array and object
	valuesLeft int
}

// peek skips white space and separators, and returns the next byte.
func (r *jsonReader) peek() byte {
	for i := 0; ; i++ {
		if c := r.rest[i]; c > ' ' && c != ',' && c != ':' {
			r.rest = r.rest[i:]
			return c
		}
	}
}

func (r *jsonReader) value() (Node, error) {
	if r.valuesLeft--; r.valuesLeft < 0 {
		return Node{}, errTooDense
	}
	switch r.peek() {
	case '{':
		members, err := r.children('}')
		return object(members), err
	case '[':
		items, err := r.children(']')
		return Node{kind: Array, children: items}, err
	case '"':
		text, err := r.string()
		return Node{kind: String, text: text}, err
	}
	end := strings.IndexAny(r.rest, ",]} \t\r\n")
	if end < 0 { // The literal is the whole text.
		end = len(r.rest)
	}
	literal := r.rest[:end]
	r.rest = r.rest[end:]
	switch literal {
	case "null":
		return Node{kind: Null}, nil
	case "true", "false":
		return Node{kind: Bool, text: literal}, nil
	}
	return Node{kind: Number, text: literal}, nil
}

func (r *jsonReader) children(closer byte) ([]Node, error) {
	r.rest = r.rest[1:]
	first := len(r.open)
	for r.peek() != closer {
		var key string
		if closer == '}' {
			var err error
			if key, err = r.string(); err != nil {
				return nil, err
			}
		}
		child, err := r.value()
		if err != nil {
			return nil, err
		}
		child.key = key
		r.open = append(r.open, child)
	}
	r.rest = r.rest[1:]
	children := slices.Clone(r.open[first:])
	r.open = r.open[:first]
	return children, nil
}

func (r *jsonReader) string() (string, error) {
	end, escaped := 1, false
	for ; r.rest[end] != '"'; end++ {
		if r.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := r.rest[:end+1]
	r.rest = r.rest[end+1:]
	if !escaped {
		return quoted[1:end], nil
	}
	var text string
	err := json.Unmarshal([]byte(quoted), &text)
	return text, err
}
