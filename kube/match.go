package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
)

// The cache's indexes. Their names keep clear of those that a host registers.
const (
	nodeIndex     = "azpool/node"
	podIndex      = "azpool/pod-node"
	workloadIndex = "azpool/pod-workload"
)

// A key of the Node index is a resource ID in lower case, or has one of these prefixes.
const (
	hardwarePrefix = "uuid:"
	poolPrefix     = "pool:"
)

// anyHardware is one more key of each Node that is known only by its hardware.
const anyHardware = "hardware"

// nodeKeys returns the keys under which a Node is found.
func nodeKeys(node *corev1.Node) []string {
	var keys []string
	switch key := machineKey(node); {
	case strings.HasPrefix(key, hardwarePrefix):
		keys = append(keys, key, anyHardware)
	case key != "":
		keys = append(keys, key)
	}
	if holder := node.Annotations[annotationPool]; holder != "" {
		keys = append(keys, poolPrefix+holder)
	}
	return keys
}

// machineKey says which machine a Node runs on. The hardware UUID stands in for a
// provider ID that names no Azure resource: one that the cloud provider has yet to
// set, or the k3s://NAME of k3s and RKE2.
func machineKey(node *corev1.Node) string {
	if id := providerResource(node); id != "" {
		return id.Key()
	}
	return hardwareKey(node.Status.NodeInfo.SystemUUID)
}

// providerResource is empty for a provider ID that is not Azure's.
func providerResource(node *corev1.Node) cloud.ID {
	id, err := cloud.ParseProviderID(node.Spec.ProviderID)
	if err != nil {
		return ""
	}
	return id
}

// vmKeys returns the machine keys that a VM's Node may have.
func vmKeys(vm cloud.VM) []string {
	if vm.UID == "" {
		return []string{vm.ID.Key()}
	}
	return []string{vm.ID.Key(), hardwareKey(vm.UID)}
}

func hardwareKey(text string) string {
	if text == "" {
		return ""
	}
	return hardwarePrefix + cloud.HardwareKey(text)
}

// nodeView is the cached Nodes, with what this process knows to be newer laid
// over them. Its Nodes are shared and must not be modified.
type nodeView struct {
	cache client.Reader
	newer map[string]newerNode
	byKey map[string][]*corev1.Node
	// hardware says that a cached Node has a hardware key. Mostly none does, which
	// halves the look-ups.
	hardware bool
}

func (n *Nodes) view(ctx context.Context) (nodeView, error) {
	newer, err := n.overlay.ahead(ctx, n.cache)
	if err != nil {
		return nodeView{}, err
	}
	var first corev1.NodeList
	if err := n.cache.List(ctx, &first, client.MatchingFields{nodeIndex: anyHardware}, client.Limit(1), client.UnsafeDisableDeepCopy); err != nil {
		return nodeView{}, fmt.Errorf("read cached Nodes: %w", err)
	}
	view := nodeView{cache: n.cache, newer: newer, byKey: map[string][]*corev1.Node{}, hardware: len(first.Items) > 0}
	for _, entry := range newer {
		if entry.gone {
			continue
		}
		for _, key := range nodeKeys(entry.node) {
			view.byKey[key] = append(view.byKey[key], entry.node)
		}
	}
	return view, nil
}

// find returns the Nodes under the keys, by name.
func (v nodeView) find(ctx context.Context, keys ...string) ([]*corev1.Node, error) {
	var found []*corev1.Node
	for _, key := range keys {
		found = append(found, v.byKey[key]...)
		if !v.hardware && strings.HasPrefix(key, hardwarePrefix) {
			continue
		}
		var cached corev1.NodeList
		if err := v.cache.List(ctx, &cached, client.MatchingFields{nodeIndex: key}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("read cached Nodes: %w", err)
		}
		for i := range cached.Items {
			if _, outdated := v.newer[cached.Items[i].Name]; !outdated {
				found = append(found, &cached.Items[i])
			}
		}
	}
	slices.SortFunc(found, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}

// cachedNode returns nil if the cache has no such Node. The result is shared.
func cachedNode(ctx context.Context, cache client.Reader, name string) (*corev1.Node, error) {
	var node corev1.Node
	switch err := cache.Get(ctx, client.ObjectKey{Name: name}, &node, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read cached Node %s: %w", name, err)
	}
	return &node, nil
}
