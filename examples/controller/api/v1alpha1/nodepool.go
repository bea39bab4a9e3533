// Package v1alpha1 is the NodePool API of the example controller.
//
// +kubebuilder:object:generate=true
// +groupName=azpool.example.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/pool"
)

// AddToScheme registers the types of this package.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "azpool.example.com", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &NodePool{}, &NodePoolList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.counts.total
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.counts.desired`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.counts.ready`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.counts.updated`
// +kubebuilder:printcolumn:name="Progress",type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].reason`
// +kubebuilder:printcolumn:name="Stalled",type=string,JSONPath=`.status.conditions[?(@.type=="Stalled")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.spec.template.size`,priority=1
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.template.image`,priority=1
// +kubebuilder:validation:XValidation:rule="self.spec.name == self.metadata.name",message="spec.name must equal metadata.name, so that no two NodePools describe one pool"

// NodePool is a pool of Azure VMs that are Nodes of this cluster.
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodePoolSpec   `json:"spec"`
	Status NodePoolStatus `json:"status,omitzero"`
}

// +kubebuilder:validation:XValidation:rule="!has(self.template.customData) && !has(self.template.userData) && !has(self.template.adminPassword)",message="customData, userData and adminPassword belong in the Secret that bootstrapSecret names"
// +kubebuilder:validation:XValidation:rule="!has(self.previousTemplate)",message="previousTemplate is kept by the controller, in status.rolledOut"
// +kubebuilder:validation:XValidation:rule="self.owner == oldSelf.owner && self.resourceGroup == oldSelf.resourceGroup && self.location == oldSelf.location",message="owner, resourceGroup and location cannot change, as the pool's VMs would be left behind"
// +kubebuilder:validation:XValidation:rule="(has(self.kind) ? self.kind : 'Uniform') == (has(oldSelf.kind) ? oldSelf.kind : 'Uniform')",message="kind cannot change"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.aks) || has(self.aks) && self.aks.cluster == oldSelf.aks.cluster",message="aks.cluster cannot change"

// NodePoolSpec is azpool's spec, with the secrets kept in a Secret.
type NodePoolSpec struct {
	pool.Spec `json:",inline"`

	// BootstrapSecret names a Secret in the controller's namespace. Its keys
	// customData, userData and adminPassword fill those fields of the template.
	BootstrapSecret string `json:"bootstrapSecret,omitempty"`
}

// NodePoolStatus is azpool's status, and what a rollback needs.
type NodePoolStatus struct {
	pool.Status `json:",inline"`

	// ObservedGeneration is that of the spec which this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// RolledOut is what the pool ran when it last matched its spec.
	RolledOut *Release `json:"rolledOut,omitempty"`
}

// Release is a template without its secrets, and where to find them.
type Release struct {
	Template        cloud.Template `json:"template"`
	BootstrapSecret string         `json:"bootstrapSecret,omitempty"`
}

// +kubebuilder:object:root=true

// NodePoolList is a list of NodePools.
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePool `json:"items"`
}
