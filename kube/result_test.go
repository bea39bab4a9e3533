package kube_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/azpool/azpool/kube"
	"github.com/azpool/azpool/pool"
)

func TestRequeueKeepsTheDelayAndLosesNoError(t *testing.T) {
	var logged string
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	denied := errors.New("denied")

	result, err := kube.Requeue(ctx, pool.Result{RequeueAfter: time.Minute}, denied)
	must(t, err)
	equal(t, "delay", time.Minute, result.RequeueAfter)
	equal(t, "logged", true, strings.Contains(logged, "denied"))

	result, err = kube.Requeue(ctx, pool.Result{}, denied)
	wantError(t, err, "denied")
	equal(t, "delay", 0, result.RequeueAfter)
}

func TestSetConditionsIsValidAndQuiet(t *testing.T) {
	own := metav1.Condition{Type: "Bootstrapped", Status: metav1.ConditionTrue, Reason: "Found", LastTransitionTime: metav1.NewTime(joined)}
	conditions := []metav1.Condition{own}
	status := pool.Status{Conditions: []pool.Condition{
		{Type: pool.Ready, Status: pool.True, Reason: pool.ReasonAsExpected, LastTransitionTime: epoch.Format(time.RFC3339)},
		{Type: pool.Stalled, Status: pool.True, Reason: pool.ReasonAzureError, Message: strings.Repeat("€", 20_000)},
	}}
	equal(t, "changed at first", true, kube.SetConditions(&conditions, status, 7))
	equal(t, "changed again", false, kube.SetConditions(&conditions, status, 7))
	equal(t, "conditions", []metav1.Condition{
		own,
		{Type: "Ready", Status: metav1.ConditionTrue, Reason: "AsExpected", LastTransitionTime: metav1.NewTime(epoch), ObservedGeneration: 7},
	}, conditions[:2])
	must(t, validation.ValidateConditions(conditions, field.NewPath("conditions")).ToAggregate())
}
