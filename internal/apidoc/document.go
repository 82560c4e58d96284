// Package apidoc reads the text of an OpenAPI description, follows its local
// references, and works out the URLs of its operations. The check that decides
// which URLs get a token and the client that calls operations both stand on
// it, so they cannot disagree.
package apidoc

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

const (
	maxDepth = 200
	maxHops  = 32 // references in a row
	// mostValues keeps the memory for any one description under 1 GiB.
	mostValues = 2_500_000
)

var errTooDense = fmt.Errorf("the number of its values is %w for a description of its length and format", bounded.ErrTooLarge)

// maxValues is how many values a text may hold. Real descriptions spend well
// over 12 bytes on each, so no text costs more memory than an honest one of
// its length.
func maxValues(length int) int { return min(200_000+length/12, mostValues) }

// A Document is a description as a tree. It is safe for concurrent use.
type Document struct {
	Root     *Node
	location *url.URL
}

// Parse reads an OpenAPI 3 description, in JSON or YAML, that was fetched from location.
// The Document may share data, which must not change.
func Parse(data []byte, location *url.URL) (*Document, error) {
	data, err := strictjson.Clean(data)
	if err != nil {
		return nil, err
	}
	var root Node
	switch firstCharacter(data) {
	case "":
		err = errors.New("it is empty")
	case "<":
		err = errors.New("it is HTML or XML, not JSON or YAML")
	case "{", "[":
		root, err = readJSON(data)
	default:
		root, err = readYAML(data)
	}
	if err != nil {
		return nil, err
	}
	switch version := root.Get("openapi").Text(); {
	case version == "3" || strings.HasPrefix(version, "3."):
		return &Document{Root: &root, location: location}, nil
	case version != "":
		return nil, fmt.Errorf("it is OpenAPI %s, and §7 asks for 3.0 or 3.1", plaintext.Quote(version))
	case root.Get("swagger") != nil:
		return nil, errors.New("it is Swagger 2, and §7 asks for OpenAPI 3.0 or 3.1")
	}
	return nil, errors.New(`it has no "openapi" field, so it is not an OpenAPI description`)
}

// ParseJSON reads any JSON text whose references point within it, such as a JSON Schema.
func ParseJSON(data []byte) (*Document, error) {
	root, err := readJSON(bytes.Clone(data))
	if err != nil {
		return nil, err
	}
	return &Document{Root: &root}, nil
}

func firstCharacter(text []byte) string {
	text = bytes.TrimLeft(text, " \t\r\n")
	return string(text[:min(1, len(text))])
}

// Is30 reports whether the description is OpenAPI 3.0, whose schemas are not
// yet JSON Schema 2020-12.
func (d *Document) Is30() bool {
	version := d.Root.Get("openapi").Text()
	return version == "3" || version == "3.0" || strings.HasPrefix(version, "3.0.")
}

// Follow returns what n refers to, or n itself if it has no $ref.
func (d *Document) Follow(n *Node) (*Node, error) {
	for hops := 0; n.Get("$ref").Is(String); hops++ {
		ref := n.Get("$ref").Text()
		if hops == maxHops {
			return nil, fmt.Errorf("$ref %s leads round in a circle", plaintext.Quote(ref))
		}
		var err error
		if n, err = d.Lookup(ref); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// Lookup returns the value that a $ref points to. It never leaves the document.
func (d *Document) Lookup(ref string) (*Node, error) {
	if len(ref) > maxURL {
		return nil, bounded.Exceeded("$ref "+plaintext.Quote(ref), maxURL)
	}
	file, pointer, _ := strings.Cut(ref, "#")
	if file != "" && !d.isSelf(file) {
		return nil, fmt.Errorf("$ref %s points outside the description, and is not followed", plaintext.Quote(ref))
	}
	if n := d.Root.At(pointer); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("$ref %s points to nothing", plaintext.Quote(ref))
}

func (d *Document) isSelf(file string) bool {
	if d.location == nil {
		return false
	}
	u, err := d.location.Parse(file)
	return err == nil && u.String() == d.location.String()
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// At returns the value at a JSON Pointer in its URL form (RFC 6901 §6), or nil.
func (n *Node) At(pointer string) *Node {
	if pointer == "" {
		return n
	}
	pointer, ok := strings.CutPrefix(unescape(pointer), "/")
	if !ok {
		return nil
	}
	for token := range strings.SplitSeq(pointer, "/") {
		if !n.Is(Array) {
			if strings.Contains(token, "~") {
				token = pointerEscapes.Replace(token)
			}
			n = n.Get(token)
			continue
		}
		i, err := strconv.Atoi(token)
		if err != nil || i < 0 || i >= len(n.children) {
			return nil
		}
		n = &n.children[i]
	}
	return n
}

// unescape undoes percent-encoding, and takes text that is not valid as such literally.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}
