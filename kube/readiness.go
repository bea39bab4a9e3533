package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// startupTaints are the keys, or prefixes ending in "/", of taints that some agent
// removes once a Node can run pods.
type startupTaints []string

var knownStartupTaints = startupTaints{
	corev1.TaintNodeNotReady,
	corev1.TaintNodeUnreachable,
	corev1.TaintNodeNetworkUnavailable,
	"node.cloudprovider.kubernetes.io/uninitialized",
	"node.cilium.io/agent-not-ready",
	"cni.istio.io/not-ready",
	"disk.csi.azure.com/agent-not-ready",
	"azurelustre.csi.azure.com/agent-not-ready",
	"readiness.k8s.io/",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
}

func (keys startupTaints) match(taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && slices.ContainsFunc(keys, func(key string) bool {
		return key == taint.Key || strings.HasSuffix(key, "/") && strings.HasPrefix(taint.Key, key)
	})
}

// readiness reports whether a Node can run pods, and since when that has been so.
// The time is zero if the Node does not tell.
func readiness(node *corev1.Node, startup startupTaints) (ready bool, since time.Time) {
	kubelet, network := conditionOf(node, corev1.NodeReady), conditionOf(node, corev1.NodeNetworkUnavailable)
	if kubelet.Status != corev1.ConditionTrue {
		return false, kubelet.LastTransitionTime.UTC()
	}
	if network.Status == corev1.ConditionTrue {
		return false, network.LastTransitionTime.UTC()
	}
	// The kubelet's time would make a Node that was tainted just now look long broken.
	if slices.ContainsFunc(node.Spec.Taints, startup.match) {
		return false, time.Time{}
	}
	return true, latest(kubelet.LastTransitionTime.Time, network.LastTransitionTime.Time).UTC()
}

// kubeletReady reports whether a Node's kubelet can be counted on to end pods and
// unmount their volumes.
func kubeletReady(node *corev1.Node) bool {
	return conditionOf(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// conditionOf is zero for a condition that the Node lacks.
func conditionOf(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
