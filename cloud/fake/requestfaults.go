package fake

import (
	"net/http"
	"time"

	"github.com/azpool/azpool/internal/world"
)

// Request is one request to the cloud. Its method IsWrite is false for a GET.
//
//	Method, Path string   // Path has no query
//	Page         int      // counts from 1 on lists
//	Policy                // a string that names its token buckets, such as PutVM
//	Resource     cloud.ID // whose own bucket it draws on, if any
type Request = world.Request

// Requests selects the requests that a fault strikes. The zero value selects all.
type Requests struct {
	// Match narrows the selection. It must not call the Cloud.
	Match func(Request) bool
	// Skip is how many matching requests pass first, counted from the injection.
	Skip int
	// Times limits how many are struck. Zero means no limit.
	Times int
}

// Nth selects only the nth request after the injection, counting from 1.
func Nth(n int) Requests { return Requests{Skip: n - 1, Times: 1} }

// Reads selects every GET.
func Reads() Requests { return Requests{Match: func(r Request) bool { return !r.IsWrite() }} }

// Writes selects every request but a GET.
func Writes() Requests { return Requests{Match: Request.IsWrite} }

func (r Requests) fault(name string, probability float64, strike world.Strike) Fault {
	return r.intercepted(name, world.Interception{Probability: probability, Strike: strike})
}

func (r Requests) intercepted(name string, by world.Interception) Fault {
	by.Name, by.Match, by.Skip, by.Times = name, r.Match, r.Skip, r.Times
	return Fault{name, func(w *world.World, _ string) { w.Intercept(by) }}
}

// Throttle answers each request with 429, with probability p.
func Throttle(p float64) Fault {
	return Requests{}.fault("throttle", p, world.Strike{Status: http.StatusTooManyRequests})
}

// ServerError answers each request with a 5xx, unserved, with probability p.
func ServerError(p float64) Fault {
	return Requests{}.fault("error", p, world.Strike{AnyServerError: true})
}

// LostReply serves each request but leaves it unanswered, with probability p.
func LostReply(p float64) Fault { return Requests{}.fault("lost-reply", p, world.Strike{Lose: true}) }

// StaleList makes each list of resources, with probability p, a snapshot from 1
// to 30 s earlier.
func StaleList(p float64) Fault { return Requests{}.fault("stale-list", p, world.Strike{Stale: true}) }

// FailRequests refuses requests with an HTTP status and an ARM code.
func FailRequests(which Requests, status int, code string) Fault {
	return which.fault("error", 1, world.Strike{Status: status, Code: code})
}

// ThrottleRequests answers requests with 429 and that Retry-After.
func ThrottleRequests(which Requests, retryAfter time.Duration) Fault {
	return which.fault("throttle", 1, world.Strike{Status: http.StatusTooManyRequests, RetryAfter: retryAfter})
}

// LoseReplies serves requests but leaves them unanswered.
func LoseReplies(which Requests) Fault { return which.fault("lost-reply", 1, world.Strike{Lose: true}) }

// StaleLists makes lists of resources a snapshot from age earlier, a day at most.
func StaleLists(which Requests, age time.Duration) Fault {
	return which.fault("stale-list", 1, world.Strike{Stale: true, Age: age})
}

// MissingReads answers direct reads of resources with 404, and lists of a set's instances
// too, as ARM does while it replicates. It lasts for d, or until the faults are cleared if d
// is zero.
func MissingReads(which Requests, d time.Duration) Fault {
	return which.intercepted("missing-reads", world.Interception{Probability: 1, For: d, Strike: world.Strike{Missing: true}})
}

// PartialReads makes each direct read of a resource omit one of its fields, such as its
// tags, zones, capacity or power state. It lasts as [MissingReads] does.
func PartialReads(which Requests, d time.Duration) Fault {
	return which.intercepted("partial-reads", world.Interception{Probability: 1, For: d, Strike: world.Strike{Partial: true}})
}
