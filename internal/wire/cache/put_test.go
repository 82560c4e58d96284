package cache

import (
	"context"
	"testing"
	"time"
)

func TestPut_OutlastsAnEarlierLoad(t *testing.T) {
	var s Shared[string, int]
	later := time.Now().Add(time.Hour)
	s.Put("first", Entry[int]{Value: 1, Expires: later})
	_, err := s.Get(t.Context(), "second", func(context.Context, *Entry[int]) (Entry[int], error) {
		s.Put("second", Entry[int]{Value: 2, Expires: later})
		return Entry[int]{Value: -1, Expires: later}, nil
	})
	first, _ := s.Fresh("first")
	second, _ := s.Fresh("second")
	if err != nil || first != 1 || second != 2 {
		t.Errorf("got %d and %d, and %v", first, second, err)
	}
}
