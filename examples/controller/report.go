package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/examples/controller/api/v1alpha1"
	"github.com/azpool/azpool/pool"
)

const (
	reasonNoBootstrap pool.Reason = "NoBootstrapData"
	// maxNote is the API server's limit on the text of an event, in bytes.
	maxNote = 1024
)

// report records a pass in events and, if anything changed, in the status.
func (r *reconciler) report(ctx context.Context, np *v1alpha1.NodePool, res pool.Result) error {
	r.announce(np, res)

	status := v1alpha1.NodePoolStatus{Status: res.Status, ObservedGeneration: np.Generation, RolledOut: np.Status.RolledOut}
	// An empty pool proves nothing of its template.
	if res.Done && len(res.Members) > 0 {
		status.RolledOut = releaseOf(np)
	}
	if equality.Semantic.DeepEqual(status, np.Status) {
		return nil
	}
	// An update would lose to any edit made during the pass, and a merge patch would
	// drop the nulls in a template's overrides.
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": np.UID},
		{"op": "add", "path": "/status", "value": status},
	})
	if err != nil {
		return err
	}
	return r.client.Status().Patch(ctx, np, client.RawPatch(types.JSONPatchType, patch))
}

// announce emits an event for each kind of action in a pass, and for each
// condition that has become true or has a new reason.
func (r *reconciler) announce(np *v1alpha1.NodePool, res pool.Result) {
	emit := func(kind, reason, action, note string) {
		r.events.Eventf(np, nil, kind, reason, action, "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
	}
	notes := map[pool.Verb][]string{}
	for _, action := range res.Actions {
		notes[action.Verb] = append(notes[action.Verb], fmt.Sprintf("%s %s: %s", action.Verb, action.Target, action.Reason))
	}
	for verb, lines := range notes {
		emit(corev1.EventTypeNormal, "Started", string(verb), strings.Join(lines, "; "))
	}

	for _, now := range res.Status.Conditions {
		before := np.Status.Condition(now.Type)
		if now.Status != pool.True || before.Status == pool.True && before.Reason == now.Reason {
			continue
		}
		kind := corev1.EventTypeNormal
		if now.Type == pool.Stalled || now.Type == pool.Degraded || now.Type == pool.Throttled {
			kind = corev1.EventTypeWarning
		}
		emit(kind, string(now.Reason), string(now.Type), strings.TrimSuffix(string(now.Type)+": "+now.Message, ": "))
	}
}

// stalled is the result of a pass that could not begin. The next pass that does
// sets the condition anew.
func stalled(status pool.Status, cause error) pool.Result {
	condition := status.Condition(pool.Stalled)
	if condition.Status != pool.True {
		condition.LastTransitionTime = time.Now().UTC().Format(time.RFC3339)
	}
	condition.Status, condition.Reason, condition.Message = pool.True, reasonNoBootstrap, cause.Error()
	status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), func(c pool.Condition) bool { return c.Type == pool.Stalled })
	status.Conditions = append(status.Conditions, condition)
	return pool.Result{Status: status}
}
