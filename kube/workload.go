package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/podutils"
)

const (
	kindDeployment = "Deployment"
	kindReplicaSet = "ReplicaSet"
)

// workloadOf names what makes a pod and its replacements, such as "Deployment
// shop/cart". The ReplicaSets of a Deployment count as one.
func workloadOf(pod *corev1.Pod) string {
	kind, name, hash := "Pod", pod.Name, pod.Labels[labelTemplateHash]
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		kind, name = owner.Kind, owner.Name
	} else if record, owner := detachmentOf(pod); owner != nil {
		kind, name, hash = owner.Kind, owner.Name, record.Hash
	}
	if deployment, ok := strings.CutSuffix(name, "-"+hash); ok && kind == kindReplicaSet {
		kind, name = kindDeployment, deployment
	}
	return kind + " " + pod.Namespace + "/" + name
}

func serves(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && podutils.IsPodReady(pod) }
