package kubetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
)

// Join registers the Node of a VM and makes it Ready since the given time, as its
// kubelet and the node controller would. The Node has the VM's computer name and
// these labels.
func Join(ctx context.Context, c client.Client, vm cloud.VM, since time.Time, labels map[string]string) (*corev1.Node, error) {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	name := strings.ToLower(vm.ComputerName)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: vm.ID.ProviderID()},
		Status: corev1.NodeStatus{
			Capacity:    room,
			Allocatable: room,
			NodeInfo:    corev1.NodeSystemInfo{SystemUUID: vm.UID},
		},
	}
	maps.Copy(node.Labels, labels)
	if err := c.Create(ctx, node); err != nil {
		return nil, err
	}
	// The API server taints each new Node as not ready.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(node), node); err != nil {
			return err
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
		return c.Update(ctx, node)
	})
	if err != nil {
		return nil, err
	}
	before := node.DeepCopy()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)}}
	return node, c.Status().Patch(ctx, node, client.MergeFrom(before))
}

// SyncPods does once what the kubelets do all the time: it makes each scheduled
// pod run and be Ready, and it ends each pod that is terminating.
func SyncPods(ctx context.Context, c client.Client) error {
	var pods corev1.PodList
	if err := c.List(ctx, &pods); err != nil {
		return err
	}
	var errs []error
	for i := range pods.Items {
		var err error
		switch pod := &pods.Items[i]; {
		case pod.DeletionTimestamp != nil:
			err = c.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		case pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending:
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
			err = c.Status().Update(ctx, pod)
		}
		// The next call sees a pod that changed meanwhile.
		if !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}
