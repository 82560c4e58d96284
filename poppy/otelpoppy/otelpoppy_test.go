package otelpoppy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/otelpoppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestExchangesBecomeSpansAndMetricsButNoTraceHeaderLeaves(t *testing.T) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	synctest.Test(t, func(t *testing.T) {
		recorder, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
		traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		onExchange, err := otelpoppy.OnExchange(&otelpoppy.Options{
			TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		})
		if err != nil {
			t.Fatal(err)
		}
		co := poppytest.Start(t, &poppytest.Options{InMemory: true})
		s := agenttest.Open(t, agenttest.New(t, co, func(c *poppy.Config) { c.OnExchange = onExchange }).User("ms-private"), co, nil)
		agenttest.SignIn(t, s)

		co.Inject(poppytest.Fault{Kind: poppytest.Unavailable}, poppytest.Fault{Kind: poppytest.Delay, Duration: 2 * time.Second})
		ctx, parent := traces.Tracer("test").Start(t.Context(), "task")
		if _, _, err := agenttest.Do(ctx, s, http.MethodGet, co.APIURL("/orders/1001?why=curious"), ""); err != nil {
			t.Fatal(err)
		}

		calls := slices.DeleteFunc(recorder.Ended(), func(span sdktrace.ReadOnlySpan) bool { return span.Name() != "poppy api" })
		if len(calls) != 2 || calls[0].Status().Code != codes.Error || calls[1].Status().Code == codes.Error {
			t.Fatalf("want a failed attempt and a good one, got %d spans", len(calls))
		}
		if took := calls[1].EndTime().Sub(calls[0].StartTime()); took < 2*time.Second || calls[1].Parent().SpanID() != parent.SpanContext().SpanID() {
			t.Errorf("the attempts took %v, below %v", took, calls[1].Parent().SpanID())
		}
		var metrics metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &metrics); err != nil {
			t.Fatal(err)
		}
		var counted int
		var reported strings.Builder
		for _, point := range metrics.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64]).DataPoints {
			counted += int(point.Count)
			for _, a := range point.Attributes.ToSlice() {
				fmt.Fprintln(&reported, a.Value.AsInterface())
			}
		}
		if counted != len(co.Requests()) || counted != len(recorder.Ended()) {
			t.Errorf("%d requests, %d spans, %d measured", len(co.Requests()), len(recorder.Ended()), counted)
		}

		for _, span := range recorder.Ended() {
			for _, a := range span.Attributes() {
				fmt.Fprintln(&reported, a.Value.AsInterface())
			}
		}
		for _, private := range append(co.Secrets(), "ms-private", "curious", "1001") {
			if strings.Contains(reported.String(), private) {
				t.Errorf("%q was reported", private)
			}
		}
		for _, request := range co.Requests() {
			if sent := fmt.Sprint(request.Header); strings.Contains(sent, parent.SpanContext().TraceID().String()) {
				t.Errorf("the trace ID went to %s", request.URL)
			}
		}
	})
}
