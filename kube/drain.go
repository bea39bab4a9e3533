package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
)

// DoNotDrain is the annotation that vetoes a drain, on a Node or on one of its
// pods, with any value but "false". The Node is cordoned, and no pod is evicted
// until the annotation or its pod is gone.
const DoNotDrain = "azpool/do-not-drain"

// maxNamed is how many of a drain's obstacles its message names.
const maxNamed = 3

// Drain implements [pool.Nodes]. A step that only waits makes no request, and
// Done is always the API server's word, never the cache's.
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
		more, node, err := n.drainNode(ctx, pool, node)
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
func (n *Nodes) drainNode(ctx context.Context, pool cloud.PoolRef, node *corev1.Node) ([]string, *corev1.Node, error) {
	left, node, err := n.step(ctx, pool, node, n.cachedPods)
	if err != nil || node == nil || len(left) > 0 {
		return left, node, err
	}
	current, err := n.read(ctx, node.Name)
	if err != nil || current == nil || current.UID != node.UID {
		return nil, nil, err
	}
	return n.step(ctx, pool, current, n.livePods)
}

type podLister func(ctx context.Context, node string) ([]corev1.Pod, error)

func (n *Nodes) step(ctx context.Context, pool cloud.PoolRef, node *corev1.Node, list podLister) ([]string, *corev1.Node, error) {
	node, err := n.changeClaim(ctx, pool, node, func(c *claim) { c.startDrain(n.now()) })
	if err != nil || node == nil {
		return nil, nil, err
	}
	pods, err := list(ctx, node.Name)
	if err != nil {
		return nil, nil, fmt.Errorf("list the pods of Node %s: %w", node.Name, err)
	}
	left, err := n.empty(ctx, node, claimOf(node, pool), unfinished(pods))
	return left, node, err
}

// empty evicts what may go from a cordoned Node and returns what is left.
func (n *Nodes) empty(ctx context.Context, node *corev1.Node, held claim, pods []corev1.Pod) ([]string, error) {
	if vetoes := vetoes(node, pods); len(vetoes) > 0 {
		return vetoes, nil
	}
	leaving, staying, err := n.sortPods(ctx, node, held.drainStarted, pods)
	if err != nil {
		return nil, fmt.Errorf("choose the pods to evict from Node %s: %w", node.Name, err)
	}
	if len(leaving) > 0 {
		return n.evictAll(ctx, leaving)
	}
	return n.attachedVolumes(ctx, node, staying)
}

func vetoes(node *corev1.Node, pods []corev1.Pod) []string {
	var found []string
	if vetoed(node.ObjectMeta) {
		found = append(found, fmt.Sprintf("node %s has the annotation %s", node.Name, DoNotDrain))
	}
	for i := range pods {
		if pod := &pods[i]; vetoed(pod.ObjectMeta) && pod.DeletionTimestamp == nil {
			found = append(found, fmt.Sprintf("pod %s has the annotation %s", nameOf(pod), DoNotDrain))
		}
	}
	return found
}

func vetoed(object metav1.ObjectMeta) bool {
	value, ok := object.Annotations[DoNotDrain]
	return ok && !strings.EqualFold(value, "false")
}

func (n *Nodes) cachedPods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := n.cache.List(ctx, &pods, client.MatchingFields{podIndex: node}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

func (n *Nodes) livePods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := n.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	return pods.Items, err
}

// unfinished drops the pods whose containers have ended for good, and sorts the
// rest so that a drain's message does not change between steps.
func unfinished(pods []corev1.Pod) []corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(nameOf(&a), nameOf(&b)) })
	return pods
}

func nameOf(object client.Object) string { return object.GetNamespace() + "/" + object.GetName() }
