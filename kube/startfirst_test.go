package kube_test

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/kube"
)

const awaitingWeb = "pod shop/web-1 waits for its replacement to be Ready in Deployment shop/web"

// optedIn is the Node "a" with the one Ready pod of a Deployment that asks to start first.
func optedIn() []client.Object {
	return objects(node("a"), replica("web-2", "b", unreadyFor(0)),
		replica("web-1", "a", func(p *corev1.Pod) { p.Annotations = map[string]string{kube.StartBeforeEvict: "true"} }),
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}},
		&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-v1", OwnerReferences: []metav1.OwnerReference{{Kind: "Deployment", Name: "web", Controller: new(true)}}},
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"pod-template-hash": "v1"}}},
		})
}

func (r *rig) storedPod(name string) *corev1.Pod {
	r.t.Helper()
	var pod corev1.Pod
	must(r.t, r.api.Get(r.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, &pod))
	return &pod
}

// A newer version must read the mark of an older one.
func TestADetachedPodsMarkKeepsItsSpelling(t *testing.T) {
	scenario(t, optedIn(), func(t *testing.T, r *rig) {
		r.wantDrain(awaitingWeb)
		r.wantRequests("patch Node", "get ReplicaSet", "get Deployment", "patch Pod")
		equal(t, "mark", `{"hash":"v1","replicas":2,"unready":["web-2"]}`, r.storedPod("web-1").Annotations["azpool/detached"])

		r.sync()
		for range 3 {
			r.wantDrain(awaitingWeb)
		}
		r.wantRequests("get ReplicaSet")
	})
}

func TestNoFailedRequestEvictsAPodThatIsToStartFirst(t *testing.T) {
	for request, fault := range map[string]error{
		"get ReplicaSet": errors.New("connection refused"), "get Deployment": errors.New("connection refused"), "patch Pod": errLostReply,
	} {
		scenario(t, optedIn(), func(t *testing.T, r *rig) {
			before := r.storedPod("web-1")
			r.failOn(request, fault)
			_, err := r.Drain(t.Context(), web, vmNamed("a"))
			wantError(t, err, fault.Error())

			r.fail = nil
			must(t, r.Release(t.Context(), web, r.observed()))
			after := r.storedPod("web-1")
			after.ResourceVersion = before.ResourceVersion
			equal(t, "the pod after a failed "+request, before, after)
		})
	}
}

func TestANodeStaysMarkedUntilItsPodsAreGivenBack(t *testing.T) {
	scenario(t, optedIn(), func(t *testing.T, r *rig) {
		r.wantDrain(awaitingWeb)
		r.failOn("patch Pod", errors.New("connection refused"))
		wantError(t, r.Release(t.Context(), web, r.observed()), "give pod shop/web-1 back")
		equal(t, "draining", false, r.observed().DrainStarted.IsZero())
	})
}

func TestAPodThatWasGivenBackIsNotEvictedOnTheCachesWord(t *testing.T) {
	scenario(t, optedIn(), func(t *testing.T, r *rig) {
		r.wantDrain(awaitingWeb)
		r.create(replica("web-3", "c"))
		r.sync()
		must(t, r.Release(t.Context(), web, r.observed()))
		r.remove(pod("web-3"))
		r.wantDrain("pod shop/web-1 changed while it was being evicted")
	})
}

func TestAPodOnAnUnreadyNodeDoesNotWaitForItsReplacement(t *testing.T) {
	scenario(t, optedIn(), func(_ *testing.T, r *rig) {
		r.wantDrain(awaitingWeb)
		r.edit(unreachable)
		r.sync()
		r.wantDrain("pod shop/web-1 is terminating")
	})
}
