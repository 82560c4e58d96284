package strictjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Clean returns data as UTF-8 with no byte-order mark. It reads UTF-8, UTF-16 and
// UTF-32; without a mark, the last two must begin with an ASCII character, as all
// JSON does. The result may share memory with data.
func Clean(data []byte) ([]byte, error) {
	var err error
	if width, order := wideEncoding(data); width > 0 {
		if data, err = narrow(data, width, order); err != nil {
			return nil, err
		}
	} else if err = checkUTF8(data); err != nil {
		return nil, err
	}
	// A file that went through two editors can have two marks.
	return bytes.TrimLeft(data, "\uFEFF"), nil
}

// wideEncoding tells UTF-16 and UTF-32 by the first character. The width of
// anything else is 0.
func wideEncoding(data []byte) (width int, order binary.ByteOrder) {
	for _, width := range [...]int{4, 2} {
		if len(data) < width {
			continue
		}
		for _, order := range [...]binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			if first := unit(data, width, order); first == '\uFEFF' || 0 < first && first < utf8.RuneSelf {
				return width, order
			}
		}
	}
	return 0, nil
}

func unit(data []byte, width int, order binary.ByteOrder) rune {
	if width == 2 {
		return rune(order.Uint16(data))
	}
	return rune(order.Uint32(data))
}

func narrow(data []byte, width int, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/width)
	for ; len(data) >= width; data = data[width:] {
		r := unit(data, width, order)
		if width == 2 && utf16.IsSurrogate(r) && len(data) >= 4 {
			if pair := utf16.DecodeRune(r, unit(data[2:], width, order)); pair != utf8.RuneError {
				r, data = pair, data[2:]
			}
		}
		if !utf8.ValidRune(r) {
			break
		}
		text = utf8.AppendRune(text, r)
	}
	if len(data) > 0 {
		return nil, fmt.Errorf("the text begins as UTF-%d but is broken at %s: save it as UTF-8", 8*width, position(text, len(text)))
	}
	return text, nil
}

func checkUTF8(data []byte) error {
	if utf8.Valid(data) {
		return nil
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return errors.New("the data is compressed with gzip, not UTF-8 text")
	}
	offset := 0
	for {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("the text is not UTF-8 at %s: it may be in another encoding, such as Windows-1252; save it as UTF-8", position(data, offset))
		}
		offset += size
	}
}

// position names a place as an editor would.
func position(text []byte, offset int) string {
	before := text[:min(max(offset, 0), len(text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte{'\n'})+1, utf8.RuneCount(line)+1)
}
