package cloud_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/azpool/azpool/cloud"
)

func TestErrorText(t *testing.T) {
	for want, err := range map[string]error{
		"delete Web: conflict: Busy: try later (request 7)": &cloud.Error{
			Kind: cloud.Conflict, Op: "delete", Resource: setID, Code: "Busy", Message: "try later", RequestID: "7", Cause: errors.New("the raw reply"),
		},
		"unknown outcome: context canceled": cloud.AsError(context.Canceled),
		"template.size: is required":        &cloud.FieldError{Field: "template.size", Cause: "is required"},
	} {
		if err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestErrorMatchesItsKindAndCauseThroughWrapping(t *testing.T) {
	inner := &cloud.Error{Kind: cloud.Throttled, Cause: context.Canceled}
	err := fmt.Errorf("pool web: %w", inner)
	if !errors.Is(err, cloud.Throttled) || !errors.Is(err, context.Canceled) || errors.Is(err, cloud.NotFound) || cloud.AsError(err) != inner {
		t.Errorf("%v is misclassified", err)
	}
	if cloud.AsError(&cloud.FieldError{}).Kind != cloud.Invalid || errors.Is(&cloud.FieldError{}, cloud.Denied) {
		t.Error("a FieldError is not just Invalid")
	}
	if cloud.AsError(nil) != nil || cloud.AsError(errors.New("NotFound")).Kind != cloud.UnknownOutcome {
		t.Error("AsError misreads nil or a foreign error")
	}
}

func TestKindOfCode(t *testing.T) {
	for code, want := range map[string]cloud.ErrorKind{
		"ZonalAllocationFailed": cloud.NoCapacity,
		"SKUNOTAVAILABLE":       cloud.NoCapacity,
		"SubnetIsFull":          cloud.OverQuota,
		cloud.CodePreempted:     cloud.Conflict,
		"SubscriptionNotFound":  cloud.UnknownOutcome,
		"":                      cloud.UnknownOutcome,
	} {
		if got := cloud.KindOfCode(code); got != want {
			t.Errorf("KindOfCode(%q) = %q, want %q", code, got, want)
		}
	}
}

func TestSecretIsStoredButNotPrinted(t *testing.T) {
	const marker = "hunter2"
	template := cloud.Template{CustomData: marker, UserData: marker, AdminPassword: marker}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%.20s"} {
		fmt.Fprintf(&out, verb, template)
		fmt.Fprintf(&out, verb, &template)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "data", template.CustomData, "template", template)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "data", template.CustomData, "template", template)
	if strings.Contains(out.String(), marker) {
		t.Errorf("the secret was printed:\n%s", &out)
	}
	if stored, err := json.Marshal(template); err != nil || strings.Count(string(stored), marker) != 3 {
		t.Errorf("JSON lost a secret: %s, %v", stored, err)
	}
}
