package kube

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// parallelEvictions bounds the requests that one drain step has in flight.
const parallelEvictions = 8

// evictAll asks for the evictions that nothing holds back. It returns a line for
// every pod, those that are held first.
func (n *Nodes) evictAll(ctx context.Context, pods []*leavingPod) ([]string, error) {
	var group errgroup.Group
	group.SetLimit(parallelEvictions)
	for _, pod := range pods {
		if pod.due() || pod.askAnyway {
			pod.notes.asked = n.now()
			group.Go(func() (err error) {
				pod.held, err = n.evict(ctx, pod)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var held, terminating, queued []string
	for _, pod := range pods {
		switch {
		case pod.queued:
			queued = append(queued, pod.held)
		case pod.held != "":
			held = append(held, pod.held+pod.remark())
		default:
			terminating = append(terminating, fmt.Sprintf("pod %s is terminating%s", nameOf(pod), pod.remark()))
		}
	}
	return slices.Concat(held, terminating, queued), nil
}

// evict returns why the eviction was refused, or "" if the pod is on its way out.
//
// kubectl's EvictPod does not serve here: it sleeps through up to ten Retry-After
// answers, and it would evict a newer pod of the same name.
func (n *Nodes) evict(ctx context.Context, pod *leavingPod) (refusal string, err error) {
	unchanged := metav1.NewUIDPreconditions(string(pod.UID))
	if _, owner := detachmentOf(pod.Pod); owner != nil {
		// Its ReplicaSet may have got it back, and removed the replacement that the cache shows.
		unchanged.ResourceVersion = &pod.ResourceVersion
	}
	err = n.clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: unchanged},
		}).
		Do(ctx).Error()
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return "", nil
	case pod.askAnyway:
		// A refusal was expected, and its text would make the drain's message flicker.
		return pod.held, nil
	case apierrors.IsConflict(err):
		return fmt.Sprintf("pod %s changed while it was being evicted", nameOf(pod)), nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) && len(pod.budgets) == 1:
		return pod.heldByBudgets(), nil
	case apierrors.IsTooManyRequests(err), refused(err):
		// An admission check, or a budget that the cache has yet to see.
		why := err.Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			why = cause.Message
		}
		return fmt.Sprintf("eviction of pod %s was refused: %.300s", nameOf(pod), why), nil
	}
	return "", fmt.Errorf("evict pod %s: %w", nameOf(pod), err)
}
