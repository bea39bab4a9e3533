package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A pod without its pod-template-hash label no longer counts for its ReplicaSet, which
// starts another, while Services and budgets go on selecting it. Nothing that an
// autoscaler or a GitOps tool writes is touched. The ReplicaSet stays its owner, though
// not its controller, so that it is collected with the workload and is not taken for a
// stray. One patch does all this, so a crash leaves nothing half done.

// annotationDetached holds a [detachment]. A later version reads it in mid-drain, so
// its spelling must not change.
const annotationDetached = "azpool/detached"

const labelTemplateHash = appsv1.DefaultDeploymentUniqueLabelKey

// detachment is the state of a ReplicaSet when a pod was taken out of it.
type detachment struct {
	Hash     string `json:"hash"`
	Replicas int32  `json:"replicas"`
	// Unready names the pods that did not serve.
	Unready []string `json:"unready,omitempty"`
}

// detachmentOf returns a nil owner for a pod that is not detached.
func detachmentOf(pod *corev1.Pod) (record detachment, owner *metav1.OwnerReference) {
	text, marked := pod.Annotations[annotationDetached]
	if !marked || metav1.GetControllerOfNoCopy(pod) != nil || json.Unmarshal([]byte(text), &record) != nil {
		return detachment{}, nil
	}
	i := slices.IndexFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kindReplicaSet })
	if i < 0 {
		return detachment{}, nil
	}
	return record, &pod.OwnerReferences[i]
}

// detach takes a pod out of the ReplicaSet that controls it.
func (n *Nodes) detach(ctx context.Context, pod *corev1.Pod, record detachment) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	want := pod.DeepCopy()
	owner := metav1.GetControllerOf(pod)
	for i := range want.OwnerReferences {
		if want.OwnerReferences[i].UID == owner.UID {
			want.OwnerReferences[i].Controller = new(false)
		}
	}
	delete(want.Labels, labelTemplateHash)
	setEntry(&want.Annotations, annotationDetached, string(text))
	return n.patchUnlessChanged(ctx, pod, want)
}

// reattach gives the detached pods of a Node back to their ReplicaSets, each of which
// then removes a pod, and an unready one if it can.
func (n *Nodes) reattach(ctx context.Context, node string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pods, err := n.livePods(ctx, node)
		if err != nil {
			return fmt.Errorf("list the pods of Node %s: %w", node, err)
		}
		for i := range pods {
			want := pods[i].DeepCopy()
			record, owner := detachmentOf(want)
			if owner == nil || want.DeletionTimestamp != nil {
				continue
			}
			owner.Controller = new(true)
			setEntry(&want.Labels, labelTemplateHash, record.Hash)
			delete(want.Annotations, annotationDetached)
			if err := n.patchUnlessChanged(ctx, &pods[i], want); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("give pod %s back to its ReplicaSet: %w", nameOf(want), err)
			}
		}
		return nil
	})
}
