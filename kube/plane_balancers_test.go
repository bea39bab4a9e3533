//go:build controlplane

package kube_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/azpool/azpool/kube"
)

func (s *site) inLoadBalancers() bool {
	return !metav1.HasLabel(s.node("a").ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

func TestANodeLeavesLoadBalancersOnlyAfterItsPods(t *testing.T) {
	s := newSite(t, kube.Options{})
	s.join("a")
	s.deploy("ingress", 1)
	budget := s.protect("ingress", 1)

	s.drainsTo("is held by disruption budget")
	equal(t, "in load balancers under a budget", true, s.inLoadBalancers())

	s.patch(s.node("a"), `{"metadata":{"annotations":{"azpool/do-not-drain":"true"}}}`)
	s.drainsTo("has the annotation")
	equal(t, "in load balancers under a veto", true, s.inLoadBalancers())

	s.patch(s.node("a"), `{"metadata":{"annotations":{"azpool/do-not-drain":null}}}`)
	s.patch(budget, `{"spec":{"minAvailable":0}}`)
	s.drainsTo("is terminating")
	equal(t, "in load balancers while the pod ends", true, s.inLoadBalancers())

	s.runKubelets()
	s.drainsTo("load balancers")
	equal(t, "in load balancers when empty", false, s.inLoadBalancers())
	s.release("a")
	equal(t, "in load balancers when released", true, s.inLoadBalancers())
}

func TestLoadBalancersGetTimeToLetGoOfAnEmptyNode(t *testing.T) {
	s := newSite(t, kube.Options{})
	s.join("a")
	s.deployDaemonSet("ingress", 1)
	s.restart(kube.Options{})

	s.drainsTo("load balancers")
	equal(t, "in load balancers", false, s.inLoadBalancers())

	s.clock.advance(29 * time.Second)
	s.restart(kube.Options{})
	s.drainsTo("load balancers")
	s.clock.advance(time.Second)
	s.drainsTo("done")
}
