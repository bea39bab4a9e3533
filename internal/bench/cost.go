package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"time"
)

// cost is what one call takes of the process, garbage collection included.
type cost struct {
	cpu       time.Duration
	allocated uint64
}

func (c cost) String() string {
	return fmt.Sprintf("%s, %s", milliseconds(c.cpu), megabytes(c.allocated))
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1e3) }
func megabytes(n uint64) string           { return fmt.Sprintf("%.2f MB", float64(n)/1e6) }

// costOf warms do up, and returns its mean cost in the cheapest of three rounds, or in one if
// it is slow. Nothing else may run in the process meanwhile.
func costOf(do func() error) (best cost, err error) {
	const rounds, perRound = 3, 60 * time.Millisecond
	if err := do(); err != nil {
		return best, err
	}
	for round := range rounds {
		start, allocated, calls := cpuTime(), memory().TotalAlloc, uint64(0)
		for ; calls == 0 || cpuTime()-start < perRound; calls++ {
			if err := do(); err != nil {
				return best, err
			}
		}
		if c := (cost{(cpuTime() - start) / time.Duration(calls), (memory().TotalAlloc - allocated) / calls}); round == 0 || c.cpu < best.cpu {
			best = c
		}
		if best.cpu > 5*perRound {
			break
		}
	}
	return best, nil
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func liveHeap() uint64 {
	// The second collection frees what the first moved out of each sync.Pool.
	runtime.GC()
	runtime.GC()
	return memory().HeapAlloc
}

// replay is a wire that answers a repeated GET with the same bytes, which keeps armsim's own
// work out of a cost. It is for a world that does not change.
type replay struct {
	transport
	bodies map[string][]byte
}

func (r replay) Do(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return nil, fmt.Errorf("%s %s: a world at rest takes no write", req.Method, req.URL.Path)
	}
	body, seen := r.bodies[req.URL.RequestURI()]
	if !seen {
		resp, err := r.transport.Do(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			return resp, err
		}
		body, err = io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return nil, err
		}
		r.bodies[req.URL.RequestURI()] = body
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body))}, nil
}
