// Package otelpoppy reports an Agent's exchanges with Companies as OpenTelemetry
// spans and metrics:
//
//	config.OnExchange, err = otelpoppy.OnExchange(nil)
//
// It sees each exchange only after it is over, so no trace header can reach a
// Company. One trace ID at two Companies would link a User's visits (§5.1).
package otelpoppy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/poppygo/poppy-go/poppy"
)

const scope = "github.com/poppygo/poppy-go/poppy/otelpoppy"

// Options configure [OnExchange] and [OnEvent].
type Options struct {
	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// CompanyInMetrics adds poppy.company to the metric. Leave it off for an
	// agent that meets many Companies, since each makes a series of its own.
	CompanyInMetrics bool
	// PathInSpans adds url.path to spans. Paths often hold IDs, such as an order's.
	PathInSpans bool
}

// OnExchange returns a function for [poppy.Config.OnExchange]. opts may be nil.
//
// Each exchange becomes a client span named "poppy" and its purpose, below the
// span of the call that caused it, and a value of the histogram
// poppy.exchange.duration, in seconds. Both have poppy.purpose,
// http.request.method, http.response.status_code and, for a failure, error.type.
// Spans add poppy.company, poppy.section and server.address. The User's name is
// in neither.
func OnExchange(opts *Options) (func(context.Context, poppy.Exchange), error) {
	o := *cmp.Or(opts, &Options{})
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	duration, err := o.MeterProvider.Meter(scope).Float64Histogram("poppy.exchange.duration",
		metric.WithUnit("s"), metric.WithDescription("Time from sending a request to a Company until its response began."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60))
	if err != nil {
		return nil, fmt.Errorf("otelpoppy: %w", err)
	}
	tracer := o.TracerProvider.Tracer(scope)

	return func(ctx context.Context, e poppy.Exchange) {
		common, company := attributes(e), attribute.String("poppy.company", e.Company)
		_, span := tracer.Start(ctx, "poppy "+e.Purpose, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(e.Start),
			trace.WithAttributes(common...),
			trace.WithAttributes(company, attribute.String("poppy.section", e.Section), attribute.String("server.address", e.Host)))
		if o.PathInSpans {
			span.SetAttributes(attribute.String("url.path", e.Path))
		}
		if failure := errorType(e); failure != "" {
			span.SetStatus(codes.Error, failure)
		}
		span.End(trace.WithTimestamp(e.Start.Add(e.Duration)))

		if o.CompanyInMetrics {
			common = append(common, company)
		}
		duration.Record(ctx, e.Duration.Seconds(), metric.WithAttributes(common...))
	}, nil
}

func attributes(e poppy.Exchange) []attribute.KeyValue {
	all := []attribute.KeyValue{attribute.String("poppy.purpose", e.Purpose), attribute.String("http.request.method", e.Method)}
	if e.Status != 0 {
		all = append(all, attribute.Int("http.response.status_code", e.Status))
	}
	if failure := errorType(e); failure != "" {
		all = append(all, attribute.String("error.type", failure))
	}
	return all
}

// errorType counts no 4xx but 429 as a failure: challenges and terms come as
// 4xx in the ordinary course of the protocol.
func errorType(e poppy.Exchange) string {
	switch {
	case e.Status == 0:
		return "no_response"
	case e.Status >= http.StatusInternalServerError || e.Status == http.StatusTooManyRequests:
		return strconv.Itoa(e.Status)
	}
	return ""
}
