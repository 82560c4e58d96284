package serve

import (
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"golang.org/x/time/rate"
)

const (
	maxBodyBytes = 1 << 20
	// burstSeconds is how many seconds' worth of requests can come at once.
	burstSeconds = 10
	// maxAtOnce bounds one caller's open requests, streams included.
	maxAtOnce = 32
)

// A limiter bounds the requests of each caller of one kind. It remembers the 10,000
// latest, and each kind has its own, so that no flood of addresses makes it forget a User.
type limiter struct {
	perSecond int

	mu      sync.Mutex
	buckets cache.Shared[string, *rate.Limiter]
	open    map[string]int
}

func newLimiter(perSecond int) *limiter {
	return &limiter{perSecond: perSecond, open: map[string]int{}}
}

func (l *limiter) serve(caller string, next http.Handler, w http.ResponseWriter, r *http.Request) {
	if !l.enter(caller) {
		tryLater(w, http.StatusTooManyRequests, "too many requests")
		return
	}
	defer l.leave(caller)
	next.ServeHTTP(w, r)
}

func (l *limiter) enter(caller string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, known := l.buckets.Fresh(caller)
	if !known {
		bucket = rate.NewLimiter(rate.Limit(l.perSecond), burstSeconds*l.perSecond)
	}
	// Left alone for that long, a bucket is as full as a new one.
	l.buckets.Put(caller, cache.Entry[*rate.Limiter]{Value: bucket, Expires: time.Now().Add(burstSeconds * time.Second)})
	if l.open[caller] >= maxAtOnce || !bucket.Allow() {
		return false
	}
	l.open[caller]++
	return true
}

func (l *limiter) leave(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[caller]--
	if l.open[caller] == 0 {
		delete(l.open, caller)
	}
}

// addressOf takes an IPv6 network for one caller, who commonly has all of it.
func addressOf(r *http.Request) string {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	address := remote.Addr()
	if err != nil {
		address, _ = netip.ParseAddr(r.RemoteAddr) // Those that have none count as one.
	}
	if address.Unmap().Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.Unmap().String()
}

func refuseSize(w http.ResponseWriter) {
	http.Error(w, "the request is over 1 MiB", http.StatusRequestEntityTooLarge)
}

func tryLater(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, reason, status)
}
