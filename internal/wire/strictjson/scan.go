package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const maxDepth = 200

// A scanner checks a document in one pass (RFC 8259). Given the shape of a Go
// type, it also hides the members that the type's structs do not name exactly.
type scanner struct {
	data   []byte
	at     int
	masked []byte // a copy of data, once a member has been hidden
}

func (s *scanner) document(into *shape) error {
	if err := checkUTF8(s.data); err != nil {
		return err
	}
	switch c := s.next(); {
	case s.at == len(s.data):
		return s.fail("the document is empty")
	case c == '<':
		return s.fail("the document looks like HTML or XML")
	}
	if err := s.value(into, 0); err != nil {
		return err
	}
	if s.next(); s.at < len(s.data) {
		return s.fail("more text follows the value" + s.slip())
	}
	return nil
}

func (s *scanner) value(into *shape, depth int) error {
	switch c := s.next(); c {
	case '{', '[':
		if depth == maxDepth {
			return s.fail(fmt.Sprintf("nesting is past the limit of %d levels", maxDepth))
		}
		s.at++
		if c == '{' {
			return s.object(into, depth+1)
		}
		return s.array(into, depth+1)
	case '"':
		return s.text()
	case 't':
		return s.literal("true")
	case 'f':
		return s.literal("false")
	case 'n':
		return s.literal("null")
	}
	return s.number()
}

func (s *scanner) array(into *shape, depth int) error {
	if s.next(); s.take(']') {
		return nil
	}
	for {
		if err := s.value(into.element(), depth); err != nil {
			return err
		}
		if s.next(); s.take(']') {
			return nil
		}
		if !s.take(',') {
			return s.expected("a comma or ]")
		}
	}
}

func (s *scanner) object(into *shape, depth int) error {
	if s.next(); s.take('}') {
		return nil
	}
	var seen nameSet
	for {
		if s.next() != '"' {
			return s.expected("a member name in double quotes")
		}
		start := s.at
		if err := s.text(); err != nil {
			return err
		}
		name := unquote(s.data[start:s.at])
		if !seen.add(name) {
			s.at = start
			return s.fail("duplicate member name")
		}
		member, known := into.member(name)
		if !known {
			s.mask(start+1, s.at-1)
		}
		if s.next(); !s.take(':') {
			return s.expected("a colon")
		}
		if err := s.value(member, depth); err != nil {
			return err
		}
		if s.next(); s.take('}') {
			return nil
		}
		if !s.take(',') {
			return s.expected("a comma or }")
		}
	}
}

// mask overwrites a member's name with commas, which no field's name can hold.
// Every offset stays as it was.
func (s *scanner) mask(start, end int) {
	if s.masked == nil {
		s.masked = bytes.Clone(s.data)
	}
	for i := start; i < end; i++ {
		s.masked[i] = ','
	}
}

func (s *scanner) text() error {
	for s.at++; ; {
		data, i := s.data, s.at
		for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
			i++
		}
		s.at = i
		switch {
		case s.take('"'):
			return nil
		case !s.take('\\'):
			return s.expected("a closing quote (a line break or control character must be escaped)")
		case s.take('u'):
			for range 4 {
				if !s.takeAny("0123456789abcdefABCDEF") {
					return s.expected("a hexadecimal digit")
				}
			}
		case !s.takeAny(`"\/bfnrt`):
			return s.expected("an escape sequence")
		}
	}
}

func (s *scanner) number() error {
	signed := s.take('-')
	if !s.take('0') && !s.digits() {
		if signed {
			return s.expected("a digit")
		}
		return s.expected("a value")
	}
	if s.take('.') && !s.digits() {
		return s.expected("a digit")
	}
	if s.take('e') || s.take('E') {
		if s.takeAny("+-"); !s.digits() {
			return s.expected("a digit")
		}
	}
	return nil
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.data) && '0' <= s.data[s.at] && s.data[s.at] <= '9' {
		s.at++
	}
	return s.at > start
}

func (s *scanner) literal(word string) error {
	end := s.at + len(word)
	if end > len(s.data) || string(s.data[s.at:end]) != word {
		return s.expected("a value")
	}
	s.at = end
	return nil
}

// next skips white space and returns the byte after it, or 0 at the end.
func (s *scanner) next() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.at == len(s.data) || s.data[s.at] != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) takeAny(set string) bool {
	if s.at == len(s.data) || strings.IndexByte(set, s.data[s.at]) < 0 {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expected(what string) error {
	if s.at == len(s.data) {
		return s.fail("the document is cut short")
	}
	return s.fail("expected " + what + s.slip())
}

// slip names what is at the scanner's position, if people often leave that in JSON.
func (s *scanner) slip() string {
	rest := string(s.data[s.at:min(s.at+3, len(s.data))])
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(rest, prefix) })
	}
	switch {
	case starts("//", "/*", "#"):
		return " (JSON has no comments)"
	case starts("```"):
		return " (remove the Markdown fence)"
	case starts("'", "“", "”", "‘"):
		return " (JSON takes only straight double quotes)"
	case starts("\u00a0"):
		return " (that is a no-break space)"
	case starts("}", "]") && bytes.HasSuffix(bytes.TrimSpace(s.data[:s.at]), []byte(",")):
		return " (remove the trailing comma)"
	}
	return ""
}

func (s *scanner) fail(why string) error {
	return fmt.Errorf("invalid JSON at %s: %s", position(s.data, s.at), why)
}

// unquote reads a well-formed string exactly as encoding/json will.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var name string
	_ = json.Unmarshal(quoted, &name) // the scanner has checked it
	return []byte(name)
}

// A nameSet holds the member names of one object. Most objects are small enough
// to need no map.
type nameSet struct {
	first [16][]byte
	count int
	rest  map[string]struct{}
}

// add reports whether name is new.
func (n *nameSet) add(name []byte) bool {
	for _, earlier := range n.first[:n.count] {
		if bytes.Equal(earlier, name) {
			return false
		}
	}
	if n.count < len(n.first) {
		n.first[n.count] = name
		n.count++
		return true
	}
	if n.rest == nil {
		n.rest = map[string]struct{}{}
	}
	before := len(n.rest)
	n.rest[string(name)] = struct{}{}
	return len(n.rest) > before
}
