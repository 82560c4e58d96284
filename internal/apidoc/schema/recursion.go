package schema

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// A schema that contains itself is checked only as far as the cut, since with a $ref a
// Company could make the check take exponential time. Mending goes on past the cut, a
// bounded number of times. For that, a cut's "$comment" names the schema that it stands for.
const (
	cutNote         = "as:"
	enclosingNote   = "is:"
	maxCutsFollowed = 1000
)

// noteCut marks out as standing for n, which is being written.
func (c *converter) noteCut(out object, n *apidoc.Node) object {
	if c.recurs == nil {
		return out
	}
	i := slices.Index(c.open, n)
	c.recurs[i] = true
	return withNote(out, cutNote, i)
}

// noteEnclosing marks the schema that has just been written, if a cut stands for it.
func (c *converter) noteEnclosing(out object) object {
	i := len(c.open) - 1
	if !c.recurs[i] {
		return out
	}
	delete(c.recurs, i)
	return withNote(out, enclosingNote, i)
}

func withNote(out object, note string, i int) object {
	notes, _ := out.get("$comment").(string)
	out.set("$comment", notes+" "+note+strconv.Itoa(i))
	return out
}

// followCut returns the schema to mend by, which is s unless that is a cut, and the
// mender to do it with.
func (m mender) followCut(s *jsonschema.Schema) (mender, *jsonschema.Schema) {
	for note := range strings.FieldsSeq(s.Comment) {
		id, isCut := strings.CutPrefix(note, cutNote)
		if whole := m.enclosing[enclosingNote+id]; isCut && whole != nil && !m.pastCut && *m.cutsLeft > 0 {
			*m.cutsLeft--
			m.pastCut = true
			return m.followCut(whole)
		}
		enclosing := map[string]*jsonschema.Schema{}
		maps.Copy(enclosing, m.enclosing)
		enclosing[note] = s
		m.enclosing = enclosing
	}
	return m, s
}
