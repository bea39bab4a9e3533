package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

const (
	burstVMs     = 90
	burstLatency = 300 * time.Millisecond
	mostBurst    = 10 * time.Second
)

// slow is a wire on which each request takes real time.
type slow struct{ transport }

func (s slow) Do(req *http.Request) (*http.Response, error) {
	time.Sleep(burstLatency)
	return s.transport.Do(req)
}

// burst is a scale-up from nothing by a Manager that has just started.
type burst struct {
	took             time.Duration
	passes, requests int
}

// runBurst runs in real time with the default Options, until the pass that starts the last VM ends.
func runBurst(ctx context.Context, kind pool.Kind) (b burst, err error) {
	s, err := newSite(ctx, fake.Options{Start: time.Now().Add(-time.Hour)}, poolSpecs(kind, 1, 0, 1)...)
	if err != nil {
		return b, err
	}
	s.sim.Advance(time.Since(s.sim.Now()))
	if err := s.connect(slow{s.arm}, nil); err != nil {
		return b, err
	}
	t, before, start := s.pools[0], s.sim.Counts(), time.Now()
	t.spec.Replicas = new(int32(burstVMs))
	for b.took < time.Minute {
		if t.last, err = s.manager.Reconcile(ctx, t.spec, t.last.Status); err != nil {
			return b, err
		}
		if b = (burst{time.Since(start), b.passes + 1, s.sim.Counts().Requests - before.Requests}); len(s.sim.VMs()) == burstVMs {
			return b, nil
		}
		time.Sleep(t.last.RequeueAfter)
		s.sim.Advance(time.Since(s.sim.Now()))
	}
	return b, fmt.Errorf("only %d VMs after %v: %v", len(s.sim.VMs()), b.took, t.last.Waits)
}

func measureBurst(ctx context.Context, c config, r *report) error {
	bursts, err := eachKind(ctx, c.kinds, runBurst)
	if err != nil {
		return err
	}
	for i, b := range bursts {
		r.goal(fmt.Sprintf("Starting %d VMs at %v a request, %s", burstVMs, burstLatency, c.kinds[i]), "≤ "+seconds(mostBurst),
			fmt.Sprintf("%.1f s (passes: %d, requests: %d)", b.took.Seconds(), b.passes, b.requests), b.took <= mostBurst)
	}
	return nil
}
