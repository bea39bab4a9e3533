package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A pod that tolerates the cordon, or names its Node, may come back each time it is
// evicted. Only the end of the Node moves it, so the drain leaves it there if its
// budget can spare it.

// maxReturns is how often each pod that has come back, and that its budget cannot
// spare, is evicted anew in the hope that it lands elsewhere.
const maxReturns = 3

// returnNotes follow one workload through one drain.
type returnNotes struct {
	// original are its pods on the Node when the first was evicted.
	original sets.Set[types.UID]
	// returns are the later ones that were evicted.
	returns sets.Set[types.UID]
	// excess is the most pods at once that came back and could not be spared.
	excess int
}

// noteEvictions records the evictions that a step was granted.
func noteEvictions(pods []*leavingPod) {
	for _, pod := range pods {
		switch notes := pod.workload; {
		case !pod.due():
		case notes.original == nil:
			notes.original, notes.returns = sets.New[types.UID](), sets.New[types.UID]()
			for _, other := range pods {
				if other.workload == notes {
					notes.original.Insert(other.UID)
				}
			}
		case !notes.original.Has(pod.UID):
			notes.returns.Insert(pod.UID)
		}
	}
}

// cameBack reports whether a pod arrived in spite of the cordon. One that does not
// tolerate it may just have raced it, so it takes a second of the kind to tell.
func (p *leavingPod) cameBack(drainStarted time.Time) bool {
	if p.DeletionTimestamp != nil || p.CreationTimestamp.Time.Before(drainStarted) {
		return false
	}
	return p.toleratesCordon() && p.CreationTimestamp.After(drainStarted) ||
		len(p.workload.returns) > 0 && !p.workload.original.Has(p.UID)
}

func (p *leavingPod) mayReturn() bool { return p.returned || p.toleratesCordon() }

func (p *leavingPod) toleratesCordon() bool {
	return slices.ContainsFunc(p.Spec.Tolerations, toleratesCordon)
}

func toleratesCordon(toleration corev1.Toleration) bool {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return toleration.ToleratesTaint(logr.Discard(), &cordon, false)
}

// leaveReturned moves to the pods that stay those which came back and can be spared.
// It holds the others once evicting them has proved futile.
func leaveReturned(pods []*leavingPod, staying []*corev1.Pod) ([]*leavingPod, []*corev1.Pod) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	var leaving []*leavingPod
	for _, pod := range pods {
		switch {
		case !pod.returned || !pod.due():
		case len(pod.budgets) == 0 || !serves(pod.Pod):
			staying = append(staying, pod.Pod)
			continue
		case len(pod.budgets) == 1 && pod.room() > 0:
			budget := pod.budgets[0]
			if spent[budget]++; spent[budget] <= pod.room() {
				staying = append(staying, pod.Pod)
				continue
			}
			pod.holdIfFutile(int(spent[budget] - pod.room()))
		}
		leaving = append(leaving, pod)
	}
	return leaving, staying
}

// holdIfFutile is for a pod that came back and would overdraw its budget by excess.
func (p *leavingPod) holdIfFutile(excess int) {
	p.workload.excess = max(p.workload.excess, excess)
	if len(p.workload.returns) >= maxReturns*p.workload.excess {
		p.held = fmt.Sprintf("pod %s keeps coming back, and disruption budget %s cannot spare it", nameOf(p), nameOf(p.budgets[0]))
	}
}

// mayForfeit reports whether this step may mark the Node empty with a pod that came back.
func (s *drainStep) mayForfeit(pods []corev1.Pod) bool {
	held := s.claim()
	return s.confirming && !held.empty() &&
		slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !pod.CreationTimestamp.Time.Before(held.drainStarted) })
}

// chargeForfeited takes from the room of each budget what other drains have spent. It
// skips the ordinary pods of a budget without room, so that a blocked drain stays cheap.
func (s *drainStep) chargeForfeited(ctx context.Context, pods []*leavingPod) (err error) {
	type question struct {
		budget    *policyv1.PodDisruptionBudget
		mayReturn bool
	}
	counts := map[question]int32{}
	for _, pod := range pods {
		if len(pod.budgets) != 1 || !pod.mayReturn() && pod.room() <= 0 {
			continue
		}
		q := question{pod.budgets[0], pod.mayReturn()}
		if _, counted := counts[q]; !counted {
			if counts[q], err = s.countForfeited(ctx, q.budget, q.mayReturn); err != nil {
				return err
			}
		}
		pod.forfeited = counts[q]
	}
	return nil
}

// countForfeited counts the pods that a budget takes for healthy, though other drains
// have left them to go down with their Nodes.
func (s *drainStep) countForfeited(ctx context.Context, budget *policyv1.PodDisruptionBudget, orGone bool) (count int32, err error) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return 0, err
	}
	var pods corev1.PodList
	err = s.cache.List(ctx, &pods, client.InNamespace(budget.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return 0, err
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; serves(pod) {
			lost, err := s.forfeited(ctx, pod, orGone)
			if err != nil {
				return 0, err
			}
			if lost {
				count++
			}
		}
	}
	return count, nil
}

// forfeited reports whether a pod's Node was found empty before this one. Of two drains
// that count on each other's pod, only the earlier can thus end. With orGone, a Node
// that no longer exists counts too.
func (s *drainStep) forfeited(ctx context.Context, pod *corev1.Pod, orGone bool) (bool, error) {
	if pod.Spec.NodeName == "" || pod.Spec.NodeName == s.node.Name {
		return false, nil
	}
	other, err := s.known(ctx, pod.Spec.NodeName)
	if err != nil || other.node == nil || other.gone {
		return orGone, err
	}
	theirs, ours := emptiedAt(other.node), emptiedAt(s.node)
	return !theirs.IsZero() && (ours.IsZero() || theirs.Before(ours) || theirs.Equal(ours) && other.node.Name < s.node.Name), nil
}
