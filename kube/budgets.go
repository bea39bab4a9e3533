package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// askEvery paces the evictions that a budget is sure to refuse. They are sent at all
// because a webhook may take one as its cue to move the pod, as KubeVirt's does.
const askEvery = time.Minute

// holdForBudgets holds the pods that the API server would refuse to evict.
func holdForBudgets(pods []*leavingPod, now time.Time) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range pods {
		if !pod.due() || len(pod.budgets) == 0 || pod.Status.Phase == corev1.PodPending {
			continue
		}
		budget, overlap := pod.budgets[0], len(pod.budgets) > 1
		if !overlap {
			if !podutils.IsPodReady(pod.Pod) {
				continue
			}
			if spent[budget]++; spent[budget] <= pod.room() {
				continue
			}
		}
		pod.held = pod.heldByBudgets()
		refused := overlap || budget.Status.DisruptionsAllowed <= 0
		pod.askAnyway = refused && !pod.returned && pod.forfeited == 0 && now.Sub(pod.notes.asked) >= askEvery
	}
}

// room is how many disruptions the pod's first budget allows.
func (p *leavingPod) room() int32 { return p.budgets[0].Status.DisruptionsAllowed - p.forfeited }

// heldByBudgets leaves out the budget's counts, which change while nothing moves.
func (p *leavingPod) heldByBudgets() string {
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

// budgetFinder reads a namespace's budgets once for all its pods.
type budgetFinder struct {
	reader      client.Reader
	byNamespace map[string][]policyv1.PodDisruptionBudget
}

func newBudgetFinder(reader client.Reader) budgetFinder {
	return budgetFinder{reader, map[string][]policyv1.PodDisruptionBudget{}}
}

func (f budgetFinder) selecting(ctx context.Context, pod *corev1.Pod) ([]*policyv1.PodDisruptionBudget, error) {
	all, ok := f.byNamespace[pod.Namespace]
	if !ok {
		var list policyv1.PodDisruptionBudgetList
		if err := f.reader.List(ctx, &list, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		all = list.Items
		f.byNamespace[pod.Namespace] = all
	}
	var found []*policyv1.PodDisruptionBudget
	for i := range all {
		if selects(all[i].Spec.Selector, pod.Labels) {
			found = append(found, &all[i])
		}
	}
	return found, nil
}

// selects is false for a selector that does not parse, as on the API server.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	// Parsing is slow, and plain labels rule out nearly every budget.
	if selector == nil || !labels.ValidatedSetSelector(selector.MatchLabels).Matches(set) {
		return false
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
