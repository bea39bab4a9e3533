//go:build controlplane

package kube_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// watchEvictions counts the evictions that reach a webhook, which allows them all.
func (s *site) watchEvictions(app string) *atomic.Int64 {
	var seen, rehearsed atomic.Int64
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		if *req.DryRun {
			rehearsed.Add(1)
		} else {
			seen.Add(1)
		}
		return admission.Allowed("")
	})})
	s.t.Cleanup(server.Close)
	s.create(&registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "evictions.example.com",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: s.labels()},
			SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
			AdmissionReviewVersions: []string{"v1"},
		}},
	})
	s.until(func() string {
		err := s.api.SubResource("eviction").Create(s.t.Context(), &s.pods(app)[0], &policyv1.Eviction{}, client.DryRunAll)
		return unless(rehearsed.Load() > 0, "the webhook is not called: %v", err)
	})
	return &seen
}

// KubeVirt begins to migrate a VM when its webhook sees the eviction that the budget then refuses.
func TestAPodUnderASpentBudgetIsAskedForAtASlowRate(t *testing.T) {
	for name, budgets := range map[string]int{"one budget": 1, "two budgets": 2} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, atOnce)
			s.join("a")
			s.deploy("vm", 1)
			if first := s.protect("vm", 1); budgets == 2 {
				s.create(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "migration"}, Spec: first.Spec})
			}
			seen := s.watchEvictions("vm")
			s.restart(atOnce)

			for minute := range int64(3) {
				for range 6 {
					s.drainsTo("disruption budget")
					s.clock.advance(10 * time.Second)
				}
				equal(t, "evictions that the webhook saw", minute+1, seen.Load())
			}
			equal(t, "serving pods", 1, len(s.serving("vm")))
		})
	}
}
