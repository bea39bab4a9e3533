package azure

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
)

func tooMany(code, target string) answer {
	return answer{
		status: 429, header: headers("Retry-After", "120"),
		body: fmt.Sprintf(`{"error":{"code":%q,"details":[{"code":"TooManyRequests","target":%q}]}}`, code, target),
	}
}

func paced(err error) bool {
	return err != nil && (cloud.AsError(err).Code == cloud.CodePaced || cloud.AsError(err).Code == cloud.CodePaused)
}

func TestA429PausesThoseWhoShareItsBucket(t *testing.T) {
	emptyHeader := answer{status: 429, header: headers("Retry-After", "120",
		"x-ms-ratelimit-remaining-resource", "Microsoft.Compute/VmssQueuedVMOperations;0",
		"x-ms-ratelimit-remaining-resource", "Microsoft.Compute/HighCostGetVMScaleSetResource;0")}
	for name, test := range map[string]struct {
		answer
		held []string
	}{
		"ARM":           {tooMany("SubscriptionRequestsThrottled", ""), []string{"same set", "other set", "sets", "instance", "VM"}},
		"subscription":  {tooMany("OperationNotAllowed", "HighCostGetVMScaleSetSubscriptionMaximum"), []string{"same set", "other set", "sets"}},
		"time window":   {tooMany("OperationNotAllowed", "HighCostGetVMScaleSet30Min"), []string{"same set", "other set", "sets"}},
		"views":         {tooMany("OperationNotAllowed", "VMScaleSetVMViewsSubscriptionMaximum"), []string{"same set", "other set", "instance"}},
		"resource":      {tooMany("OperationNotAllowed", "HighCostGetVMScaleSetResource"), []string{"same set"}},
		"by the header": {emptyHeader, []string{"same set"}},
	} {
		r, ctx := newRig(t, test.answer, answer{body: `{"value":[]}`}), t.Context()
		equal(t, "delay", wantKind(t, errOf(r.ListInstances(ctx, setID)), cloud.Throttled).RetryAfter, 120*time.Second)
		r.advance(100 * time.Second)
		calls := []struct {
			name string
			err  error
		}{
			{"same set", errOf(r.ListInstances(ctx, idOf(cloud.TypeScaleSet, "WEB")))},
			{"other set", errOf(r.ListInstances(ctx, idOf(cloud.TypeScaleSet, "web2")))},
			{"sets", errOf(r.ListScaleSets(ctx, "rapid"))},
			{"instance", errOf(r.GetInstance(ctx, instanceOf("1")))},
			{"VM", errOf(r.GetVM(ctx, vmID))},
			{"delete", errOf(r.DeleteVM(ctx, vmID))},
		}
		var held []string
		for _, call := range calls {
			if paced(call.err) {
				held = append(held, call.name)
				equal(t, "time left", wantKind(t, call.err, cloud.Throttled).RetryAfter, 20*time.Second)
			}
		}
		equal(t, name, held, test.held)
		equal(t, "requests", len(r.sent), 1+len(calls)-len(held))
		r.advance(20 * time.Second)
		must(r.ListInstances(ctx, setID))
	}
}

func TestWhatIsNotThrottlingPausesNothing(t *testing.T) {
	r := newRig(t, armError(429, "RetryableError", ""), answer{status: 202, header: headers("x-ms-ratelimit-remaining-resource", "Microsoft.Compute/VmssQueuedVMOperations;0")})
	_ = wantKind(t, errOf(r.DeletePart(t.Context(), nicID)), cloud.Conflict)
	must(r.DeletePart(t.Context(), nicID))
	for range 30 {
		must(r.DeleteInstances(t.Context(), setID, []cloud.ID{instanceOf("1")}))
	}
}

// deleteVMs deletes distinct VMs until one is held back.
func deleteVMs(r *rig, t *testing.T) (count int, wait time.Duration) {
	for ; ; count++ {
		if _, err := r.DeleteVM(t.Context(), idOf(cloud.TypeVM, fmt.Sprint("vm", len(r.sent)))); err != nil {
			return count, wantKind(t, err, cloud.Throttled).RetryAfter
		}
	}
}

func TestAFifthOfASharedBucketIsLeftToOthers(t *testing.T) {
	r := newRig(t)
	burst, wait := deleteVMs(r, t)
	equal(t, "burst, of ARM's 200", burst, 160)
	r.advance(wait)
	one, _ := deleteVMs(r, t)
	equal(t, "after the wait", one, 1)
	r.advance(10 * time.Second)
	refill, _ := deleteVMs(r, t)
	equal(t, "refill, of ARM's 100", refill, 80)
}

