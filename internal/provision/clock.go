package provision

import (
	"errors"
	"time"

	"github.com/azpool/azpool/cloud"
)

// stampSlack covers a time that is cut to seconds.
const stampSlack = time.Second

// throttleDelay stands in for a Retry-After that Azure left out.
const throttleDelay = 10 * time.Second

// Wait reports whether err only asks for patience, and for how long.
func Wait(err error) (time.Duration, bool) {
	if !errors.Is(err, cloud.Throttled) && !IsPending(err) {
		return 0, false
	}
	if delay := cloud.AsError(err).RetryAfter; delay > 0 {
		return delay, true
	}
	return throttleDelay, true
}

// Sooner returns the shorter of two delays, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
