package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// attachedVolumes returns a line for each volume that has yet to detach, leaving
// out those of the pods that stay.
func (n *Nodes) attachedVolumes(ctx context.Context, node *corev1.Node, staying []*corev1.Pod) ([]string, error) {
	if len(node.Status.VolumesAttached) == 0 {
		return nil, nil
	}
	kept := map[string]bool{}
	for _, pod := range staying {
		for i := range pod.Spec.Volumes {
			handle, err := n.volumeHandle(ctx, pod, &pod.Spec.Volumes[i])
			if err != nil {
				return nil, fmt.Errorf("read volume %s of pod %s: %w", pod.Spec.Volumes[i].Name, nameOf(pod), err)
			}
			if handle != "" {
				kept[strings.ToLower(handle)] = true
			}
		}
	}
	var left []string
	for _, volume := range node.Status.VolumesAttached {
		// A CSI volume is named kubernetes.io/csi/DRIVER^HANDLE.
		_, handle, _ := strings.Cut(string(volume.Name), "^")
		if !kept[strings.ToLower(handle)] {
			left = append(left, fmt.Sprintf("volume %s is still attached", volume.Name))
		}
	}
	slices.Sort(left)
	return left, nil
}

// volumeHandle returns what a CSI driver calls a pod's volume, or "" if it has no
// such name. Few pods that stay have claims, so these are not worth a cache.
func (n *Nodes) volumeHandle(ctx context.Context, pod *corev1.Pod, volume *corev1.Volume) (string, error) {
	key := client.ObjectKey{Namespace: pod.Namespace}
	switch {
	case volume.AzureDisk != nil:
		return volume.AzureDisk.DataDiskURI, nil
	case volume.PersistentVolumeClaim != nil:
		key.Name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		key.Name = pod.Name + "-" + volume.Name
	default:
		return "", nil
	}
	var claim corev1.PersistentVolumeClaim
	if err := n.live.Get(ctx, key, &claim); err != nil || claim.Spec.VolumeName == "" {
		return "", client.IgnoreNotFound(err)
	}
	var bound corev1.PersistentVolume
	switch err := n.live.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &bound); {
	case err != nil:
		return "", client.IgnoreNotFound(err)
	case bound.Spec.CSI != nil:
		return bound.Spec.CSI.VolumeHandle, nil
	case bound.Spec.AzureDisk != nil:
		return bound.Spec.AzureDisk.DataDiskURI, nil
	}
	return "", nil
}
