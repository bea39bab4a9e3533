package azure

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/azpool/azpool/cloud"
)

func TestSpansAndMetrics(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
	r := newRigWith(t, Options{
		TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans)),
		MeterProvider:  metric.NewMeterProvider(metric.WithReader(reader)),
	}, answer{status: 201, header: headers("x-ms-ratelimit-remaining-subscription-writes", "199")}, armError(429, "SubscriptionRequestsThrottled", "MARKER"))
	for range 3 {
		_, _ = r.CreateVM(t.Context(), cloud.NewVM{ID: vmID, Location: "westeurope", NIC: nicID, Template: cloud.Template{Size: "S", CustomData: "MARKER"}})
	}

	var ended []string
	for _, span := range tracetest.SpanStubsFromReadOnlySpans(spans.Ended()) {
		ended = append(ended, fmt.Sprint(span.Name, ": ", span.Status.Code))
		if all := toJSON(span); strings.Contains(all, "MARKER") || strings.Contains(all, token) || !strings.Contains(all, string(vmID)) {
			t.Errorf("the span is %s", all)
		}
	}
	equal(t, "spans", ended, []string{"azure create VM: Unset", "azure create VM: Error"})

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	got := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		sum, _ := m.Data.(metricdata.Sum[int64])
		gauge, _ := m.Data.(metricdata.Gauge[int64])
		for _, point := range append(sum.DataPoints, gauge.DataPoints...) {
			got[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
		}
	}
	equal(t, "metrics", got, map[string]int64{
		"azpool.azure.requests operation=create VM,status=201": 1,
		"azpool.azure.requests operation=create VM,status=429": 1,
		"azpool.azure.throttled bucket=writes,by=azure":        1,
		"azpool.azure.throttled bucket=writes,by=client":       1,
		"azpool.azure.budget.remaining bucket=writes":          199,
	})
}
