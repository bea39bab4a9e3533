package kube

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/azpool/azpool/cloud"
)

// maxNamed is how many of a drain's obstacles its message names.
const maxNamed = 3

// Drain implements [pool.Nodes]. Done is always the API server's word, never the
// cache's.
func (n *Nodes) Drain(ctx context.Context, pool cloud.PoolRef, vm cloud.VM) (cloud.DrainProgress, error) {
	ctx, cancel := context.WithTimeout(ctx, n.timeout)
	defer cancel()
	if err := synced(n.drainInformers...); err != nil {
		return cloud.DrainProgress{}, err
	}
	left, found, err := n.drainNodesOf(ctx, pool, vm)
	if err == nil && len(left) == 0 && !found {
		if err = n.findUncached(ctx); err == nil {
			left, _, err = n.drainNodesOf(ctx, pool, vm)
		}
	}
	if err != nil {
		return cloud.DrainProgress{}, err
	}
	if len(left) > maxNamed {
		left = append(left[:maxNamed], fmt.Sprintf("and %d more", len(left)-maxNamed))
	}
	return cloud.DrainProgress{Done: len(left) == 0, Waiting: strings.Join(left, "; ")}, nil
}

// drainNodesOf takes a step on each known Node that names the VM, and returns what
// is left. It has found the VM's own Node if one cannot be a predecessor's.
func (n *Nodes) drainNodesOf(ctx context.Context, pool cloud.PoolRef, vm cloud.VM) (left []string, found bool, err error) {
	view, err := n.view(ctx)
	if err != nil {
		return nil, false, err
	}
	nodes, err := view.find(ctx, vmKeys(vm)...)
	if err != nil {
		return nil, false, err
	}
	for _, node := range nodes {
		more, node, err := n.drainNode(ctx, pool, vm, node)
		if err != nil {
			return nil, false, err
		}
		left = append(left, more...)
		found = found || node != nil && runsOn(node, vm)
	}
	return left, found, nil
}

func runsOn(node *corev1.Node, vm cloud.VM) bool {
	if reported := node.Status.NodeInfo.SystemUUID; reported != "" && vm.UID != "" {
		return hardwareKey(reported) == hardwareKey(vm.UID)
	}
	return !vm.Created.IsZero() && !node.CreationTimestamp.Time.Before(vm.Created)
}

// drainNode takes a step on what the cache shows and, if that leaves nothing, on
// what the API server shows. The Node that it returns is nil if it is gone.
func (n *Nodes) drainNode(ctx context.Context, pool cloud.PoolRef, vm cloud.VM, node *corev1.Node) ([]string, *corev1.Node, error) {
	step := &drainStep{Nodes: n, pool: pool, power: vm.Power, node: node}
	left, err := step.take(ctx)
	if err != nil || step.node == nil || len(left) > 0 {
		return left, step.node, err
	}
	step.node, err = n.read(ctx, node.Name)
	if err != nil || step.node == nil || step.node.UID != node.UID {
		return nil, nil, err
	}
	step.confirming = true
	left, err = step.take(ctx)
	return left, step.node, err
}
