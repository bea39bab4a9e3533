package azure

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
)

func TestAnOperationSurvivesARestart(t *testing.T) {
	before := newRig(t, answer{status: 202, header: headers("Azure-AsyncOperation", "https://example.test"+pollPath, "Location", publicOrigin+pollPath+"&monitor=true")})
	op := must(before.DeleteVM(t.Context(), vmID))
	equal(t, "requests", len(before.sent), 1)

	after := newRig(t, answer{body: `{"status":"InProgress"}`, header: headers("Retry-After", "35")})
	equal(t, "progress", must(after.Poll(t.Context(), op)), cloud.Progress{RetryAfter: 35 * time.Second})
	equal(t, "URL", after.last().URL.String(), publicOrigin+pollPath)
}

func TestOnlyTheStatusDecides(t *testing.T) {
	type outcome struct {
		Done bool
		Kind cloud.ErrorKind
		Code string
	}
	for body, want := range map[string]outcome{
		`{"status":"InProgress","error":{"code":"EtagMismatch"}}`:      {},
		`{"status":"CreatingAgentPool: 0/1 nodes completed"}`:          {},
		`{"status":"succeeded","error":{"code":"NotLatestOperation"}}`: {Done: true},
		`{"status":"Failed"}`:   {true, cloud.UnknownOutcome, "Failed"},
		`{"status":"Canceled"}`: {true, cloud.Conflict, "Canceled"},
		`{"status":"Failed","error":{"code":"AllocationFailed"}}`:                                                      {true, cloud.NoCapacity, "AllocationFailed"},
		`{"status":"Failed","error":{"code":"NotFound"}}`:                                                              {true, cloud.UnknownOutcome, "NotFound"},
		`{"status":"Failed","error":{"code":"InvalidParameter"}}`:                                                      {true, cloud.Invalid, "InvalidParameter"},
		`{"status":"Failed","error":{"code":"OperationNotAllowed","message":"Total Regional Cores quota"}}`:            {true, cloud.OverQuota, "OperationNotAllowed"},
		`{"status":"Canceled","error":{"code":"OperationPreempted"}}`:                                                  {true, cloud.Conflict, cloud.CodePreempted},
		`{"status":"Failed","error":{"message":"Operation execution has been preempted by a more recent operation."}}`: {true, cloud.Conflict, cloud.CodePreempted},
	} {
		progress := must(newRig(t, answer{body: body}).Poll(t.Context(), pollPath))
		got := outcome{Done: progress.Done}
		if progress.Failure != nil {
			got.Kind, got.Code = progress.Failure.Kind, progress.Failure.Code
		}
		equal(t, body, got, want)
	}
}

func TestAFailedPollSaysNothingOfTheOperation(t *testing.T) {
	for _, test := range []struct {
		answer
		kind cloud.ErrorKind
	}{
		{answer{body: "{}"}, cloud.NotFound},
		{answer{}, cloud.NotFound},
		{armError(404, "OperationNotFound", ""), cloud.NotFound},
		{armError(404, "SubscriptionNotFound", ""), cloud.Denied},
		{answer{body: "<html>"}, cloud.UnknownOutcome},
		{answer{status: 504, body: `{"status":"Failed"}`}, cloud.UnknownOutcome},
		{answer{status: 429}, cloud.Throttled},
	} {
		progress, err := newRig(t, test.answer).Poll(t.Context(), pollPath)
		_ = wantKind(t, err, test.kind)
		equal(t, "progress", progress, cloud.Progress{})
	}
}

func TestAnOperationWithOnlyALocation(t *testing.T) {
	r := newRig(t, answer{status: 202, header: headers("Location", publicOrigin+pollPath)}, answer{status: 202}, answer{status: 204}, armError(409, "AllocationFailed", ""))
	op := must(r.DeleteVM(t.Context(), vmID))
	equal(t, "running", must(r.Poll(t.Context(), op)), cloud.Progress{})
	equal(t, "finished", must(r.Poll(t.Context(), op)), cloud.Progress{Done: true})
	_ = wantKind(t, must(r.Poll(t.Context(), op)).Failure, cloud.NoCapacity)
}

func TestAFinishedNetworkWriteNeedsNoPoll(t *testing.T) {
	for state, want := range map[string]cloud.Operation{"Succeeded": "", "Updating": pollPath} {
		r := newRig(t, answer{status: 201, body: `{"properties":{"provisioningState":"` + state + `"}}`, header: headers("Azure-AsyncOperation", publicOrigin+pollPath)})
		equal(t, state, must(r.CreatePart(t.Context(), cloud.NewPart{ID: ipID, Location: "westeurope"})), want)
		equal(t, "a VM's operation", must(r.TagVM(t.Context(), cloud.VM{ID: vmID}, nil)), pollPath)
	}
	equal(t, "progress", must(newRig(t).Poll(t.Context(), "")), cloud.Progress{Done: true})
}

func TestAnUnusableLinkLeavesTheOutcomeUnknown(t *testing.T) {
	r := newRig(t, answer{status: 202, header: headers("Azure-AsyncOperation", publicOrigin+string(vmID))})
	_ = wantKind(t, errOf(r.DeleteVM(t.Context(), vmID)), cloud.UnknownOutcome)
}
