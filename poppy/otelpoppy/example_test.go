package otelpoppy_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/otelpoppy"
)

func ExampleOnExchange() {
	spans := tracetest.NewSpanRecorder()
	onExchange, err := otelpoppy.OnExchange(&otelpoppy.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
	})
	if err != nil {
		log.Fatal(err)
	}

	// An Agent with this in Config.OnExchange calls it after each request.
	onExchange(context.Background(), poppy.Exchange{Company: "shop.example", Purpose: "refresh", Method: "POST", Status: 200, Start: time.Now()})

	fmt.Println(spans.Ended()[0].Name())
	// Output: poppy refresh
}
