package kube_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/kube"
)

const lastReady = "pod shop/web-1 is the last Ready pod of Deployment shop/web, and waits up to 5m0s for another"

// replica is a pod of the Deployment "web".
func replica(name, node string, changes ...func(*corev1.Pod)) *corev1.Pod {
	return changed(pod(name, revision("v1"), func(p *corev1.Pod) { p.Spec.NodeName = node }), changes)
}

func revision(hash string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Labels["pod-template-hash"] = hash
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-" + hash, Controller: new(true)}}
	}
}

func unreadyFor(d time.Duration) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.Conditions[0].Status, p.Status.Conditions[0].LastTransitionTime.Time = corev1.ConditionFalse, epoch.Add(-d)
	}
}

func TestTheLastReadyPodWaitsOnlyForASiblingOnItsWay(t *testing.T) {
	starting := unreadyFor(time.Minute)
	failed := func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }
	for name, test := range map[string]struct {
		others []client.Object
		held   bool
	}{
		"no sibling":                  {nil, false},
		"one that is starting":        {objects(replica("web-2", "b", starting)), true},
		"one of the next revision":    {objects(replica("web-2", "b", starting, revision("v2"))), true},
		"one that is long broken":     {objects(replica("web-2", "b", unreadyFor(time.Hour))), false},
		"a broken one that goes too":  {objects(replica("web-2", "a", unreadyFor(time.Hour))), true},
		"one that has failed":         {objects(replica("web-2", "b", starting, failed)), false},
		"a starting and a Ready one":  {objects(replica("web-2", "b", starting), replica("web-3", "b")), false},
		"another workload's pod":      {objects(pod("web-2", starting)), false},
		"a budget that lets it leave": {objects(replica("web-2", "b", starting), budget("web", "web", 1)), false},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, append(test.others, node("a"), node("b"), replica("web-1", "a")), func(t *testing.T, r *rig) {
				_, err := r.Drain(t.Context(), web, vmNamed("a"))
				must(t, err)
				equal(t, "held", test.held, !slices.Contains(r.requests, "evict web-1"))
			})
		})
	}
}

func TestADrainKnowsOfAnothersEvictionBeforeTheCacheDoes(t *testing.T) {
	scenario(t, objects(node("a"), node("b"), replica("web-1", "a"), replica("web-2", "b")), func(t *testing.T, r *rig) {
		_, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		r.wantDrain(lastReady)

		// The sibling is gone, and its replacement is not yet made.
		r.sync()
		r.requests = nil
		r.wantDrain(lastReady)
		r.wantRequests()

		r.create(replica("web-3", "c"))
		r.sync()
		r.wantDrain("pod shop/web-1 is terminating")
	})
}

func TestARepeatedEvictionThatFailsStillCounts(t *testing.T) {
	scenario(t, objects(node("a"), node("b"), replica("web-1", "a"), replica("web-2", "b")), func(t *testing.T, r *rig) {
		_, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		r.create(replica("web-2", "c", unreadyFor(0)))
		progress, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		equal(t, "the repeated step", "pod shop/web-2 changed while it was being evicted", progress.Waiting)
		r.wantDrain(lastReady)
	})
}

func TestARefusedEvictionHoldsNoSibling(t *testing.T) {
	scenario(t, objects(node("a"), node("b"), replica("web-1", "a"), replica("web-2", "b")), func(t *testing.T, r *rig) {
		r.failOn("evict web-2", apierrors.NewBadRequest("the webhook objects"))
		_, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		r.wantDrain("pod shop/web-1 is terminating")
	})
}

func TestASingleReplicaMovesAgainWithoutAWait(t *testing.T) {
	scenario(t, objects(node("a"), node("b"), replica("web-2", "b")), func(t *testing.T, r *rig) {
		_, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		r.create(replica("web-1", "a"))
		r.sync()
		r.wantDrain("pod shop/web-1 is terminating")
	})
}

func TestNewDrainsDoNotProlongTheWaitForASibling(t *testing.T) {
	scenario(t, objects(node("a"), replica("web-1", "a"), replica("web-2", "b", unreadyFor(0))), func(t *testing.T, r *rig) {
		for range 5 {
			r.wantDrain(lastReady)
			must(t, r.Release(t.Context(), web, r.observed()))
			time.Sleep(time.Minute)
		}
		r.wantDrain("pod shop/web-1 is terminating")
	})
}

func TestTheWaitForASiblingCanBeTurnedOff(t *testing.T) {
	all := objects(node("a"), replica("web-1", "a"), replica("web-2", "b", unreadyFor(0)))
	scenarioWith(t, kube.Options{SiblingWait: new(time.Duration(0))}, all, func(_ *testing.T, r *rig) {
		r.wantDrain("pod shop/web-1 is terminating")
	})
}
