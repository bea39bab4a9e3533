package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// probeEvery is how long an answer from the API server, or the lack of one, stands.
const probeEvery = 5 * time.Second

// reachable asks the API server for one Node's metadata, because an informer that
// has lost its connection goes on serving what it last saw.
func (n *Nodes) reachable(ctx context.Context) error {
	return n.probe.do(ctx, probeEvery, n.timeout, func(ctx context.Context) error {
		if err := n.live.List(ctx, nodeMetadata(), client.Limit(1)); err != nil {
			return fmt.Errorf("reach the API server: %w", err)
		}
		return nil
	})
}

// findUncached puts into the overlay each Node whose machine the cache does not
// know. Nodes cannot be selected by provider ID, but one never changes once it is
// set, so a list of metadata shows which few Nodes must be read whole.
func (n *Nodes) findUncached(ctx context.Context) error {
	return n.census.do(ctx, 0, n.timeout, func(ctx context.Context) error {
		all := nodeMetadata()
		if err := n.live.List(ctx, all); err != nil {
			return fmt.Errorf("list Nodes: %w", err)
		}
		for i := range all.Items {
			listed := &all.Items[i]
			cached, err := cachedNode(ctx, n.cache, listed.Name)
			if err != nil {
				return err
			}
			if cached != nil && cached.UID == listed.UID &&
				(providerResource(cached) != "" || cached.ResourceVersion == listed.ResourceVersion) {
				continue
			}
			if _, err := n.read(ctx, listed.Name); err != nil {
				return err
			}
		}
		return nil
	})
}

func nodeMetadata() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
}

// read returns a Node from the API server, or nil if there is none. The overlay
// learns either.
func (n *Nodes) read(ctx context.Context, name string) (*corev1.Node, error) {
	known, err := n.known(ctx, name)
	if err != nil {
		return nil, err
	}
	var node corev1.Node
	switch err := n.live.Get(ctx, client.ObjectKey{Name: name}, &node); {
	case apierrors.IsNotFound(err):
		if known.node != nil {
			n.overlay.put(newerNode{node: known.node, gone: true})
		}
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read Node %s: %w", name, err)
	}
	n.overlay.put(newerNode{node: &node, cached: known.holds(&node)})
	return &node, nil
}

// known returns the latest that this process knows of a Node, at no request.
func (n *Nodes) known(ctx context.Context, name string) (newerNode, error) {
	if err := synced(n.nodeInformer); err != nil {
		return newerNode{}, err
	}
	return n.overlay.latest(ctx, n.cache, name)
}

// sharedRead lets concurrent callers share one read of the API server.
type sharedRead struct {
	once sync.Once
	turn chan struct{}

	// asOf is the time for which err is the answer.
	asOf time.Time
	err  error
}

// do runs read, unless a run that began at most maxAge before this call has
// answered. A failure stands from when it ends, so that callers who queued
// behind a timeout do not each wait for another.
func (s *sharedRead) do(ctx context.Context, maxAge, timeout time.Duration, read func(context.Context) error) error {
	called := time.Now()
	s.once.Do(func() { s.turn = make(chan struct{}, 1) })
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.asOf.After(called.Add(-maxAge)) {
		return s.err
	}

	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	err := read(bounded)
	switch {
	case err == nil:
		s.asOf, s.err = began, nil
	case ctx.Err() == nil:
		s.asOf, s.err = time.Now(), err
	}
	return err
}
