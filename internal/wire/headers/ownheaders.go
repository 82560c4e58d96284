package headers

import (
	"net/http"
	"slices"
	"strings"
)

var ownNames = [...]string{
	"Authorization", "DPoP", "Poppy-Session", "Poppy-Version", "Poppy-Extensions",
	"Signature", "Signature-Input", "Signature-Agent",
	// Tracing adds these beneath the application. One trace at two Companies would link a User's visits (§5.1).
	"Traceparent", "Tracestate", "Baggage", "B3", "X-B3-TraceId", "X-B3-SpanId", "X-B3-ParentSpanId",
	"Uber-Trace-Id", "Ot-Tracer-TraceId", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context", "X-Datadog-Trace-Id", "X-Datadog-Tags", "Sentry-Trace",
}

// IsOwn reports whether name, in any letter case, is one of them.
func IsOwn(name string) bool {
	return slices.ContainsFunc(ownNames[:], func(own string) bool {
		return len(own) == len(name) && strings.EqualFold(own, name)
	})
}

// WithoutOwn returns a new Header with the rest of h, under canonical names. The
// values are shared with h, and appending to one leaves h as it is.
func WithoutOwn(h http.Header) http.Header {
	rest := make(http.Header, len(h))
	for name, values := range h {
		if IsOwn(name) {
			continue
		}
		name = http.CanonicalHeaderKey(name)
		if earlier, ok := rest[name]; ok {
			values = slices.Concat(earlier, values)
		}
		rest[name] = slices.Clip(values)
	}
	return rest
}
