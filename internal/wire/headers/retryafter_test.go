package headers

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfterIsReadAsSecondsOrADateWithinADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock starts at midnight on 1 January 2000
		const unreadable = -1
		for _, c := range []struct {
			value, date string
			want        time.Duration
		}{
			{" 120 ", "", 2 * time.Minute},
			{"0", "", 0},
			{"2592000", "", 30 * 24 * time.Hour},
			{"99999999999999999999999", "", longest},
			{"Sat, 01 Jan 2000 00:01:00 GMT", "", time.Minute},
			{"Saturday, 01-Jan-00 00:01:00 GMT", "", time.Minute},
			{"Sat Jan  1 00:01:00 2000", "", time.Minute},
			{"Sat, 01 Jan 2000 05:00:30 GMT", "Sat, 01 Jan 2000 05:00:00 GMT", 30 * time.Second},
			{"Fri, 31 Dec 1999 00:00:00 GMT", "", 0},
			{"Fri, 31 Dec 9999 00:00:00 GMT", "", longest},
			{"", "", unreadable},
			{"-5", "", unreadable},
			{"soon", "", unreadable},
		} {
			got, ok := RetryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.date}})
			if ok != (c.want != unreadable) || got != max(c.want, 0) {
				t.Errorf("%q: got %v, %t; want %v", c.value, got, ok, c.want)
			}
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("18446744073709551616", "")
	f.Add("Fri, 31 Dec 9999 00:00:00 GMT", "Mon, 01 Jan 0001 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, value, date string) {
		if got, _ := RetryAfter(http.Header{"Retry-After": {value}, "Date": {date}}); got < 0 || got > longest {
			t.Errorf("got %v", got)
		}
	})
}
