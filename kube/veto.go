package kube

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DoNotDrain is the annotation that vetoes a drain, on a Node or on one of its
// pods, with any value but "false". The Node is cordoned, and no pod is evicted
// until the annotation or its pod is gone.
const DoNotDrain = "azpool/do-not-drain"

func vetoes(node *corev1.Node, pods []corev1.Pod) []string {
	var found []string
	if vetoed(node.ObjectMeta) {
		found = append(found, fmt.Sprintf("node %s has the annotation %s", node.Name, DoNotDrain))
	}
	for i := range pods {
		if pod := &pods[i]; vetoed(pod.ObjectMeta) && pod.DeletionTimestamp == nil {
			found = append(found, fmt.Sprintf("pod %s has the annotation %s", nameOf(pod), DoNotDrain))
		}
	}
	return found
}

func vetoed(object metav1.ObjectMeta) bool {
	value, ok := object.Annotations[DoNotDrain]
	return ok && !strings.EqualFold(value, "false")
}
