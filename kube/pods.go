package kube

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubectl/pkg/drain"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leavingPod is a pod that a drain waits for, with the budgets that select it.
type leavingPod struct {
	*corev1.Pod
	budgets []*policyv1.PodDisruptionBudget
	// forfeited is how much of its budget other drains have spent without an eviction.
	forfeited int32
	// returned says that it came to the Node in spite of the cordon.
	returned bool
	notes    *podNotes
	workload *returnNotes

	// held says why the pod is not evicted in this step.
	held string
	// queued says that it waits only for other pods of this Node.
	queued bool
	// askAnyway sends the eviction of a pod that its budgets hold.
	askAnyway bool
	// departing says that this step added it to the departures.
	departing bool
}

// due reports whether the pod is to be evicted, as far as this step has decided.
func (p *leavingPod) due() bool { return p.DeletionTimestamp == nil && p.held == "" }

// sortPods tells the pods that must leave a Node from those that go down with it.
func (s *drainStep) sortPods(ctx context.Context, pods []corev1.Pod) (leaving []*leavingPod, staying []*corev1.Pod, err error) {
	helper := drain.Helper{
		Ctx:                 ctx,
		Client:              drainSource{Interface: s.clientset, cache: s.cache, pods: pods},
		Force:               true,
		IgnoreAllDaemonSets: true,
		DeleteEmptyDirData:  true,
	}
	if !kubeletReady(s.node) {
		// No kubelet may ever confirm the end of a pod whose grace period is over.
		helper.SkipWaitForDeleteTimeoutSeconds = 1
	}
	chosen, errs := helper.GetPodsForDeletion(s.node.Name)
	if len(errs) > 0 {
		return nil, nil, utilerrors.NewAggregate(errs)
	}
	leaves := map[string]bool{}
	for _, pod := range chosen.Pods() {
		leaves[nameOf(&pod)] = true
	}

	drainStarted := s.claim().drainStarted
	cached, live := newBudgetFinder(s.cache), newBudgetFinder(s.live)
	for i := range pods {
		pod := &pods[i]
		if !leaves[nameOf(pod)] {
			staying = append(staying, pod)
			continue
		}
		next := &leavingPod{Pod: pod, notes: s.notes.pods.open(pod.UID), workload: s.notes.workloads.open(workloadOf(pod))}
		next.returned = next.cameBack(drainStarted)
		budgets := cached
		if s.confirming && next.returned {
			// It may stay, and then no eviction has the API server check its budget.
			budgets = live
		}
		if next.budgets, err = budgets.selecting(ctx, pod); err != nil {
			return nil, nil, err
		}
		leaving = append(leaving, next)
	}
	return leaving, staying, s.chargeForfeited(ctx, leaving)
}

// drainSource answers the two reads of kubectl's pod filters from memory. Left to
// itself the helper lists the pods, and gets a DaemonSet for each of its pods, on
// every step.
type drainSource struct {
	kubernetes.Interface
	cache client.Reader
	pods  []corev1.Pod
}

func (s drainSource) CoreV1() coreclient.CoreV1Interface {
	return coreSource{s.Interface.CoreV1(), s.pods}
}
func (s drainSource) AppsV1() appsclient.AppsV1Interface {
	return appsSource{s.Interface.AppsV1(), s.cache}
}

type coreSource struct {
	coreclient.CoreV1Interface
	pods []corev1.Pod
}

func (s coreSource) Pods(namespace string) coreclient.PodInterface {
	return podSource{s.CoreV1Interface.Pods(namespace), s.pods}
}

type podSource struct {
	coreclient.PodInterface
	pods []corev1.Pod
}

func (s podSource) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{Items: s.pods}, nil
}

type appsSource struct {
	appsclient.AppsV1Interface
	cache client.Reader
}

func (s appsSource) DaemonSets(namespace string) appsclient.DaemonSetInterface {
	return daemonSetSource{s.AppsV1Interface.DaemonSets(namespace), s.cache, namespace}
}

type daemonSetSource struct {
	appsclient.DaemonSetInterface
	cache     client.Reader
	namespace string
}

func (s daemonSetSource) Get(ctx context.Context, name string, _ metav1.GetOptions) (*appsv1.DaemonSet, error) {
	var set appsv1.DaemonSet
	return &set, s.cache.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, &set, client.UnsafeDisableDeepCopy)
}

func (n *Nodes) cachedPods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := n.cache.List(ctx, &pods, client.MatchingFields{podIndex: node}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

func (n *Nodes) livePods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := n.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	return pods.Items, err
}

// unfinished drops the pods whose containers have ended for good, and sorts the
// rest so that a drain's message does not change between steps.
func unfinished(pods []corev1.Pod) []corev1.Pod {
	pods = slices.DeleteFunc(pods, finished)
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(nameOf(&a), nameOf(&b)) })
	return pods
}

func finished(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func nameOf(object client.Object) string { return object.GetNamespace() + "/" + object.GetName() }
