package azure

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/azpool/azpool/cloud"
)

const scope = "github.com/azpool/azpool/cloud/azure"

// telemetry reports to the caller's providers. It is given no body, query or message.
type telemetry struct {
	tracer              trace.Tracer
	requests, throttled metric.Int64Counter
	remaining           metric.Int64Gauge
}

func newTelemetry(traces trace.TracerProvider, metrics metric.MeterProvider) (*telemetry, error) {
	if traces == nil {
		traces = tracenoop.NewTracerProvider()
	}
	if metrics == nil {
		metrics = metricnoop.NewMeterProvider()
	}
	m := metrics.Meter(scope)
	requests, err1 := m.Int64Counter("azpool.azure.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests sent to Azure. The status is 0 if there was no reply."))
	throttled, err2 := m.Int64Counter("azpool.azure.throttled", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that Azure refused with a 429 or that the client held back."))
	remaining, err3 := m.Int64Gauge("azpool.azure.budget.remaining", metric.WithUnit("{request}"),
		metric.WithDescription("What Azure last said is left in a subscription-wide bucket."))
	return &telemetry{traces.Tracer(scope), requests, throttled, remaining}, errors.Join(err1, err2, err3)
}

// start opens the span of one request. The function that it returns must be called.
func (t *telemetry) start(ctx context.Context, r request) (context.Context, func(reply, *cloud.Error)) {
	ctx, span := t.tracer.Start(ctx, "azure "+r.op, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("http.request.method", r.method), attribute.String("url.path", r.path)))
	return ctx, func(got reply, failure *cloud.Error) {
		t.requests.Add(ctx, 1, metric.WithAttributes(attribute.String("operation", r.op), attribute.Int("status", got.status)))
		if got.status != 0 && span.IsRecording() {
			span.SetAttributes(attribute.Int("http.response.status_code", got.status), attribute.String("azure.service.request.id", got.requestID()))
		}
		if failure != nil {
			span.SetAttributes(attribute.String("error.type", string(failure.Kind)))
			span.SetStatus(codes.Error, failure.Code)
		}
		span.End()
	}
}

func (t *telemetry) throttle(ctx context.Context, bucket, by string) {
	t.throttled.Add(ctx, 1, metric.WithAttributes(attribute.String("bucket", bucket), attribute.String("by", by)))
}

func (t *telemetry) budget(ctx context.Context, left map[string]int) {
	for bucket, count := range left {
		t.remaining.Record(ctx, int64(count), metric.WithAttributes(attribute.String("bucket", bucket)))
	}
}
