package drafts

import (
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An object is a JSON object whose members stay as they were written, so that
// translating it loses no digit and no unknown member. Anything else is nil.
type object strictjson.Object

// parse also reads text that is not UTF-8, so that a proposal in it is known for
// one and refused, and does not pass for success.
func parse(data []byte) object { return object(strictjson.Members(plaintext.Decode(data))) }

// ambiguous reports whether data has a name twice, or is not UTF-8, which parse would hide.
func ambiguous(data []byte) bool { return strictjson.Check(plaintext.Decode(data)) != nil }

func (o object) object(name string) object { return parse(o[name]) }

func (o object) text(name string) string { return strictjson.Object(o).Text(name) }

func (o object) set(name string, value any) { o[name] = encode(value) }

// encode takes only what has been decoded from JSON, or is made of strings.
func encode(value any) json.RawMessage {
	data, _ := plaintext.Marshal(value)
	return data
}
