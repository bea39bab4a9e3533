package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// The headers in which serve tells its clients how its time runs.
const (
	timeHeader  = "Azpool-Time"
	scaleHeader = "Azpool-Time-Scale"
)

// maxTimeScale lets a server run for a month before its clock overflows.
const maxTimeScale = 3600

// scaledClock runs at a multiple of real time.
type scaledClock struct {
	// It showed origin at the real time start.
	start, origin time.Time
	scale         float64
}

func newScaledClock(now time.Time, scale float64) *scaledClock {
	return &scaledClock{start: time.Now(), origin: now, scale: scale}
}

func validScale(scale float64) bool { return scale > 0 && scale <= maxTimeScale }

func (c *scaledClock) Now() time.Time {
	return c.origin.Add(time.Duration(float64(time.Since(c.start)) * c.scale))
}

func (c *scaledClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(float64(d) / c.scale)):
	}
	return ctx.Err()
}

func (c *scaledClock) advertise(header http.Header) {
	header.Set(timeHeader, c.Now().UTC().Format(time.RFC3339Nano))
	header.Set(scaleHeader, fmt.Sprint(c.scale))
}

// clockOf returns the clock that an endpoint advertises, or real time if it has
// none. It sends no token, and any reply will do.
func clockOf(ctx context.Context, client *http.Client, endpoint string) (*scaledClock, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, endpoint+"/", nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach --endpoint: %w", err)
	}
	_ = resp.Body.Close()
	now, errTime := time.Parse(time.RFC3339Nano, resp.Header.Get(timeHeader))
	scale, errScale := strconv.ParseFloat(resp.Header.Get(scaleHeader), 64)
	if errTime == nil && errScale == nil && validScale(scale) {
		return newScaledClock(now, scale), nil
	}
	return newScaledClock(time.Now(), 1), nil
}
