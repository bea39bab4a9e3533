package inventory

import (
	"context"
	"maps"
	"sync"
	"time"
)

// Shared lets the pools of a resource group use one list. It is safe for concurrent
// use, and its zero value is ready.
type Shared[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	// turn is held during a fetch, so that concurrent callers share its result.
	turn  chan struct{}
	value V
	at    time.Time
	used  time.Time
}

// keepUnused is how long a list that nobody asks for stays in memory.
const keepUnused = time.Hour

// Get returns a value that was fetched at or after notBefore, and when it was. The
// value is shared and must not be modified.
func (s *Shared[K, V]) Get(ctx context.Context, key K, notBefore, now time.Time, fetch func() (V, error)) (value V, at time.Time, err error) {
	e := s.entry(key, now)
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return value, at, ctx.Err()
	}
	// A value from the future means that the clock was set back.
	if e.at.IsZero() || e.at.Before(notBefore) || e.at.Sub(now) > Lag {
		if value, err = fetch(); err != nil {
			return value, at, err
		}
		// Times are distinct, so that a caller can ask for a value newer than its last.
		if next := e.at.Add(time.Nanosecond); next.After(now) && next.Sub(now) <= Lag {
			now = next
		}
		e.value, e.at = value, now
	}
	return e.value, e.at, nil
}

// Drop forgets a value that a write has outdated.
func (s *Shared[K, V]) Drop(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, key)
}

func (s *Shared[K, V]) entry(key K, now time.Time) *entry[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	if e == nil {
		maps.DeleteFunc(s.entries, func(_ K, e *entry[V]) bool { return now.Sub(e.used) > keepUnused })
		if s.entries == nil {
			s.entries = map[K]*entry[V]{}
		}
		e = &entry[V]{turn: make(chan struct{}, 1)}
		s.entries[key] = e
	}
	e.used = now
	return e
}
