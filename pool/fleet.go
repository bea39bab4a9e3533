package pool

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/supply"
)

// Fleet hands out the Managers of many clusters. Keep one for the life of the process, and
// give the backends one azure.Budget. It is safe for concurrent use, starts no goroutine,
// and keeps no backend and no Nodes.
type Fleet struct {
	mu sync.Mutex
	// opts.Clock and the telemetry are settled by the first Manager, whose backend may bring the clock.
	opts              Options
	telemetry, silent *telemetry
	markets           map[string]*supply.Market
	clusters          map[clusterKey]*fleetCluster
	swept             time.Time
}

type clusterKey struct{ subscription, name string }

type fleetCluster struct {
	memory *memory
	market *supply.Market
	used   time.Time
}

// NewFleet returns a Fleet whose Managers all have these options. The default Clock is that of the first backend.
func NewFleet(opts *Options) (*Fleet, error) {
	f := &Fleet{opts: *cmp.Or(opts, &Options{})}
	if err := f.opts.validate(); err != nil {
		return nil, err
	}
	f.opts.Tags = maps.Clone(f.opts.Tags)
	return f, nil
}

// Manager returns a Manager that uses only this backend and these Nodes, which may be new
// on every call. It sends no request. cluster is any name that is unique in the subscription.
//
// The Managers of a cluster share their lists and their memory of pools, and run passes on
// the same pool one at a time. The clusters of a subscription share only what is known of
// quota and sizes. A cluster is forgotten after a day without a call or a pass.
func (f *Fleet) Manager(cluster string, c cloud.Cloud, nodes Nodes) (*Manager, error) {
	if cluster == "" {
		return nil, &cloud.FieldError{Field: "cluster", Cause: "is required"}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m, err := newManager(c, nodes, &f.opts)
	if err != nil {
		return nil, err
	}
	if f.telemetry == nil {
		if f.telemetry, f.silent, err = newTelemetries(m.opts); err != nil {
			return nil, err
		}
		f.opts.Clock, f.markets, f.clusters = m.opts.Clock, map[string]*supply.Market{}, map[clusterKey]*fleetCluster{}
	}
	key := clusterKey{strings.ToLower(c.Subscription()), cluster}
	m.telemetry, m.silent = f.telemetry, f.silent
	m.rejoin = func() *Manager {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.join(key, *m)
	}
	return f.join(key, *m), nil
}

// join gives a Manager what is kept of its cluster. It needs the lock.
func (f *Fleet) join(key clusterKey, m Manager) *Manager {
	now := f.opts.Clock.Now()
	f.sweep(now)
	c := f.clusters[key]
	if c == nil {
		if f.markets[key.subscription] == nil {
			f.markets[key.subscription] = supply.New(nil, f.opts.Clock.Now)
		}
		c = &fleetCluster{memory: newMemory(), market: f.markets[key.subscription].Sibling()}
		f.clusters[key] = c
	}
	c.used = now
	m.memory, m.market = c.memory, c.market.Through(m.backend.Catalog)
	return &m
}

const fleetSweepInterval = time.Hour

// sweep drops idle clusters, and the subscriptions that have none left.
func (f *Fleet) sweep(now time.Time) {
	if now.Sub(f.swept).Abs() < fleetSweepInterval {
		return
	}
	f.swept = now
	inUse := map[string]bool{}
	for key, c := range f.clusters {
		if now.Sub(c.used) > forgetAfter && !c.memory.busy() {
			delete(f.clusters, key)
		} else {
			inUse[key.subscription] = true
		}
	}
	maps.DeleteFunc(f.markets, func(subscription string, _ *supply.Market) bool { return !inUse[subscription] })
}

// busy reports whether a pass is running.
func (m *memory) busy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lock := range m.pools {
		if len(lock.turn) > 0 {
			return true
		}
	}
	return false
}
