package pool

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/azpool/azpool/cloud"
)

// schedule is a parsed Window.
type schedule struct {
	starts cron.Schedule
	length time.Duration
	zone   *time.Location
}

// parse returns a *cloud.FieldError whose Field is relative to the window.
func (w Window) parse() (schedule, error) {
	zone, err := time.LoadLocation(w.TimeZone)
	if w.TimeZone == "Local" {
		err = errors.New("the controller's own zone is not a named one")
	}
	if err != nil {
		return schedule{}, &cloud.FieldError{Field: "timeZone", Cause: err.Error()}
	}
	length := w.Duration.or(0)
	if length < time.Minute {
		return schedule{}, &cloud.FieldError{Field: "duration", Cause: fmt.Sprintf("%.40q is not a duration of at least 1m, such as 4h", w.Duration)}
	}
	// The parser would take a time zone here too, and panics on a malformed one.
	if strings.Contains(w.Start, "=") || len(w.Start) > maxText {
		return schedule{}, &cloud.FieldError{Field: "start", Cause: "must be five cron fields; the zone goes in timeZone"}
	}
	starts, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(w.Start)
	if err == nil && starts.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		err = errors.New("no date matches it")
	}
	if err != nil {
		return schedule{}, &cloud.FieldError{Field: "start", Cause: err.Error()}
	}
	return schedule{starts, length, zone}, nil
}

// nextOpening returns when the next window opens, or zero if one is open or none is set.
func nextOpening(windows []schedule, now time.Time) (opens time.Time) {
	for _, w := range windows {
		start := w.starts.Next(now.Add(-w.length).In(w.zone))
		switch {
		case start.IsZero():
		case !start.After(now):
			return time.Time{}
		case opens.IsZero() || start.Before(opens):
			opens = start
		}
	}
	return opens
}
