package textfile

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func FuzzDecodeGivesTheTextHoweverItWasSaved(f *testing.F) {
	f.Add("{\"q\":\"茶😀\"}\r\n")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.HasPrefix(text, "\ufeff") {
			return
		}
		var little, big []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			little, big = binary.LittleEndian.AppendUint16(little, unit), binary.BigEndian.AppendUint16(big, unit)
		}
		for _, saved := range [][]byte{[]byte(text), []byte("\ufeff" + text), little, big} {
			if got := string(Decode(saved)); got != text {
				t.Errorf("%q is read as %q, want %q", saved, got, text)
			}
		}
	})
}
