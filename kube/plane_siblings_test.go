//go:build controlplane

package kube_test

import (
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func oneToANode(p *corev1.PodTemplateSpec) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			LabelSelector: &metav1.LabelSelector{MatchLabels: p.Labels}, TopologyKey: corev1.LabelHostname,
		}},
	}}
}

func (s *site) statefulSet(app string, replicas int32, changes ...templateChange) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selectorOf(app), Template: s.template(app, changes...)},
	}
}

// stepTogether takes a step on each Node at once, and reports whether all are done.
func (s *site) stepTogether(names ...string) bool {
	var steps sync.WaitGroup
	var unfinished sync.Map
	for _, name := range names {
		steps.Go(func() {
			progress, err := s.Drain(s.t.Context(), s.pool(), s.vm(name))
			if err != nil {
				s.t.Error(err)
			}
			unfinished.Store(progress.Done, name)
		})
	}
	steps.Wait()
	_, some := unfinished.Load(false)
	return !some
}

func TestDrainsAtOnceLeaveAWorkloadAReadyPod(t *testing.T) {
	s := newSite(t, atOnce)
	s.join("a", "b", "c")
	s.deploy("web", 3, oneToANode)
	s.deploy("crowded", 6)
	s.create(s.statefulSet("db", 2, oneToANode))
	s.serve("db", 2)
	s.join("x", "y", "z")
	for _, name := range []string{"a", "b", "c"} {
		must(t, s.Mark(t.Context(), s.pool(), s.observed(name), bothMarks))
	}
	s.restart(atOnce)

	s.until(func() string {
		done := s.stepTogether("a", "b", "c")
		for _, app := range []string{"web", "crowded", "db"} {
			if len(s.serving(app)) == 0 {
				t.Fatalf("%s has no Ready pod", app)
			}
		}
		s.runKubelets()
		return unless(done, "the drains are not done")
	})
}

func TestTheWaitForASiblingIsBounded(t *testing.T) {
	s := newSite(t, atOnce)
	s.join("a")
	s.deploy("web", 2)
	s.restart(atOnce)

	const waiting = "is the last Ready pod of Deployment"
	s.drainsTo(waiting)
	s.runKubelets()
	s.until(func() string { return unless(len(s.pods("web")) == 2, "the sibling has no replacement") })
	s.restart(atOnce)
	s.drainsTo(waiting)
	s.clock.advance(5*time.Minute - time.Second)
	s.drainsTo(waiting)
	equal(t, "serving pods", 1, len(s.serving("web")))

	s.clock.advance(time.Second)
	s.drainsTo("is terminating")
	equal(t, "serving pods", 0, len(s.serving("web")))
}
