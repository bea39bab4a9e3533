//go:build controlplane

package main

import (
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workload is a Deployment on a site's Nodes, under a disruption budget.
type workload struct {
	deployment *appsv1.Deployment
	budget     *policyv1.PodDisruptionBudget

	mu      sync.Mutex
	serving map[string]bool
	// fewest is the lowest number of serving pods since all were up.
	fewest int
}

func (s *site) deploy(replicas, minAvailable int32) *workload {
	ctx := s.t.Context()
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: s.name}
	selector := &metav1.LabelSelector{MatchLabels: s.labels()}
	w := &workload{
		serving: map[string]bool{},
		budget: &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: selector, MinAvailable: new(intstr.FromInt32(minAvailable)),
		}},
		deployment: &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: selector,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: s.labels()},
				Spec:       corev1.PodSpec{NodeSelector: s.labels(), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			},
		}},
	}

	// A watch sees every state of the pods, where polling could miss a dip.
	var none corev1.PodList
	must(s.t, admin.List(ctx, &none, client.MatchingLabels(s.labels())))
	pods, err := watchtools.NewRetryWatcherWithContext(ctx, none.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return admin.Watch(ctx, &corev1.PodList{}, &client.ListOptions{Raw: &from}, client.MatchingLabels(s.labels()))
		},
	})
	must(s.t, err)
	var watching sync.WaitGroup
	s.t.Cleanup(watching.Wait)
	watching.Go(func() {
		for event := range pods.ResultChan() {
			w.see(event)
		}
		if ctx.Err() == nil {
			s.t.Error("the watch of the pods ended early")
		}
	})

	must(s.t, admin.Create(ctx, w.budget))
	must(s.t, admin.Create(ctx, w.deployment))
	s.until("the pods serve", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fewest = len(w.serving)
		return w.fewest == int(replicas)
	})
	return w
}

func (w *workload) see(event watch.Event) {
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if event.Type != watch.Deleted && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
		w.serving[pod.Name] = true
	} else {
		delete(w.serving, pod.Name)
	}
	w.fewest = min(w.fewest, len(w.serving))
}

func (w *workload) fewestServing() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fewest
}
