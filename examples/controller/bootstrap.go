package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/examples/controller/api/v1alpha1"
	"github.com/azpool/azpool/pool"
)

func releaseOf(np *v1alpha1.NodePool) *v1alpha1.Release {
	return &v1alpha1.Release{Template: np.Spec.Template, BootstrapSecret: np.Spec.BootstrapSecret}
}

// specOf returns a NodePool's spec with its secrets, and the template to roll back to.
func (r *reconciler) specOf(ctx context.Context, np *v1alpha1.NodePool) (pool.Spec, error) {
	template, err := r.withSecrets(ctx, releaseOf(np))
	if err != nil {
		return pool.Spec{}, err
	}
	spec := np.Spec.Spec
	spec.Template = *template
	if np.Status.RolledOut != nil {
		// Without the old Secret a bad rollout still halts, but cannot go back.
		if spec.PreviousTemplate, err = r.withSecrets(ctx, np.Status.RolledOut); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "The pool has no template to roll back to")
		}
	}
	return spec, nil
}

func (r *reconciler) withSecrets(ctx context.Context, release *v1alpha1.Release) (*cloud.Template, error) {
	template := release.Template
	if release.BootstrapSecret == "" {
		return &template, nil
	}
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: r.namespace, Name: release.BootstrapSecret}
	if err := r.client.Get(ctx, key, &secret); err != nil {
		return nil, fmt.Errorf("read bootstrap Secret %s: %w", key, err)
	}
	template.CustomData = cloud.Secret(secret.Data["customData"])
	template.UserData = cloud.Secret(secret.Data["userData"])
	template.AdminPassword = cloud.Secret(secret.Data["adminPassword"])
	if template.CustomData == "" && template.UserData == "" && template.AdminPassword == "" {
		return nil, fmt.Errorf("bootstrap Secret %s has none of the keys customData, userData and adminPassword", key)
	}
	return &template, nil
}
