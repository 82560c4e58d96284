package apidoc

import (
	"encoding/json"
	"iter"
	"sort"
	"strings"
)

// Kind is the JSON type of a [Node].
type Kind uint8

// The kinds of JSON value.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// indexFrom is the size from which an object's members are found by an index.
const indexFrom = 16

// A Node is a read-only JSON value that keeps the order of members and the
// digits of numbers. A nil Node is an absent value, and its methods work.
type Node struct {
	key      string // the name under which the parent holds it
	text     string
	children []Node
	index    *[]int32 // places in children, sorted by key
	kind     Kind
}

func object(members []Node) Node {
	n := Node{kind: Object, children: members}
	if len(members) >= indexFrom {
		index := make([]int32, len(members))
		for i := range index {
			index[i] = int32(i)
		}
		sort.Slice(index, func(i, j int) bool { return members[index[i]].key < members[index[j]].key })
		n.index = &index
	}
	return n
}

// Is reports whether n is present and of that kind. An empty array is an object too, as
// PHP writes both alike.
func (n *Node) Is(kind Kind) bool {
	return n != nil && (n.kind == kind || kind == Object && n.kind == Array && len(n.children) == 0)
}

// Text returns a string's value, or a number or Boolean as JSON writes it.
// For anything else it is empty.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	return n.text
}

// True reports whether n is true, with or without quotes.
func (n *Node) True() bool { return n.Text() == "true" }

// Len counts an array's items or an object's members.
func (n *Node) Len() int {
	if n == nil {
		return 0
	}
	return len(n.children)
}

// Get returns an object's member, or nil.
func (n *Node) Get(name string) *Node {
	if !n.Is(Object) {
		return nil
	}
	if n.index != nil {
		index := *n.index
		if i, ok := sort.Find(len(index), func(i int) int { return strings.Compare(name, n.children[index[i]].key) }); ok {
			return &n.children[index[i]]
		}
		return nil
	}
	for i := range n.children {
		if n.children[i].key == name {
			return &n.children[i]
		}
	}
	return nil
}

// Members yields an object's members in the order written.
func (n *Node) Members() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for i := 0; n.Is(Object) && i < len(n.children); i++ {
			if !yield(n.children[i].key, &n.children[i]) {
				return
			}
		}
	}
}

// Items yields an array's items.
func (n *Node) Items() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for i := 0; n.Is(Array) && i < len(n.children); i++ {
			if !yield(&n.children[i]) {
				return
			}
		}
	}
}

// Value returns n as encoding/json would decode it with UseNumber.
func (n *Node) Value() any {
	switch {
	case n.Is(Bool):
		return n.True()
	case n.Is(Number):
		return json.Number(n.text)
	case n.Is(String):
		return n.text
	case n.Is(Array):
		items := make([]any, len(n.children))
		for i := range n.children {
			items[i] = n.children[i].Value()
		}
		return items
	case n.Is(Object):
		members := make(map[string]any, len(n.children))
		for name, member := range n.Members() {
			members[name] = member.Value()
		}
		return members
	}
	return nil
}
