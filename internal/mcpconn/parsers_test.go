package mcpconn

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/poppygo/poppy-go/internal/bounded"
	"github.com/poppygo/poppy-go/internal/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

func readEvents(source io.Reader, limit int64) (r *eventReader, all []string, err error) {
	r = &eventReader{limit: limit}
	for r.attach(source); ; {
		data, err := r.next()
		if err != nil {
			return r, all, err
		}
		all = append(all, string(data))
	}
}

func TestEventsAreReadAsBrowsersReadThem(t *testing.T) {
	const stream = "\xef\xbb\xbfdata: a\r\ndata:b\r\n\r\n: note\nevent: other\ndata: skipped\n\nid: 7\nretry: 1500\ndata\n\n" +
		"retry: soon\revent: message\rdata: c\r\rid: 8\ndata: cut short\n"
	r, all, err := readEvents(strings.NewReader(stream), 100)
	if !slices.Equal(all, []string{"a b", "c"}) || r.lastID != "7" || r.retry != 1500*time.Millisecond || !errors.Is(err, io.EOF) {
		t.Errorf("read %q up to %q, with a retry of %v: %v", all, r.lastID, r.retry, err)
	}
}

func TestOnlyAnEventsOwnFieldsCountTowardsItsLimit(t *testing.T) {
	_, all, err := readEvents(strings.NewReader(strings.Repeat(": ping\n", 50)+strings.Repeat("data: 1234\n\n", 50)+"data: 12345\n\n"), 10)
	if len(all) != 50 || !errors.Is(err, bounded.ErrTooLarge) {
		t.Errorf("read %d events: %v", len(all), err)
	}
}

func FuzzEventsDoNotDependOnHowTheyArrive(f *testing.F) {
	f.Add([]byte("id: 1\r\ndata: a\r\ndata: b\r\n\r\ndata: c\r\r"))
	f.Add([]byte("\xef\xbb\xbf: hi\n\nretry: 9\ndata: " + strings.Repeat("x", 70) + "\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, want, _ := readEvents(bytes.NewReader(stream), 64)
		dripped, got, _ := readEvents(iotest.OneByteReader(bytes.NewReader(stream)), 64)
		if !slices.Equal(got, want) || whole.lastID != dripped.lastID || strings.ContainsAny(strings.Join(got, ""), "\r\n") {
			t.Errorf("byte by byte %q, and at once %q", got, want)
		}
	})
}

func FuzzTermsComeOnlyFromAnUnambiguousRefusal(f *testing.F) {
	const terms = `"structuredContent":{"operation":{"operation_id":"o","revision":"r","terms":{},"expires_at":"2099-01-01T00:00:00Z"}}}`
	f.Add([]byte(`{"isError":true,` + terms))
	f.Add([]byte(`{"isError":false,"isError":true,` + terms))
	f.Add([]byte(`{"isError":true,"structuredContent":{"error":"approval_declined"}}`))
	f.Fuzz(func(t *testing.T, result []byte) {
		reply, _ := readReply(result, true)
		if reply.Operation != nil && (reply.Outcome != operations.NotPerformed || strictjson.Check(result) != nil) {
			t.Errorf("terms with the outcome %s", reply.Outcome)
		}
		if undeclared, err := readReply(result, false); err != nil || undeclared.Operation != nil || undeclared.Decline != nil {
			t.Errorf("without Operations: %+v, %v", undeclared, err)
		}
	})
}