func TestHeadersLowerTheBuckets(t *testing.T) {
	for _, header := range []http.Header{
		headers("x-ms-ratelimit-remaining-subscription-deletes", "45", "x-ms-ratelimit-remaining-subscription-global-deletes", "2999"),
		headers("x-ms-ratelimit-remaining-resource", "Microsoft.Compute/DeleteVMResource;11, Microsoft.Compute/DeleteVMSubscriptionMaximum;305"),
	} {
		r := newRig(t, answer{header: header}, answer{})
		count, _ := deleteVMs(r, t)
		equal(t, "requests down to the reserve", count, 1+5)
	}
}

func TestDeletesOfInstancesArePacedOnceAzureChargesTheSet(t *testing.T) {
	r := newRig(t, answer{header: headers("x-ms-ratelimit-remaining-resource", "Microsoft.Compute/VMScaleSetActionsResource;1")})
	must(r.DeleteInstances(t.Context(), setID, []cloud.ID{instanceOf("1")}))
	if _, err := r.DeleteInstances(t.Context(), setID, []cloud.ID{instanceOf("2")}); !paced(err) {
		t.Errorf("got %v", err)
	}
}

// serveTenPages is a set of 1,000 behind Azure's bucket of 30, which gains 10 a minute.
func serveTenPages(t *testing.T, r *rig) {
	tokens, filled := 30.0, r.time
	r.serve = func(req *http.Request) answer {
		if req.URL.Path != string(setID)+"/virtualMachines" {
			return resource(vmID)
		}
		tokens, filled = min(30, tokens+10*r.time.Sub(filled).Minutes())-1, r.time
		if tokens < 0 {
			t.Fatal("the set's bucket was overdrawn")
		}
		page, _ := strconv.Atoi(req.URL.Query().Get("page"))
		page = max(page, 1)
		a := pageAnswer((page+1)%11, strconv.Itoa(page))
		a.header = headers("x-ms-ratelimit-remaining-resource", fmt.Sprint("Microsoft.Compute/HighCostGetVMScaleSetResource;", int(tokens)))
		return a
	}
}

func TestAListIsAdmittedWhole(t *testing.T) {
	r := newRig(t)
	serveTenPages(t, r)
	lists := 0
	for end := r.time.Add(time.Hour); r.time.Before(end); {
		if vms, err := r.ListInstances(t.Context(), setID); err != nil {
			r.advance(wantKind(t, err, cloud.Throttled).RetryAfter)
		} else if lists++; len(vms) != 10 {
			t.Fatalf("got %d pages", len(vms))
		}
	}
	equal(t, "requests", len(r.sent), 10*lists)
	if lists < 60 {
		t.Errorf("%d lists in an hour, though the bucket refills for 60", lists)
	}
}

func TestSingleReadsDoNotStarveAList(t *testing.T) {
	r := newRig(t)
	serveTenPages(t, r)
	for range 2 {
		var err error
		for err == nil {
			_, err = r.GetVM(t.Context(), idOf(cloud.TypeVM, fmt.Sprint("vm", len(r.sent))))
		}
		r.advance(wantKind(t, err, cloud.Throttled).RetryAfter)
		equal(t, "pages", len(must(r.ListInstances(t.Context(), setID))), 10)
	}
}

func TestAClockSetBackDoesNotLengthenAPause(t *testing.T) {
	r := newRig(t, tooMany("SubscriptionRequestsThrottled", ""), resource(vmID))
	_, _ = r.GetVM(t.Context(), vmID)
	r.advance(-24 * time.Hour)
	r.advance(wantKind(t, errOf(r.GetVM(t.Context(), vmID)), cloud.Throttled).RetryAfter)
	equal(t, "time", r.time.Format(time.TimeOnly), "00:02:00")
	must(r.GetVM(t.Context(), vmID))
}

func TestStateOfIdleResourcesIsDropped(t *testing.T) {
	r := newRig(t)
	for i := range 3000 {
		must(r.DeleteVM(t.Context(), idOf(cloud.TypeVM, fmt.Sprint("vm", i))))
		r.advance(time.Second)
	}
	if kept := len(r.pacer.buckets); kept > 100 {
		t.Errorf("%d buckets are kept", kept)
	}
}

func TestConcurrentCallersShareOneBudget(t *testing.T) {
	r := newRig(t)
	var callers sync.WaitGroup
	for i := range 300 {
		callers.Go(func() {
			if _, err := r.DeleteVM(t.Context(), idOf(cloud.TypeVM, fmt.Sprint("vm", i))); err != nil && !errors.Is(err, cloud.Throttled) {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	equal(t, "requests", len(r.sent), 160)
}
