package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func cameBackTo(node string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.NodeName, p.CreationTimestamp.Time = node, epoch.Add(time.Minute)
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
}

func TestPodsThatKeepComingBackNeverBreakTheirBudget(t *testing.T) {
	for name, test := range map[string]struct {
		pods    int
		landOn  string
		waiting string
	}{
		"they have nowhere else to go": {2, "a", "pod shop/typha-15 keeps coming back, and disruption budget shop/typha cannot spare it"},
		"many move one at a time":      {9, "b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, objects(node("a"), node("b"), budget("typha", "typha", 1)), func(t *testing.T, r *rig) {
				made := 0
				add := func(node string) {
					r.create(replica(fmt.Sprint("typha-", 10+made), node, cameBackTo(node)))
					made++
				}
				for range test.pods {
					add("a")
				}
				for range 20 {
					r.sync()
					r.requests = nil
					// The second step sees a cache that lags.
					for range 2 {
						_, err := r.Drain(t.Context(), web, vmNamed("a"))
						must(t, err)
					}
					if strings.Contains(fmt.Sprint(r.requests), "evict") {
						add(test.landOn)
					}
				}
				r.wantDrain(test.waiting)
			})
		})
	}
}
