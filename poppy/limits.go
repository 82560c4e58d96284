package poppy

import (
	"cmp"
	"errors"
	"time"
)

// Limits bound what a Company or a failing store can cost. A zero field has its
// default. Past a limit comes an error that names it.
type Limits struct {
	// DocumentBytes bounds poppy.json, OAuth metadata and token responses. The
	// default is 1 MiB.
	DocumentBytes int64
	// DocumentTimeout bounds fetching each of those. An answer that may hold a new
	// refresh token is read for a minute more. The default is 10 seconds.
	DocumentTimeout time.Duration
	// Redirects bounds the redirects to a discovery document. The default is 10.
	Redirects int
	// DescriptionBytes bounds an OpenAPI description. The default is 64 MiB. Whatever it is,
	// one in YAML may have 16 MiB and 400,000 values, and one in JSON 2.5 million values.
	DescriptionBytes int64
	// DocumentCacheBytes bounds the memory in which discovered Companies are kept. Each
	// counts for 40 KiB at least. The default is 400 MiB, and the least 1 MiB.
	DocumentCacheBytes int64
	// DescriptionCacheBytes bounds the memory in which descriptions are kept, with all that
	// is made of them. One Company's texts may take nearly half, and its routes a fifth. The
	// default is 256 MiB, or four times DescriptionBytes if that is more, and the least 1 MiB.
	DescriptionCacheBytes int64
	// ResponseBytes bounds a response that this module decodes or keeps. One that
	// [Session.Client] passes through is the caller's to bound. The default is 16 MiB.
	ResponseBytes int64
	// EventBytes bounds one event of a stream. The default is 4 MiB.
	EventBytes int64
	// RequestBytes bounds a request's body, which is kept for resending. One that
	// waits for an approval can have 48 MiB at most. The default is 32 MiB.
	RequestBytes int64
	// ResponseHeaderTimeout bounds the time from the start of each attempt, its
	// upload included, until its response begins. The default is 2 minutes.
	ResponseHeaderTimeout time.Duration
	// ResponseTimeout bounds the rest of a response that this module decodes or
	// keeps, once it has begun. An MCP call that reports progress gets up to ten
	// times as long, and a conversation's streams have limits of their own. The
	// default is 2 minutes.
	ResponseTimeout time.Duration

	// Retries is how often a request that is safe to repeat is sent again after
	// a failure. The default is 3, and a negative number means never.
	Retries int
	// RetryAfter is the longest wait that a Company can impose within a call. A
	// longer one is returned in the error. The default is 30 seconds.
	RetryAfter time.Duration
	// SharedWait is the longest that a User is held back by what others were told.
	// Three Users who get a 429 within this time hold everyone at that Company, as its
	// limit may be on the whole agent. The default is 1 minute, and a negative time
	// means never. A User's own Retry-After always holds in full.
	SharedWait time.Duration
	// Connections bounds those to all Companies together. At the limit the one that has
	// been idle longest is closed; if none is idle, a request waits for up to
	// ResponseHeaderTimeout. One host can fill seven eighths of it. The default is 4,096,
	// or a quarter of the process's limit on descriptors if that is less; Agents with the
	// default also close idle ones once all of them together have half of that limit.
	Connections int
	// Pending bounds a User's open approvals at each Company, and apart from them their
	// pending sign-ins there. The default is 100.
	Pending int
	// LedgerRetention is how long an approval stays in the ledger once it has ended and its
	// terms have expired: a week or more. One that ended under a longer setting goes when
	// the ledger is next read that far. The default is until [User.Forget].
	LedgerRetention time.Duration

	// StoreTimeout bounds each call to the store. The default is 5 seconds.
	StoreTimeout time.Duration
	// Lease is how long an instance can be silent before another takes over its
	// refresh or approval. A refresh that was sent gets a grace period of twice
	// as long on top. The default is 5 seconds.
	Lease time.Duration
	// Delegation is the lifetime of a delegated key, from 5 minutes to 24 hours.
	// It cannot be recalled (§10.7). The default is 4 hours.
	Delegation time.Duration
}

func (l Limits) withDefaults() (Limits, error) {
	switch {
	case min(l.DocumentBytes, l.DescriptionBytes, l.ResponseBytes, l.EventBytes, l.RequestBytes) < 0,
		min(l.DocumentTimeout, l.ResponseHeaderTimeout, l.ResponseTimeout, l.RetryAfter, l.StoreTimeout, l.Lease) < 0,
		min(l.Redirects, l.Connections, l.Pending) < 0:
		return l, errors.New("of Config.Limits, only Retries and SharedWait can be negative")
	case l.DocumentCacheBytes != 0 && l.DocumentCacheBytes < 1<<20, l.DescriptionCacheBytes != 0 && l.DescriptionCacheBytes < 1<<20:
		return l, errors.New("Config.Limits.DocumentCacheBytes and DescriptionCacheBytes have to be 1 MiB or more")
	case l.LedgerRetention != 0 && l.LedgerRetention < 7*24*time.Hour:
		return l, errors.New("Config.Limits.LedgerRetention has to be a week or more")
	case l.Lease != 0 && l.Lease < 100*time.Millisecond:
		return l, errors.New("Config.Limits.Lease has to be 100 ms or more")
	case l.Delegation != 0 && (l.Delegation < 5*time.Minute || l.Delegation > 24*time.Hour):
		return l, errors.New("Config.Limits.Delegation has to be from 5 minutes to 24 hours")
	}
	l.DocumentBytes = cmp.Or(l.DocumentBytes, 1<<20)
	l.DocumentTimeout = cmp.Or(l.DocumentTimeout, 10*time.Second)
	l.ResponseBytes = cmp.Or(l.ResponseBytes, 16<<20)
	l.ResponseTimeout = cmp.Or(l.ResponseTimeout, 2*time.Minute)
	l.EventBytes = cmp.Or(l.EventBytes, 4<<20)
	l.RequestBytes = cmp.Or(l.RequestBytes, 32<<20)
	l.Retries = cmp.Or(l.Retries, 3)
	l.RetryAfter = cmp.Or(l.RetryAfter, 30*time.Second)
	l.SharedWait = cmp.Or(l.SharedWait, time.Minute)
	l.Pending = cmp.Or(l.Pending, 100)
	l.Lease = cmp.Or(l.Lease, 5*time.Second)
	l.Redirects = cmp.Or(l.Redirects, 10)
	l.DescriptionBytes = cmp.Or(l.DescriptionBytes, 64<<20)
	l.DocumentCacheBytes = cmp.Or(l.DocumentCacheBytes, 400<<20)
	l.DescriptionCacheBytes = cmp.Or(l.DescriptionCacheBytes, max(256<<20, 4*min(l.DescriptionBytes, 1<<40)))
	l.ResponseHeaderTimeout = cmp.Or(l.ResponseHeaderTimeout, 2*time.Minute)
	l.StoreTimeout = cmp.Or(l.StoreTimeout, 5*time.Second)
	l.Delegation = cmp.Or(l.Delegation, 4*time.Hour)
	return l, nil
}
