package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const noDeployment = "it belongs to no Deployment"

// findObstacle says why a second copy of a pod cannot be started beside it. If one
// can, it returns the pod's ReplicaSet.
func (n *Nodes) findObstacle(ctx context.Context, pod *corev1.Pod) (set *appsv1.ReplicaSet, obstacle string, err error) {
	if obstacle := podObstacle(pod); obstacle != "" {
		return nil, obstacle, nil
	}
	set, deployment := &appsv1.ReplicaSet{}, &appsv1.Deployment{}
	if found, err := n.readOwner(ctx, pod.Namespace, metav1.GetControllerOf(pod), set); !found {
		return nil, noDeployment, err
	}
	owner := metav1.GetControllerOf(set)
	if owner == nil || owner.Kind != kindDeployment {
		return nil, noDeployment, nil
	}
	if found, err := n.readOwner(ctx, pod.Namespace, owner, deployment); !found {
		return nil, noDeployment, err
	}
	if obstacle := cmp.Or(strategyObstacle(deployment.Spec.Strategy), replicaSetObstacle(set)); obstacle != "" {
		return nil, obstacle, nil
	}
	obstacle, err = n.volumeObstacle(ctx, pod)
	return set, obstacle, err
}

func podObstacle(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != kindReplicaSet || pod.Labels[labelTemplateHash] == "" {
		return noDeployment
	}
	if port, ok := hostPortOf(pod); ok {
		return fmt.Sprintf("it uses host port %d", port.HostPort)
	}
	return ""
}

// hostPortOf returns the first host port of a pod. The API server makes one of every
// port of a pod on the host's network.
func hostPortOf(pod *corev1.Pod) (corev1.ContainerPort, bool) {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort != 0 {
					return port, true
				}
			}
		}
	}
	return corev1.ContainerPort{}, false
}

func strategyObstacle(strategy appsv1.DeploymentStrategy) string {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its Deployment has the strategy Recreate"
	}
	if rolling := strategy.RollingUpdate; rolling != nil {
		if surge, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true); err == nil && surge == 0 {
			return "its Deployment has a maxSurge of 0"
		}
	}
	return ""
}

func replicaSetObstacle(set *appsv1.ReplicaSet) string {
	switch {
	case set.Spec.Template.Spec.NodeName != "":
		return "its template names its Node"
	case set.Spec.Selector == nil || set.Spec.Selector.MatchLabels[labelTemplateHash] == "":
		// It would adopt the pod again at once.
		return "its ReplicaSet does not select by " + labelTemplateHash
	}
	return ""
}

// volumeObstacle passes over ephemeral volumes, of which each pod has its own.
func (n *Nodes) volumeObstacle(ctx context.Context, pod *corev1.Pod) (string, error) {
	for _, volume := range pod.Spec.Volumes {
		shared := volume.AzureDisk == nil
		if source := volume.PersistentVolumeClaim; source != nil {
			var claim corev1.PersistentVolumeClaim
			if err := n.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.ClaimName}, &claim); client.IgnoreNotFound(err) != nil {
				return "", err
			}
			modes := claim.Spec.AccessModes
			shared = slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) && !slices.Contains(modes, corev1.ReadWriteOnce)
		}
		if !shared {
			return fmt.Sprintf("its volume %s attaches to one Node at a time", volume.Name), nil
		}
	}
	return "", nil
}
