package main

import (
	"testing"
	"time"
)

func TestOnlyAnUnbrokenSpanOf404sIsBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		minutes []time.Duration
		lasting bool
	}{
		"four minutes":                  {[]time.Duration{0, 2, 4}, false},
		"five minutes":                  {[]time.Duration{0, 2, 4, 5}, true},
		"two reads that are long apart": {[]time.Duration{0, 60}, false},
	} {
		span, lasting := "", false
		for _, m := range c.minutes {
			span, lasting = withDenial(span, time.Unix(0, 0).Add(m*time.Minute))
		}
		equal(t, name, c.lasting, lasting)
	}
}

func FuzzASpanOf404sGoesOnFromAnyAnnotation(f *testing.F) {
	f.Add("1970-01-01T00:00:00Z/1970-01-01T00:01:00Z")
	f.Add("/")
	f.Fuzz(func(t *testing.T, annotation string) {
		now := time.Unix(100, 0)
		span, _ := withDenial(annotation, now)
		again, _ := withDenial(span, now)
		equal(t, "the span after a 404 at the same time", span, again)
	})
}
