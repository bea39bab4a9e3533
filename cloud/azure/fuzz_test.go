package azure

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/azpool/azpool/cloud"
)

// FuzzReply checks that whatever is read can be updated, and that a list is never
// empty unless the reply says so.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{foreignSet.body, pageAnswer(2, "1").body, resource(poolID).body, resource(nicID).body, string(instancePage(1)), `{"value":[null]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r, ctx := newRig(t, answer{body: body}), t.Context()
		reads, writes := everyCall(ctx, r.Cloud)
		maps.Copy(reads, writes)
		for name, call := range reads {
			if err := call(); err != nil && !errors.Is(err, cloud.UnknownOutcome) && (name != "Poll" || !errors.Is(err, cloud.NotFound)) {
				t.Errorf("%s: got %v", name, err)
			}
		}
		if vms, err := r.ListInstances(ctx, setID); err == nil && len(vms) == 0 {
			var page struct{ Value []any }
			if json.Unmarshal([]byte(body), &page) != nil || page.Value == nil || len(page.Value) > 0 {
				t.Error("the reply was read as no instances")
			}
		}
		if set, err := r.GetScaleSet(ctx, setID); err == nil {
			_, _ = r.UpdateScaleSet(ctx, set, cloud.ScaleSetChange{Capacity: new(1), Template: new(fullTemplate())})
		}
		if pool, err := r.GetAgentPool(ctx, poolID); err == nil {
			_, _ = r.PutAgentPool(ctx, &pool, pool)
		}
	})
}

func FuzzError(f *testing.F) {
	f.Add(uint8(4), armError(0, "ResourceNotFound", token).body, "10", "Microsoft.Compute/LowCostGetResource;0")
	f.Add(uint8(29), tooMany("OperationNotAllowed", "LowCostGetResource").body, "Thu, 01 Jan 2026 00:00:30 GMT", ";,/;-1")
	f.Fuzz(func(t *testing.T, offset uint8, body, retry, left string) {
		status := 400 + int(offset)
		r := newRig(t, answer{status: status, body: body, header: headers("Retry-After", retry, "x-ms-ratelimit-remaining-resource", left)})
		err := cloud.AsError(errOf(r.GetVM(t.Context(), vmID)))
		if err == nil || err.Kind == "" || err.Kind == cloud.NotFound && status != 404 || (err.Kind == cloud.Throttled && status != 429) ||
			err.RetryAfter < 0 || err.RetryAfter > maxRetryAfter || strings.Contains(err.Error(), token) {
			t.Errorf("got %#v", err)
		}
	})
}

func FuzzOperation(f *testing.F) {
	f.Add(pollPath, `{"status":"Failed","error":{"code":"OperationPreempted"}}`)
	f.Add(locationMark+publicOrigin+pollPath, "")
	f.Add("//example.test"+pollPath, `{"status":7}`)
	f.Fuzz(func(t *testing.T, op, body string) {
		r := newRig(t, answer{body: body})
		progress, err := r.Poll(t.Context(), cloud.Operation(op))
		if err != nil && progress.Done || progress.Failure != nil && (!progress.Done || progress.Failure.Kind == "") {
			t.Errorf("got %+v and %v", progress, err)
		}
		for _, req := range r.sent {
			if !strings.HasPrefix(strings.ToLower(req.URL.String()), publicOrigin+"/subscriptions/"+subscription+"/") {
				t.Errorf("asked %s", req.URL)
			}
		}
	})
}

// FuzzMerge checks that a merge leaves the patch and what it does not name alone.
func FuzzMerge(f *testing.F) {
	for _, test := range mergeCases {
		f.Add([]byte(test[0]), []byte(test[1]))
	}
	f.Fuzz(func(t *testing.T, base, change []byte) {
		doc, err1 := parseDocument(base)
		patch, err2 := parseDocument(change)
		if err1 != nil || err2 != nil {
			return
		}
		doc.merge(patch)
		doc.merge(patch)
		equal(t, "patch", patch, must(parseDocument(change)))
		untouched := must(parseDocument(base))
		for key := range patch {
			maps.DeleteFunc(untouched, func(other string, _ any) bool { return strings.ToLower(other) == strings.ToLower(key) }) //nolint:staticcheck // Folding differs for some letters.
		}
		for key, value := range untouched {
			equal(t, key, doc[key], value)
		}
	})
}
