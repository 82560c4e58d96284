package drafts

import (
	"bytes"
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An object is a JSON object whose members stay as they were written, so that
// translating it loses no digit and no unknown member. Anything else is nil.
type object map[string]json.RawMessage

// parse also reads text that is not UTF-8, so that a proposal in it is known for
// one and refused, and does not pass for success.
func parse(data []byte) (o object) {
	if clean, err := strictjson.Clean(data); err == nil {
		data = clean
	}
	if json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}

// ambiguous reports whether data has a name twice, or is not UTF-8, which parse would hide.
func ambiguous(data []byte) bool {
	clean, err := strictjson.Clean(data)
	return err != nil || strictjson.Check(clean) != nil
}

func (o object) object(name string) object { return parse(o[name]) }

func (o object) text(name string) (text string) {
	_ = json.Unmarshal(o[name], &text) // Any other type counts as absent.
	return text
}

func (o object) set(name string, value any) { o[name] = encode(value) }

// encode takes only what has been decoded from JSON, or is made of strings.
func encode(value any) json.RawMessage {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(data.Bytes())
}
