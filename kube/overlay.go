package kube

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// overlay holds what the API server has told this process about Nodes, until the
// cache has caught up with it.
type overlay struct {
	mu      sync.Mutex
	entries map[string]newerNode
}

type newerNode struct {
	// node is the last known state, also of a Node that is gone.
	node *corev1.Node
	gone bool
	// cached says that the cache has held this Node, so that its absence there
	// means a later deletion and not an earlier state.
	cached bool
}

// put keeps an entry unless a later one is already there.
func (o *overlay) put(entry newerNode) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if held, ok := o.entries[entry.node.Name]; ok {
		same := held.node.UID == entry.node.UID
		deleted, deletes := same && held.gone, same && entry.gone
		if deleted || !deletes && older(entry.node, held.node) {
			return
		}
		entry.cached = entry.cached || same && held.cached
	}
	if o.entries == nil {
		o.entries = map[string]newerNode{}
	}
	o.entries[entry.node.Name] = entry
}

// ahead drops the entries that the cache has reached and returns the rest. A
// reader must call it before it reads the cache, never after.
func (o *overlay) ahead(ctx context.Context, cache client.Reader) (map[string]newerNode, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name := range o.entries {
		if _, err := o.settle(ctx, cache, name); err != nil {
			return nil, err
		}
	}
	return maps.Clone(o.entries), nil
}

// latest returns the later of a Node's entry and its cached state. The node of the
// result is nil if there is neither.
func (o *overlay) latest(ctx context.Context, cache client.Reader, name string) (newerNode, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.settle(ctx, cache, name)
}

// settle is latest for a caller that holds the lock.
func (o *overlay) settle(ctx context.Context, cache client.Reader, name string) (newerNode, error) {
	cached, err := cachedNode(ctx, cache, name)
	if err != nil {
		return newerNode{}, err
	}
	entry, ok := o.entries[name]
	if !ok || entry.reachedBy(cached) {
		delete(o.entries, name)
		return newerNode{node: cached, cached: cached != nil}, nil
	}
	entry.cached = entry.cached || cached != nil && cached.UID == entry.node.UID
	o.entries[name] = entry
	return entry, nil
}

// holds reports whether the cache has held a state of this very Node.
func (e newerNode) holds(node *corev1.Node) bool { return e.cached && e.node.UID == node.UID }

func (e newerNode) reachedBy(cached *corev1.Node) bool {
	switch {
	case cached == nil:
		return e.cached || e.gone
	case e.gone && cached.UID == e.node.UID:
		return false
	}
	return !older(cached, e.node)
}

// older compares two states of Nodes. Versions that cannot be compared are taken
// as equal, which lets the cache win.
func older(a, b *corev1.Node) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0
}
