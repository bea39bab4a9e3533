// Package catalog caches the VM sizes of each region and checks a template
// against a size's capabilities.
package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
)

const (
	listLifetime = 6 * time.Hour
	// missLifetime is how soon a size that is absent or closed is looked up again.
	missLifetime    = 10 * time.Minute
	failureLifetime = 30 * time.Second
)

// Cache holds one list of sizes per region. It is safe for concurrent use.
type Cache struct {
	source cloud.Catalog
	now    func() time.Time

	mu      sync.Mutex
	regions map[string]*region
}

type region struct {
	// turn is a lock that a waiter can give up on.
	turn    chan struct{}
	sizes   map[string]cloud.Size
	listed  time.Time
	failure error
	retryAt time.Time
}

// New returns an empty cache.
func New(source cloud.Catalog, now func() time.Time) *Cache {
	return &Cache{source: source, now: now, regions: map[string]*region{}}
}

// Size returns a size as the region offers it. A size that the region lacks is a
// [*cloud.FieldError] on template.size. Any other error means that the catalog
// could not tell. An expired list still serves while a new one cannot be had.
func (c *Cache) Size(ctx context.Context, location, name string) (cloud.Size, error) {
	r := c.region(location)
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return cloud.Size{}, unanswered(ctx.Err())
	}

	key, lifetime := strings.ToLower(name), listLifetime
	if size, ok := r.sizes[key]; !ok || size.Restricted {
		lifetime = missLifetime
	}
	var err error
	if age := c.now().Sub(r.listed); r.sizes == nil || age >= lifetime || age < 0 {
		err = c.list(ctx, location, r)
	}
	size, ok := r.sizes[key]
	switch {
	case ok:
		size.Zones, size.UltraSSDZones = slices.Clone(size.Zones), slices.Clone(size.UltraSSDZones)
		return size, nil
	case err != nil:
		return cloud.Size{}, err
	}
	return cloud.Size{}, &cloud.FieldError{Field: "template.size", Cause: fmt.Sprintf("%s does not offer the size %s", location, name)}
}

func (c *Cache) region(location string) *region {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.ToLower(location)
	if c.regions[key] == nil {
		c.regions[key] = &region{turn: make(chan struct{}, 1)}
	}
	return c.regions[key]
}

func (c *Cache) list(ctx context.Context, location string, r *region) error {
	if r.failure != nil && c.now().Before(r.retryAt) {
		return r.failure
	}
	sizes, err := c.source.ListSizes(ctx, location)
	if err == nil && len(sizes) == 0 {
		// This is how Azure answers for a region that it does not know.
		err = unanswered(fmt.Errorf("no sizes are listed for the region %q", location))
	}
	if err != nil {
		if ctx.Err() == nil { // One caller's cancellation is no news for the others.
			r.failure, r.retryAt = err, c.now().Add(max(failureLifetime, cloud.AsError(err).RetryAfter))
		}
		return err
	}
	r.sizes, r.listed, r.failure = make(map[string]cloud.Size, len(sizes)), c.now(), nil
	for _, size := range sizes {
		r.sizes[strings.ToLower(size.Name)] = size
	}
	return nil
}

func unanswered(cause error) error {
	return &cloud.Error{Kind: cloud.UnknownOutcome, Op: "list sizes", Cause: cause}
}
