//go:build controlplane

package kube_test

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/kube/kubetest"
)

type templateChange = func(*corev1.PodTemplateSpec)

func selectorOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func (s *site) template(app string, changes ...templateChange) corev1.PodTemplateSpec {
	return *changed(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selectorOf(app).MatchLabels},
		Spec:       corev1.PodSpec{NodeSelector: s.labels(), Containers: []corev1.Container{{Name: "main", Image: app}}},
	}, changes)
}

func (s *site) deployment(app string, replicas int32, changes ...templateChange) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectorOf(app), Template: s.template(app, changes...)},
	}
}

// deploy makes a Deployment and waits until it serves.
func (s *site) deploy(app string, replicas int32, changes ...templateChange) *appsv1.Deployment {
	s.t.Helper()
	deployment := s.deployment(app, replicas, changes...)
	s.create(deployment)
	s.serve(app, int(replicas))
	return deployment
}

func (s *site) deployDaemonSet(app string, nodes int, changes ...templateChange) {
	s.t.Helper()
	s.create(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.DaemonSetSpec{Selector: selectorOf(app), Template: s.template(app, changes...)},
	})
	s.serve(app, nodes)
}

// protect makes a budget and waits until it has counted the app's pods.
func (s *site) protect(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	s.t.Helper()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectorOf(app), MinAvailable: new(intstr.FromInt32(minAvailable))},
	}
	s.create(budget)
	s.until(func() string {
		must(s.t, s.api.Get(s.t.Context(), client.ObjectKeyFromObject(budget), budget))
		return unless(budget.Status.ObservedGeneration > 0 && int(budget.Status.CurrentHealthy) == len(s.serving(app)), "the budget is %+v", budget.Status)
	})
	return budget
}

// pods returns an app's pods that are not terminating.
func (s *site) pods(app string) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	must(s.t, s.api.List(s.t.Context(), &pods, client.MatchingLabels(selectorOf(app).MatchLabels)))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (s *site) serving(app string) []corev1.Pod {
	s.t.Helper()
	return slices.DeleteFunc(s.pods(app), func(pod corev1.Pod) bool { return !podutils.IsPodReady(&pod) })
}

// runKubelets starts the site's scheduled pods and ends the terminating ones, once.
func (s *site) runKubelets() {
	s.t.Helper()
	must(s.t, kubetest.SyncPods(s.t.Context(), s.api))
}

// serve runs the kubelets until an app has just that many pods, all Ready.
func (s *site) serve(app string, want int) {
	s.t.Helper()
	s.until(func() string {
		s.runKubelets()
		pods, serving := len(s.pods(app)), len(s.serving(app))
		return unless(pods == want && serving == want, "%s has %d pods and %d serve, want %d", app, pods, serving, want)
	})
}
