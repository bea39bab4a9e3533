package kube

import (
	"fmt"
	"slices"
)

// criticalPriority is that of the class system-cluster-critical. Only
// system-node-critical is higher.
const criticalPriority = 2_000_000_000

func (p *leavingPod) critical() bool {
	return p.Spec.Priority != nil && *p.Spec.Priority >= criticalPriority
}

// holdCritical keeps critical pods until the others are gone, which may need them to
// shut down.
func holdCritical(pods []*leavingPod) {
	if !slices.ContainsFunc(pods, func(pod *leavingPod) bool { return !pod.critical() && !pod.returned }) {
		return
	}
	for _, pod := range pods {
		if pod.critical() && pod.due() && !pod.returned {
			pod.held, pod.queued = fmt.Sprintf("pod %s is critical and goes last", nameOf(pod)), true
		}
	}
}
