package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// volumeID names a volume in either or both of the ways that Kubernetes does.
type volumeID struct {
	// name is that of the PersistentVolume, or whatever else describes the volume.
	name string
	// handle is what its CSI driver calls it.
	handle string
}

func (v volumeID) same(other volumeID) bool {
	return v.name != "" && v.name == other.name || v.handle != "" && strings.EqualFold(v.handle, other.handle)
}

// reportedVolumes are those in a Node's status.
func reportedVolumes(node *corev1.Node) []volumeID {
	var volumes []volumeID
	for _, volume := range node.Status.VolumesAttached {
		// A CSI volume is named kubernetes.io/csi/DRIVER^HANDLE.
		_, handle, _ := strings.Cut(string(volume.Name), "^")
		volumes = append(volumes, volumeID{string(volume.Name), handle})
	}
	return volumes
}

// attachmentsOf returns the volumes that have a VolumeAttachment to a Node. A volume
// leaves the Node's status before its detach begins, but the attachment lasts until
// that has ended. They are not cached, since an informer that a role does not allow
// would keep the host's manager from starting.
func (n *Nodes) attachmentsOf(ctx context.Context, node string) ([]volumeID, error) {
	all, err := n.clientset.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		log.FromContext(ctx).Info("Not waiting for volumes that are detaching", "node", node, "reason", err.Error())
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list VolumeAttachments: %w", err)
	}
	var volumes []volumeID
	for i := range all.Items {
		if all.Items[i].Spec.NodeName == node {
			volumes = append(volumes, attachedBy(&all.Items[i]))
		}
	}
	return volumes, nil
}

func attachedBy(attachment *storagev1.VolumeAttachment) volumeID {
	switch source := attachment.Spec.Source; {
	case source.PersistentVolumeName != nil:
		return volumeID{name: *source.PersistentVolumeName}
	case source.InlineVolumeSpec != nil:
		return volumeID{attachment.Name, handleOf(source.InlineVolumeSpec)}
	}
	return volumeID{name: attachment.Name}
}

// undetached returns a line for each of the volumes that no staying pod uses.
func (n *Nodes) undetached(ctx context.Context, volumes []volumeID, staying []*corev1.Pod) ([]string, error) {
	for _, pod := range staying {
		for i := 0; i < len(pod.Spec.Volumes) && len(volumes) > 0; i++ {
			kept, err := n.identify(ctx, pod, &pod.Spec.Volumes[i])
			if err != nil {
				return nil, fmt.Errorf("read volume %s of pod %s: %w", pod.Spec.Volumes[i].Name, nameOf(pod), err)
			}
			volumes = slices.DeleteFunc(volumes, kept.same)
		}
	}
	var left []string
	for _, volume := range volumes {
		left = append(left, fmt.Sprintf("volume %s is still attached", volume.name))
	}
	slices.Sort(left)
	return left, nil
}

// identify is zero for a volume that is never attached. Few pods that stay have
// claims, so these are not worth a cache.
func (n *Nodes) identify(ctx context.Context, pod *corev1.Pod, volume *corev1.Volume) (volumeID, error) {
	key := client.ObjectKey{Namespace: pod.Namespace}
	switch {
	case volume.AzureDisk != nil:
		return volumeID{handle: volume.AzureDisk.DataDiskURI}, nil
	case volume.PersistentVolumeClaim != nil:
		key.Name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		key.Name = pod.Name + "-" + volume.Name
	default:
		return volumeID{}, nil
	}
	var claim corev1.PersistentVolumeClaim
	if err := n.live.Get(ctx, key, &claim); err != nil || claim.Spec.VolumeName == "" {
		return volumeID{}, client.IgnoreNotFound(err)
	}
	var bound corev1.PersistentVolume
	err := n.live.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &bound)
	return volumeID{claim.Spec.VolumeName, handleOf(&bound.Spec)}, client.IgnoreNotFound(err)
}

func handleOf(volume *corev1.PersistentVolumeSpec) string {
	switch {
	case volume.CSI != nil:
		return volume.CSI.VolumeHandle
	case volume.AzureDisk != nil:
		return volume.AzureDisk.DataDiskURI
	}
	return ""
}
