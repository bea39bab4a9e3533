package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/podutils"
)

// parallelEvictions bounds the requests that one drain step has in flight.
const parallelEvictions = 8

// evictAll asks for each eviction that may be granted. It returns a line for every
// pod, those that are held first.
func (n *Nodes) evictAll(ctx context.Context, pods []leavingPod) ([]string, error) {
	held := make([]string, len(pods))
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	var group errgroup.Group
	group.SetLimit(parallelEvictions)
	for i, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case !pod.mayLeave(spent):
			held[i] = pod.heldByBudgets()
		default:
			group.Go(func() (err error) {
				held[i], err = n.evict(ctx, pod)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var refused, terminating []string
	for i, pod := range pods {
		if held[i] != "" {
			refused = append(refused, held[i])
		} else {
			terminating = append(terminating, fmt.Sprintf("pod %s is terminating", nameOf(pod)))
		}
	}
	return append(refused, terminating...), nil
}

// mayLeave is false where the API server is sure to refuse, which spares it the
// request. It counts the pod against what this step has spent of its budget.
func (p leavingPod) mayLeave(spent map[*policyv1.PodDisruptionBudget]int32) bool {
	switch {
	case len(p.budgets) == 0 || p.Status.Phase == corev1.PodPending:
		return true
	case len(p.budgets) > 1:
		return false
	case !podutils.IsPodReady(p.Pod):
		return true
	}
	budget := p.budgets[0]
	spent[budget]++
	return spent[budget] <= budget.Status.DisruptionsAllowed
}

// heldByBudgets leaves out the budget's counts, which change while nothing moves.
func (p leavingPod) heldByBudgets() string {
	if len(p.budgets) == 1 {
		return fmt.Sprintf("pod %s is held by disruption budget %s", nameOf(p), nameOf(p.budgets[0]))
	}
	names := make([]string, len(p.budgets))
	for i, budget := range p.budgets {
		names[i] = nameOf(budget)
	}
	slices.Sort(names)
	return fmt.Sprintf("pod %s cannot be evicted while more than one disruption budget selects it (%s)", nameOf(p), strings.Join(names, ", "))
}

// evict returns why the eviction was refused, or "" if the pod is on its way out.
//
// kubectl's EvictPod does not serve here: it sleeps through up to ten Retry-After
// answers, and it would evict a newer pod of the same name.
func (n *Nodes) evict(ctx context.Context, pod leavingPod) (refusal string, err error) {
	err = n.clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).
		Do(ctx).Error()
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return "", nil
	case apierrors.IsConflict(err):
		return fmt.Sprintf("pod %s changed while it was being evicted", nameOf(pod)), nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) && len(pod.budgets) == 1:
		return pod.heldByBudgets(), nil
	case apierrors.IsTooManyRequests(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsInvalid(err):
		// An admission check, or a budget that the cache has yet to see.
		why := err.Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			why = cause.Message
		}
		return fmt.Sprintf("eviction of pod %s was refused: %.300s", nameOf(pod), why), nil
	}
	return "", fmt.Errorf("evict pod %s: %w", nameOf(pod), err)
}
