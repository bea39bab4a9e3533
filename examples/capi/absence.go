package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/examples/capi/api/v1alpha1"
	"github.com/azpool/azpool/pool"
)

const (
	// deniedAnnotation is the span, on Azure's clock, in which no read has found an AzpoolMachine's VM.
	deniedAnnotation = prefix + "not-found"
	// longestFalse404 is how long Azure may deny a VM that exists.
	longestFalse404 = 5 * time.Minute
	// A span grows in steps of denialStep, since each patch brings another pass, and begins anew after longestUnread.
	denialStep, longestUnread = 30 * time.Second, 3 * time.Minute
)

// isGone judges an AzpoolMachine whose VM is no member. After a restart a list may lack a VM that serves, and
// Cluster API deletes the Node of one that is given up. So one 404 will do only where there is no Node to lose.
func (p *pass) isGone(ctx context.Context, am *v1alpha1.AzpoolMachine) (bool, error) {
	if am.DeletionTimestamp != nil && am.Status.VM != nil && am.Status.VM.Phase == pool.PhaseDeleting {
		return true, nil
	}
	var hasNode, ready, denied bool
	var err error
	if p.workload != nil {
		hasNode, ready, err = p.workload.nodeState(ctx, am.Spec.ProviderID)
	}
	if !ready && err == nil {
		denied, err = p.isDenied(ctx, am)
	}
	switch {
	case err != nil:
		return false, err
	case !denied:
		return false, patch(ctx, p.client, am, func() { delete(am.Annotations, deniedAnnotation) })
	case !hasNode:
		return true, nil
	}
	span, lasting := withDenial(am.Annotations[deniedAnnotation], p.backend.ServerTime())
	if lasting {
		return true, nil
	}
	return false, patch(ctx, p.client, am, func() { metav1.SetMetaDataAnnotation(&am.ObjectMeta, deniedAnnotation, span) })
}

// withDenial adds a 404 to a span of them, and reports whether that has become too long to be false.
func withDenial(span string, now time.Time) (_ string, lasting bool) {
	from, to, _ := strings.Cut(span, "/")
	first, firstErr := time.Parse(time.RFC3339, from)
	last, lastErr := time.Parse(time.RFC3339, to)
	if firstErr != nil || lastErr != nil || now.Sub(last).Abs() > longestUnread || first.After(last) {
		first, last = now, now
	} else if now.Sub(last) >= denialStep {
		last = now
	}
	return first.UTC().Format(time.RFC3339) + "/" + last.UTC().Format(time.RFC3339), now.Sub(first) >= longestFalse404
}

func (p *pass) isDenied(ctx context.Context, am *v1alpha1.AzpoolMachine) (bool, error) {
	id, err := cloud.ParseProviderID(am.Spec.ProviderID)
	if err != nil {
		return false, fmt.Errorf("AzpoolMachine %s: spec.providerID: %w", am.Name, err)
	}
	read := p.backend.GetInstance
	if id.Is(cloud.TypeVM) {
		read = p.backend.GetVM
	}
	if _, err = read(ctx, id); errors.Is(err, cloud.NotFound) {
		return true, nil
	}
	return false, err
}
