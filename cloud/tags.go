package cloud

import (
	"maps"
	"strings"
)

// Tags are a resource's Azure tags. Keys compare without case and values with.
type Tags map[string]string

// The tags that say whose a resource is. Every key that starts with TagPrefix
// is reserved for azpool.
const (
	TagPrefix = "azpool-"
	TagOwner  = TagPrefix + "owner"
	TagPool   = TagPrefix + "pool"
)

// Lookup returns the value of a key in any letter case.
func (t Tags) Lookup(key string) (string, bool) {
	if value, ok := t[key]; ok {
		return value, true
	}
	for k, value := range t {
		if strings.EqualFold(k, key) {
			return value, true
		}
	}
	return "", false
}

// Get returns the value of a key in any letter case, or "".
func (t Tags) Get(key string) string {
	value, _ := t.Lookup(key)
	return value
}

// With returns a copy, never nil, in which the given tags replace any of the
// same key.
func (t Tags) With(more Tags) Tags {
	merged := t.Without(func(key string) bool {
		_, replaced := more.Lookup(key)
		return replaced
	})
	maps.Copy(merged, more)
	return merged
}

// Without returns a copy, never nil, that lacks the keys for which drop is true.
func (t Tags) Without(drop func(key string) bool) Tags {
	kept := make(Tags, len(t))
	for key, value := range t {
		if !drop(key) {
			kept[key] = value
		}
	}
	return kept
}

// PoolRef identifies a pool within a resource group.
type PoolRef struct {
	// Owner tells controllers that share a group apart. A cluster's name is typical.
	Owner string `json:"owner"`
	Pool  string `json:"pool,omitempty"`
}

// Tags returns the tags that mark a resource as this pool's.
func (p PoolRef) Tags() Tags { return Tags{TagOwner: p.Owner, TagPool: p.Pool} }

// Owns reports whether tags name exactly this owner and pool.
func (p PoolRef) Owns(tags Tags) bool {
	return p.Owner != "" && tags.Get(TagOwner) == p.Owner && tags.Get(TagPool) == p.Pool
}

func (p PoolRef) String() string { return p.Owner + "/" + p.Pool }
