package apidoc

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// aliasGrowth is how many times larger than [maxValues] aliases may make a document.
const aliasGrowth = 4

// The YAML parser takes several times the memory of the JSON one.
const (
	maxYAMLBytes  = 16 << 20
	maxYAMLValues = 400_000
)

var (
	errAliases = fmt.Errorf("the expansion of its YAML aliases is %w", bounded.ErrTooLarge)
	errTooDeep = fmt.Errorf("its nesting is %w of %d levels", bounded.ErrTooLarge, maxDepth)

	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	zeroPadded = regexp.MustCompile(`^[-+]?0\d+$|_`)
)

func readYAML(data []byte) (Node, error) {
	if len(data) > maxYAMLBytes {
		return Node{}, fmt.Errorf("%w; JSON may be longer", bounded.Exceeded("its YAML", maxYAMLBytes))
	}
	text := string(data)
	// The YAML parser builds its whole tree before we see any of it.
	if countIndicators(text) > min(maxValues(len(text)), maxYAMLValues) {
		return Node{}, errTooDense
	}

	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return Node{}, errors.New("it is empty")
	} else if err != nil {
		return Node{}, yamlError(err)
	}
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return Node{}, yamlError(err)
	}
	if len(second.Content) > 0 && second.Content[0].ShortTag() != "!!null" {
		return Node{}, fmt.Errorf("a second YAML document starts at line %d", second.Line)
	}
	r := yamlReader{anchors: map[*yaml.Node]*anchored{}, valuesLeft: min(aliasGrowth*maxValues(len(text)), mostValues/2)}
	return r.value(first.Content[0], 0)
}

// countIndicators counts the characters that could start a value.
func countIndicators(text string) int {
	count := 0
	for i := range len(text) - 1 {
		switch text[i] {
		case ',', '[', '{':
			count++
		case '-', ':', '?':
			if next := text[i+1]; next <= ' ' || next >= utf8.RuneSelf {
				count++
			}
		}
	}
	return count
}

func yamlError(err error) error {
	return fmt.Errorf("it is neither JSON nor valid YAML: %s", plaintext.Quote(strings.TrimPrefix(err.Error(), "yaml: ")))
}

// A yamlReader shares an anchored value among its aliases, but charges for
// each as for a copy, so that whoever walks the tree has a bounded job.
type yamlReader struct {
	anchors    map[*yaml.Node]*anchored // nil while the value is still being read
	valuesLeft int
	deepest    int
}

type anchored struct {
	node         Node
	cost, height int
}

func (r *yamlReader) value(y *yaml.Node, depth int) (Node, error) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if y.Anchor == "" {
		return r.fresh(y, depth)
	}
	if a, seen := r.anchors[y]; seen {
		if a == nil {
			return Node{}, fmt.Errorf("the YAML anchor at line %d contains an alias of itself", y.Line)
		}
		return a.node, r.charge(a.cost, depth+a.height)
	}
	r.anchors[y] = nil
	left, deepest := r.valuesLeft, r.deepest
	r.deepest = depth
	n, err := r.fresh(y, depth)
	r.anchors[y] = &anchored{node: n, cost: left - r.valuesLeft, height: r.deepest - depth}
	r.deepest = max(r.deepest, deepest)
	return n, err
}

func (r *yamlReader) charge(values, depth int) error {
	r.deepest = max(r.deepest, depth)
	r.valuesLeft -= values
	if r.valuesLeft < 0 {
		return errAliases
	}
	if depth > maxDepth {
		return errTooDeep
	}
	return nil
}

func (r *yamlReader) fresh(y *yaml.Node, depth int) (Node, error) {
	if err := r.charge(1+len(y.Value)/64, depth); err != nil {
		return Node{}, err
	}
	switch y.Kind {
	case yaml.MappingNode:
		return r.mapping(y, depth)
	case yaml.SequenceNode:
		items := make([]Node, len(y.Content))
		for i, item := range y.Content {
			var err error
			if items[i], err = r.value(item, depth+1); err != nil {
				return Node{}, err
			}
		}
		return Node{kind: Array, children: items}, nil
	}
	return scalar(y), nil
}

func (r *yamlReader) mapping(y *yaml.Node, depth int) (Node, error) {
	members := make([]Node, 0, len(y.Content)/2)
	seen := make(map[string]bool, len(y.Content)/2)
	var merged []Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return Node{}, fmt.Errorf("the key at line %d is not text; quote it", key.Line)
		}
		if seen[key.Value] {
			return Node{}, fmt.Errorf("duplicate key at line %d", y.Content[i].Line)
		}
		seen[key.Value] = true
		if err := r.charge(len(key.Value)/64, depth); err != nil {
			return Node{}, err
		}
		member, err := r.value(y.Content[i+1], depth+1)
		switch {
		case err != nil:
			return Node{}, err
		case key.Tag != "!!merge":
			member.key = key.Value
			members = append(members, member)
		case member.kind == Array:
			merged = member.children
		default:
			merged = []Node{member}
		}
	}
	for _, source := range merged {
		if source.kind != Object {
			return Node{}, fmt.Errorf("the mapping at line %d merges something that is not a mapping", y.Line)
		}
		if err := r.charge(source.Len(), depth); err != nil {
			return Node{}, err
		}
		for _, member := range source.children {
			if !seen[member.key] {
				seen[member.key] = true
				members = append(members, member)
			}
		}
	}
	return object(members), nil
}

// scalar types a value as OpenAPI asks: dates, "yes" and "012" stay text.
func scalar(y *yaml.Node) Node {
	tag := y.ShortTag()
	if tag == "!!str" && y.Style == 0 && jsonNumber.MatchString(y.Value) {
		tag = "!!float" // too large for the parser's float64
	}
	switch tag {
	case "!!null":
		return Node{kind: Null}
	case "!!bool":
		return Node{kind: Bool, text: strconv.FormatBool(strings.EqualFold(y.Value, "true"))}
	case "!!int", "!!float":
		if jsonNumber.MatchString(y.Value) {
			return Node{kind: Number, text: y.Value}
		}
		var f float64
		if !zeroPadded.MatchString(y.Value) && y.Decode(&f) == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			return Node{kind: Number, text: strconv.FormatFloat(f, 'f', -1, 64)}
		}
	}
	return Node{kind: String, text: y.Value}
}
