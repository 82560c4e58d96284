package otelpoppy_test

import (
	"context"
	"errors"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/otelpoppy"
)

func TestOnEvent_CountsWhatWasTaken(t *testing.T) {
	reader, failure := sdkmetric.NewManualReader(), errors.New("not now")
	onEvent, err := otelpoppy.OnEvent(func(context.Context, *poppy.Event) error { return failure },
		&otelpoppy.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	if err != nil {
		t.Fatal(err)
	}
	e := &poppy.Event{Kind: poppy.EventSignInLost, Reason: poppy.ReasonRevoked, User: "alice", Company: "shop.example"}
	if err := onEvent(t.Context(), e); !errors.Is(err, failure) {
		t.Fatalf("got %v, want the handler's error", err)
	}
	failure = nil
	var metrics metricdata.ResourceMetrics
	if err := errors.Join(onEvent(t.Context(), e), reader.Collect(t.Context(), &metrics)); err != nil {
		t.Fatal(err)
	}
	points := metrics.ScopeMetrics[0].Metrics[0].Data.(metricdata.Sum[int64]).DataPoints
	if reason, _ := points[0].Attributes.Value("poppy.reason"); len(points) != 1 || points[0].Value != 1 || points[0].Attributes.Len() != 2 || reason.AsString() != "revoked" {
		t.Errorf("got %+v", points)
	}
}
