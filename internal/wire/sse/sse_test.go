package sse

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

func readAll(r *Reader) (all []Event, err error) {
	for {
		e, err := r.Next()
		if err != nil {
			return all, err
		}
		all = append(all, e)
	}
}

func encode(events []Event) string {
	var out bytes.Buffer
	for _, e := range events {
		e.Encode(&out)
	}
	return out.String()
}

func TestEventsAreReadAsBrowsersReadThem(t *testing.T) {
	const stream = "\ufeffdata: a\ndata:b\n\n: note\n\nevent: other\nid: \x00\ndata:  x\n\nid: 7\nretry: 1500\ndata\n\n" +
		"retry: soon\nevent: message\ndata: c\n\nid: 8\ndata: cut short\n"
	const want = "data: a\ndata: b\n\nevent: other\ndata:  x\n\nid: 7\nretry: 1500\ndata: \n\ndata: c\n\n"
	for _, end := range []string{"\n", "\r", "\r\n"} {
		r := NewReader(strings.NewReader(strings.ReplaceAll(stream, "\n", end)), 100, "an event")
		all, err := readAll(r)
		if got := encode(all); got != want || !errors.Is(err, io.EOF) {
			t.Fatalf("with %q it read %q: %v", end, got, err)
		}
		if !all[0].IsMessage() || all[1].IsMessage() || all[2].IsMessage() || !all[3].IsMessage() {
			t.Errorf("the wrong ones of %q are messages", want)
		}
		r.Resume(strings.NewReader("\ufeffdata: d\n\n"))
		if e, _ := r.Next(); string(e.Data) != "d" || r.LastID != "7" || r.Retry != 1500*time.Millisecond {
			t.Errorf("it resumed with %q after %q, with a retry of %v", e.Data, r.LastID, r.Retry)
		}
	}
}

func TestOnlyAnEventsDataCountsTowardsItsLimit(t *testing.T) {
	for _, last := range []string{"data: 12345\n\n", strings.Repeat("data\n", 6), ":" + strings.Repeat("x", 20)} {
		stream := strings.Repeat(": ping\n", 50) + strings.Repeat("id: 1234\ndata: 1234\n\n", 50) + last
		if all, err := readAll(NewReader(strings.NewReader(stream), 4, "an event")); len(all) != 50 || !errors.Is(err, bounded.ErrTooLarge) {
			t.Errorf("before %q it read %d events: %v", last, len(all), err)
		}
	}
}

func FuzzEventsSurviveDrippingAndRewriting(f *testing.F) {
	f.Add("id: 1\r\ndata: a\r\ndata: b\r\n\r\ndata: c\r\rid\n\n")
	f.Add("\ufeff: hi\n\nretry: 9\nevent: x\n\ndata: " + strings.Repeat("x", 80) + "\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		want, _ := readAll(NewReader(strings.NewReader(stream), 64, ""))
		if got, _ := readAll(NewReader(iotest.OneByteReader(strings.NewReader(stream)), 64, "")); !reflect.DeepEqual(got, want) {
			t.Errorf("byte by byte %q, and at once %q", got, want)
		}
		if got, _ := readAll(NewReader(strings.NewReader(encode(want)), 128, "")); !reflect.DeepEqual(got, want) {
			t.Errorf("%q was written as %q", want, got)
		}
	})
}
