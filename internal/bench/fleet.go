package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// These put numbers on "no starved pool" and "budget left for other clients".
const (
	mostOverMedian = 2.0
	leastLeft      = 0.10
)

// gauge is a wire that watches the subscription's token buckets.
type gauge struct {
	transport
	now func() time.Time
	// most and least are the extremes of what each bucket's header has shown.
	most, least map[string]int
	// network mirrors Network's write limit, which no header shows.
	network *rate.Limiter
}

func newGauge(s *site) *gauge {
	const burst, perSecond = 1000, 200.0 / 60
	return &gauge{s.arm, s.sim.Now, map[string]int{}, map[string]int{}, rate.NewLimiter(perSecond, burst)}
}

func (g *gauge) Do(req *http.Request) (*http.Response, error) {
	resp, err := g.transport.Do(req)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"reads", "writes", "deletes"} {
		g.note("ARM "+name, resp.Header.Get("X-Ms-Ratelimit-Remaining-Subscription-"+name))
	}
	for entry := range strings.SplitSeq(resp.Header.Get("X-Ms-Ratelimit-Remaining-Resource"), ",") {
		if name, left, shared := strings.Cut(entry, "SubscriptionMaximum;"); shared {
			g.note(strings.TrimPrefix(name, "Microsoft.Compute/"), left)
		}
	}
	if req.Method != http.MethodGet && strings.Contains(req.URL.Path, "/providers/Microsoft.Network/") {
		g.network.AllowN(g.now(), 1)
		g.note("Network writes", strconv.Itoa(int(g.network.TokensAt(g.now()))))
	}
	return resp, nil
}

func (g *gauge) note(bucket, text string) {
	left, err := strconv.Atoi(text)
	if err != nil {
		return
	}
	if least, seen := g.least[bucket]; !seen || left < least {
		g.least[bucket] = left
	}
	g.most[bucket] = max(g.most[bucket], left)
}

// left is the lowest share of each bucket. A full one shows its size less the request's token.
func (g *gauge) left() map[string]float64 {
	shares := map[string]float64{}
	for bucket, least := range g.least {
		shares[bucket] = ratio(least, g.most[bucket]+1)
	}
	return shares
}

// fleet is the outcome of rolling many pools at once.
type fleet struct {
	requests, throttled      int
	fastest, median, slowest time.Duration
	// lastStart is the longest that a pool waited for its first new VM.
	lastStart time.Duration
	left      map[string]float64
}

func runFleet(ctx context.Context, kind pool.Kind, pools, nodes int) (fleet, error) {
	s, err := newSite(ctx, fake.Options{Seed: 1}, poolSpecs(kind, pools, nodes, 10)...)
	if err != nil {
		return fleet{}, err
	}
	// The 429s of a controller's cold start count too.
	before, g := s.sim.Counts(), newGauge(s)
	if err := s.settle(ctx, g); err != nil {
		return fleet{}, err
	}
	start := s.sim.Now()
	requests, err := s.roll(ctx)
	if err != nil {
		return fleet{}, err
	}
	took, began := map[cloud.PoolRef]time.Duration{}, map[cloud.PoolRef]time.Duration{}
	for _, vm := range s.sim.AllVMs() {
		took[vm.Pool] = max(took[vm.Pool], vm.GoneAt.Sub(start))
		if _, seen := began[vm.Pool]; !seen && !vm.CreatedAt.Before(start) {
			began[vm.Pool] = vm.CreatedAt.Sub(start)
		}
	}
	times := slices.Sorted(maps.Values(took))
	return fleet{
		requests: len(requests), throttled: s.sim.Counts().Throttled - before.Throttled,
		fastest: times[0], median: times[pools/2], slowest: times[pools-1],
		lastStart: slices.Max(slices.Collect(maps.Values(began))), left: g.left(),
	}, nil
}

func measureFleet(ctx context.Context, c config, r *report) error {
	// Flexible makes the same requests as Machines, and a fleet is the dearest run of all.
	if slices.Contains(c.kinds, pool.KindMachines) {
		c.kinds = slices.DeleteFunc(slices.Clone(c.kinds), func(kind pool.Kind) bool { return kind == pool.KindFlexible })
	}
	fleets, err := eachKind(ctx, c.kinds, func(ctx context.Context, kind pool.Kind) (fleet, error) { return runFleet(ctx, kind, 100, 100) })
	if err != nil {
		return err
	}
	t := table{
		title: "100 pools of 100 rolling at once",
		head:  []string{"Kind", "Requests", "429s", "Fastest", "Median", "Slowest", "Last to start", "Least left in each subscription bucket"},
	}
	for i, f := range fleets {
		buckets := slices.Sorted(maps.Keys(f.left))
		slices.SortStableFunc(buckets, func(a, b string) int { return int(1e6 * (f.left[a] - f.left[b])) })
		shares := make([]string, len(buckets))
		for i, name := range buckets {
			shares[i] = fmt.Sprintf("%s %.0f%%", name, 100*f.left[name])
		}
		spread := ratio(f.slowest, f.median)
		r.goal(fmt.Sprintf("100 pools rolling: 429s; slowest over median; emptiest bucket, %s", c.kinds[i]),
			fmt.Sprintf("0; ≤ %.0f; ≥ %.0f%%", mostOverMedian, 100*leastLeft), fmt.Sprintf("%d; %.2f; %s", f.throttled, spread, shares[0]),
			f.throttled == 0 && spread <= mostOverMedian && f.left[buckets[0]] >= leastLeft)
		t.add(c.kinds[i], f.requests, f.throttled, minutes(f.fastest), minutes(f.median), minutes(f.slowest), minutes(f.lastStart), strings.Join(shares, ", "))
	}
	r.tables = append(r.tables, t)
	return nil
}

func minutes(d time.Duration) string { return fmt.Sprintf("%.1f min", d.Minutes()) }
