package otelpoppy

import (
	"cmp"
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/poppygo/poppy-go/poppy"
)

// OnEvent returns a function for [poppy.WorkOptions.OnEvent]. It calls next, which may
// be nil, and counts each event that next takes. So all instances together count an event
// once, unless one dies just then. opts may be nil.
//
// The counter poppy.events has poppy.event.kind and, where the event has them,
// poppy.outcome and poppy.reason. It has nothing of the User.
func OnEvent(next func(context.Context, *poppy.Event) error, opts *Options) (func(context.Context, *poppy.Event) error, error) {
	o := *cmp.Or(opts, &Options{})
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	counter, err := o.MeterProvider.Meter(scope).Int64Counter("poppy.events",
		metric.WithUnit("{event}"), metric.WithDescription("Approvals, doubts, sign-ins and news, by what happened."))
	if err != nil {
		return nil, fmt.Errorf("otelpoppy: %w", err)
	}
	return func(ctx context.Context, e *poppy.Event) error {
		all := []attribute.KeyValue{attribute.String("poppy.event.kind", string(e.Kind))}
		if e.Outcome != "" {
			all = append(all, attribute.String("poppy.outcome", string(e.Outcome)))
		}
		if e.Reason != "" {
			all = append(all, attribute.String("poppy.reason", string(e.Reason)))
		}
		if o.CompanyInMetrics {
			all = append(all, attribute.String("poppy.company", e.Company))
		}
		if next != nil {
			if err := next(ctx, e); err != nil {
				return err
			}
		}
		counter.Add(ctx, 1, metric.WithAttributes(all...))
		return nil
	}, nil
}
