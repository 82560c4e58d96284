package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

type describedTool struct {
	Name        string          `json:"name"`
	ReadOnly    bool            `json:"read_only"`
	Destructive bool            `json:"destructive"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

// describeTool gives the schema and as much of the description as fits, or from an
// offset the description alone.
func describeTool(ctx context.Context, s *Set, args finderArguments) (output, error) {
	c, err := s.catalogFor(ctx, args.Name)
	if err != nil {
		return output{}, err
	}
	e, err := c.Find(args.Name)
	if err != nil {
		return output{}, err
	}
	whole := visible(e.wholeDescription())
	if args.Offset > 0 {
		return output{Value: toJSON(whole), Offset: &args.Offset}, nil
	}
	// A schema that is too long loses depth, which serves better than losing its end.
	limit := s.opts.MaxResultBytes
	described := describedTool{e.Name, e.onlyReads(), e.Hints.Destructive, whole, e.shownSchema().text}
	if room := limit * 3 / 4; len(described.InputSchema) > room {
		described.InputSchema = showSchema(e.schema(), room).text
	}
	out := output{Value: toJSON(described), Note: e.note}

	// Escapes can make text six times as long, so only a sixteenth of the limit is sure to fit.
	for size := limit; size > limit/16; size = size * 7 / 8 {
		end := min(size, len(whole))
		for end < len(whole) && !utf8.RuneStart(whole[end]) {
			end--
		}
		described.Description = whole[:end]
		out.Shown = toJSON(described)
		if text := readable(out.Shown); fits(text, limit) {
			break
		}
	}
	if shown := len(described.Description); shown < len(whole) {
		out.Note = strings.TrimSpace(fmt.Sprintf("%s The description is cut. To read on, call again with offset %d.", e.note, shown))
	}
	return out, nil
}

func fits(text string, limit int) bool {
	_, used := fit(text, limit)
	return used == len(text)
}

func (e *Entry) wholeDescription() string {
	if e.uncut != nil {
		return e.uncut()
	}
	return e.Description
}
