//go:build controlplane

package kube_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestCriticalPodsAreEvictedLast(t *testing.T) {
	s := newSite(t, atOnce)
	s.join("a")
	s.deploy("dns", 1, func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = "system-cluster-critical" })
	s.deploy("cart", 1)
	dns := s.pods("dns")[0].Name
	s.restart(atOnce)

	for range 3 {
		s.drainsTo("is terminating")
		equal(t, "critical pods that serve while another pod ends", 1, len(s.serving("dns")))
	}
	s.runKubelets()
	s.drainsTo(dns + " is terminating")
}
