package console

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"
)

func TestTablesAlignByWhatATerminalShows(t *testing.T) {
	var out strings.Builder
	New(nil, &out, nil).Table([]Row{{"茶壶", 1}, {"cafe\u0301", "two\nlines"}, {Red("a\x1b[2Jb"), ""}}, "NAME", "N")
	if want := "NAME   N\n茶壶   1\ncafe\u0301   two lines\na[2Jb\n"; out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestProseIsCutAtTheTerminalsEdge(t *testing.T) {
	var out strings.Builder
	c := New(nil, &out, nil)
	c.out.width = 30
	c.Table([]Row{{"name", Prose(strings.Repeat("茶", 40))}})
	if line := strings.TrimSpace(out.String()); columns(line) > 30 || !strings.HasSuffix(line, "茶…") {
		t.Errorf("got %q", line)
	}
}

func TestALineTypedAheadAnswersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, keyboard := io.Pipe()
		c := New(nil, io.Discard, io.Discard)
		c.lines = bufio.NewReader(keys)
		go func() {
			fmt.Fprint(keyboard, "yes\ny\n")
			time.Sleep(time.Second)
			fmt.Fprint(keyboard, "no\n")
		}()
		c.DiscardTyped(t.Context())
		if answer, err := c.Ask(t.Context(), "Approve?"); answer != No || err != nil {
			t.Errorf("got %v, %v", answer, err)
		}
	})
}

func FuzzEmitWritesOneSafeLineWithTheSameMeaning(f *testing.F) {
	for _, seed := range []string{"plain <&>", "\x1b[2J\u009b\x7f", "\u202e\u2066\u061c\u2028", "\xff\xc2", `\` + "\u0085"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out strings.Builder
		c := New(nil, &out, nil)
		c.JSON = true
		c.Emit(map[string]string{"text": text})
		line := strings.TrimSuffix(out.String(), "\n")
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl) }) {
			t.Errorf("unsafe: %q", line)
		}
		var got struct{ Text string }
		if err := json.Unmarshal([]byte(line), &got); err != nil || got.Text != string([]rune(text)) {
			t.Errorf("%q came back as %q: %v", text, got.Text, err)
		}
	})
}
