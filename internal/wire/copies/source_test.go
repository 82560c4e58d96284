package copies

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

type oneSet struct{ set *Set }

func (s *oneSet) Load(context.Context, Key) *Set { return s.set }
func (s *oneSet) Save(_ Key, set *Set)           { s.set = set }

func TestSource_FastClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept := &oneSet{&Set{Fetched: time.Now().Add(time.Hour)}}
		source := &Source{Store: kept}
		if source.Load(t.Context(), Key{}) != nil {
			t.Error("a copy from the future was trusted")
		}
		kept.set.Fetched = time.Now().Add(time.Second)
		if age := time.Since(source.Load(t.Context(), Key{}).Fetched); age != 0 {
			t.Errorf("its age is %v", age)
		}

		date := time.Now().Add(-time.Hour)
		source.Save(Key{}, &Fetch{Answers: []Answer{{Header: http.Header{"Date": {date.UTC().Format(http.TimeFormat)}}}}})
		if !kept.set.Fetched.Equal(date) {
			t.Errorf("dated %v, and by the server %v", kept.set.Fetched, date)
		}
	})
}
