package azure

import (
	"net/http"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// serverClock is a pipeline policy that follows ARM's clock by the Date of its replies.
type serverClock struct {
	now func() time.Time

	mu       sync.Mutex
	date, at time.Time
}

func (s *serverClock) Do(req *policy.Request) (*http.Response, error) {
	resp, err := req.Next()
	if resp != nil {
		if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.date, s.at = date, s.now()
		}
	}
	return resp, err
}

// ServerTime implements [cloud.ServerClock].
func (c *Cloud) ServerTime() time.Time {
	s := c.serverClock
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.date.IsZero() {
		return time.Time{}
	}
	return s.date.Add(s.now().Sub(s.at))
}
