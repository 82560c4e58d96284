package bounded

import (
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReadAllStopsJustPastTheLimit(t *testing.T) {
	for _, limit := range []int64{1024, math.MaxInt64} {
		if data, err := ReadAll(strings.NewReader(strings.Repeat("x", 1024)), limit, "the file"); err != nil || len(data) != 1024 {
			t.Errorf("limit %d: read %d bytes, %v", limit, len(data), err)
		}
	}
	_, err := ReadAll(iotest.OneByteReader(strings.NewReader(strings.Repeat("x", 1025))), 1024, "the file")
	if !errors.Is(err, ErrTooLarge) || err.Error() != "the file is over the size limit of 1 KiB" {
		t.Errorf("past the limit: %v", err)
	}
}

func TestBodyRefusesADeclaredLengthUnread(t *testing.T) {
	resp := &http.Response{ContentLength: 2 << 20, Body: io.NopCloser(iotest.ErrReader(errors.New("was read")))}
	if _, err := Body(resp, 1<<20, "the response"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
