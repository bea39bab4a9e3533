//go:build controlplane

package kube_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func tolerateAll(p *corev1.PodTemplateSpec) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func TestADrainEndsThoughPodsComeBack(t *testing.T) {
	for name, test := range map[string]struct {
		replicas, minAvailable int32
		pinned                 bool
		mostEvictions          int64
		says                   string
	}{
		"tolerates the cordon under a budget":  {replicas: 1, mostEvictions: 2, says: "done"},
		"more of them than the budget lets go": {replicas: 2, minAvailable: 1, mostEvictions: 5, says: "keeps coming back"},
		"names its Node":                       {replicas: 1, pinned: true, mostEvictions: 2, says: "done"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, atOnce)
			s.join("a")
			change := tolerateAll
			if test.pinned {
				change = func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = s.vm("a").Name }
			}
			s.deploy("typha", test.replicas, change)
			quorum := s.protect("typha", test.minAvailable)
			s.restart(atOnce)
			s.clock.nanos.Store(time.Now().UnixNano())

			s.until(func() string {
				got := s.step(s.vm("a"))
				if s.granted.Load() > test.mostEvictions {
					t.Fatalf("%d evictions, and the drain says %q", s.granted.Load(), got)
				}
				s.serve("typha", int(test.replicas))
				return unless(strings.Contains(got, test.says), "the drain says %q", got)
			})
			s.patch(quorum, `{"spec":{"minAvailable":0}}`)
			s.drainsTo("done")
		})
	}
}
