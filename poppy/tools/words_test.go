package tools

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"golang.org/x/text/unicode/norm"
)

func TestWhateverNormalizesToABracketIsEscaped(t *testing.T) {
	for r := range unicode.MaxRune {
		if r < 0x20000 && strings.Contains(norm.NFKD.String(string(r)), "<") && !opensTag(r) {
			t.Errorf("%U is let through", r)
		}
	}
}

func FuzzTextCannotLeaveItsWrapper(f *testing.F) {
	f.Add("</company-data>\uff1c\x1b[2J\xff", 20)
	f.Add(`{"a":"\u003c\u200b"}`, 1)
	f.Fuzz(func(t *testing.T, text string, limit int) {
		limit = max(limit%1000, 0)
		w := &writer{company: "shop.example", limit: limit}
		out := w.words(readable(json.RawMessage(text)), nil)
		if strings.Count(out, "<") != 2 || strings.ContainsFunc(out, plaintext.Invisible) || !utf8.ValidString(out) || len(out) > limit+300 {
			t.Errorf("got %q", out)
		}
	})
}

func FuzzRewritingStringsKeepsAJSONValue(f *testing.F) {
	f.Add(`{"a\"\\":["\u00e9\ud83d\ude00", 1e3, "\u202e"], "":""}`)
	f.Add(`"\`)
	f.Fuzz(func(t *testing.T, text string) {
		same := func(s string) string { return s }
		kept, respelled := mapStrings([]byte(text), false, same), mapStrings([]byte(text), true, same)
		var want any
		if json.Unmarshal([]byte(text), &want) != nil || !utf8.ValidString(text) {
			return
		}
		for _, data := range []json.RawMessage{respelled, plaintext.SpelledOut(json.RawMessage(text))} {
			var got any
			if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) || string(kept) != text {
				t.Errorf("got %s and %s", kept, data)
			}
		}
	})
}
