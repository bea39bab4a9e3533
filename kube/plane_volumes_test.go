//go:build controlplane

package kube_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const diskDriver = "disk.csi.azure.com"

// claim makes a bound claim, and returns the change that mounts it.
func (s *site) claim(name string, mode corev1.PersistentVolumeAccessMode) templateChange {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{mode}
	volume := s.name + "-" + name
	s.create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: "/disks/" + volume}},
	}}, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	})
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
}

func (s *site) attach(claim, node string) *storagev1.VolumeAttachment {
	volume := s.name + "-" + claim
	attachment := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume, Finalizers: []string{"external-attacher/disk-csi-azure-com"}},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: diskDriver, NodeName: s.vm(node).Name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
		},
	}
	s.create(attachment)
	return attachment
}

func TestADrainWaitsForADiskThatIsDetaching(t *testing.T) {
	s := newSite(t, atOnce, rule("storage.k8s.io", "volumeattachments", "list"))
	s.join("a")
	s.deployDaemonSet("logs", 1, s.claim("logs", corev1.ReadWriteOnce))
	s.attach("logs", "a")
	s.attach("elsewhere", "b")
	detaching := s.attach("db", "a")
	must(t, s.api.Delete(t.Context(), detaching))

	s.drainsTo("volume " + s.name + "-db is still attached")
	s.patch(detaching, `{"metadata":{"finalizers":null}}`)
	s.drainsTo("done")
}

func TestARoleWithoutVolumeAttachmentsStillDrains(t *testing.T) {
	s := newSite(t, atOnce)
	s.join("a")
	s.attach("db", "a")
	s.drainsTo("done")
}
