package machine_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

var ours = machine.SweepOptions{Group: "Prod", Owner: "prod", AnyAge: true}

func (r *rig) tagsNow() cloud.Tags {
	return r.spec.Pool.Tags().With(cloud.Tags{"azpool-created": r.azure.Now().Format(time.RFC3339)})
}

func (r *rig) plantVMO(name string, tags cloud.Tags) {
	_, err := r.azure.CreateScaleSet(r.Context(), cloud.ScaleSet{
		ID: id(cloud.TypeScaleSet, name), Location: "westeurope", Orchestration: cloud.Flexible, FaultDomains: 1, Tags: tags,
	})
	r.ok(err)
	r.azure.Advance(time.Minute)
}

// orphan leaves the parts of a machine whose VM someone deleted.
func (r *rig) orphan() {
	r.must(create)
	r.ok(r.azure.Outsider().DeleteVM(r.spec.Name))
	r.azure.Advance(10 * time.Minute)
}

func (r *rig) sweep(opts machine.SweepOptions) machine.SweepResult {
	r.Helper()
	result, err := r.manager.Sweep(r.Context(), opts)
	r.ok(err)
	return result
}

func (r *rig) sweepToTheEnd(opts machine.SweepOptions) machine.SweepResult {
	r.Helper()
	for range 50 {
		result := r.sweep(opts)
		if result.RequeueAfter == 0 {
			return result
		}
		r.azure.Advance(result.RequeueAfter)
	}
	r.Fatal("the sweep does not end")
	return machine.SweepResult{}
}

func TestSweepTakesEveryKindOfOrphanAndDryRunOnlyNamesThem(t *testing.T) {
	r := newFullRig(t, fake.Switches{CascadeSkipped: true})
	r.orphan()
	r.plantVMO("vmo", r.tagsNow())
	r.azure.Inject(fake.UpperCase())
	dry, before := ours, r.azure.Counts()
	dry.DryRun = true
	result := r.sweep(dry)
	r.equal("found", []string{"prod_web-as", "vmo", "web-1-data-0", "web-1-ip", "web-1-nic", "web-1-os"}, namesOf(result.Found))
	r.that(r.azure.WritesSince(before) == 0 && len(result.Deleted) == 0 && !result.Clean(), "the dry run gave %+v", result)

	r.that(r.sweepToTheEnd(ours).Clean(), "the last sweep is not clean")
	r.holds()
}

func TestSweepSparesWhatIsInUseKeptOrNotOurs(t *testing.T) {
	r := newFullRig(t, fake.Switches{})
	r.plantVMO("occupied", r.tagsNow())
	member := r.another("member")
	member.spec.ScaleSetID = id(cloud.TypeScaleSet, "occupied")
	member.must(create)
	r.must(create)
	r.plantVMO("kept", r.tagsNow())
	r.plantVMO("untagged", nil)
	r.plant(cloud.TypeNIC, "other-owner", cloud.PoolRef{Owner: "prod2", Pool: "web"}.Tags())
	r.plant(cloud.TypeNIC, "other-pool", cloud.PoolRef{Owner: "prod", Pool: "web2"}.Tags())
	copied := r.part(id(cloud.TypeDisk, "web-1-os")).Tags
	r.plantDisk("web-1-os-copy", copied)
	r.plantDisk("backup-os", copied)
	r.plantDisk("copy-of-adopted", r.spec.Pool.Tags().With(cloud.Tags{"azpool-adopted": "adopted"}))
	r.plantDisk("untagged-os", nil)
	r.ok(r.azure.Outsider().AttachDisk("web-1", r.plantDisk("gone-data-1", r.spec.Pool.Tags())))

	opts, before := ours, r.azure.Counts()
	opts.Pool, opts.Keep = "web", func(id cloud.ID) bool { return id.Name() == "kept" }
	result := r.sweep(opts)
	r.that(len(result.Found) == 0 && result.RequeueAfter == 0 && r.azure.WritesSince(before) == 0, "got %+v", result)
	for _, pending := range result.Pending {
		r.that(pending.Reason == machine.PendingInUse && pending.ID.Name() != "gone-data-1", "pending: %+v", pending)
	}
}

func TestSweepKnowsDisksByTagAndOnlyReportsThoseKnownByName(t *testing.T) {
	r := newRig(t, fake.Switches{CascadeSkipped: true, DisksUntagged: true})
	r.plantDisk("adopted", r.spec.Pool.Tags().With(cloud.Tags{"azpool-adopted": "adopted"}))
	r.plantDisk("web-2-os", cloud.PoolRef{Owner: "staging"}.Tags())
	r.plantDisk("db-os", nil)
	r.plantDisk("web-3-os", nil)
	r.orphan()
	opts := ours
	opts.OwnsVMName = func(name string) bool { return strings.HasPrefix(name, "web-") }
	r.equal("left", []string{"web-3-os"}, namesOf(r.sweepToTheEnd(opts).Left))
	r.holds("web-2-os", "web-3-os", "db-os")
}

func TestSweepWaitsForAgeAndReservation(t *testing.T) {
	r := newRig(t, fake.Switches{})
	ageless := r.plant(cloud.TypeNIC, "ageless", r.spec.Pool.Tags())
	r.azure.Inject(fake.Quota(0))
	r.that(errors.Is(r.untilError(create), cloud.OverQuota), "the VM was not refused")
	opts, nic := ours, id(cloud.TypeNIC, "web-1-nic")
	opts.MinAge, opts.AnyAge = time.Minute, false
	for _, want := range []struct {
		reason machine.PendingReason
		delay  time.Duration
	}{{machine.PendingTooYoung, time.Minute}, {machine.PendingReserved, 30 * time.Second}} {
		result := r.sweep(opts)
		r.equal("pending", []machine.Pending{{ageless, machine.PendingAgeUnknown}, {nic, want.reason}}, result.Pending)
		r.equal("delay", want.delay, result.RequeueAfter)
		r.azure.Advance(result.RequeueAfter)
	}
	r.sweepToTheEnd(opts)
	r.holds("ageless")
}

func TestSweepDeletesNothingOnAStaleList(t *testing.T) {
	r := newRig(t, fake.Switches{})
	nic := r.plant(cloud.TypeNIC, "handed-over", r.tagsNow())
	_, err := r.azure.TagPart(t.Context(), r.part(nic), cloud.PoolRef{Owner: "staging"}.Tags())
	r.ok(err)
	r.azure.Advance(time.Second)
	r.azure.Inject(fake.StaleLists(fake.Requests{}, 20*time.Second))
	opts, before := ours, r.azure.Counts()
	opts.Kinds = []cloud.ResourceType{cloud.TypeNIC}
	r.that(r.sweep(opts).Clean(), "the NIC is still taken for ours")
	r.equal("one list and one read", 2, r.azure.Counts().Requests-before.Requests)
}

func TestSweepGoesOnAfterAFailureAndBoundsItsWork(t *testing.T) {
	r := newRig(t, fake.Switches{})
	for i := range 60 {
		r.plant(cloud.TypeNIC, fmt.Sprintf("nic-%02d", i), r.tagsNow())
	}
	r.azure.Inject(fake.ThrottleRequests(fake.Nth(2), time.Minute))
	before := r.azure.Counts()
	result := r.sweep(ours)
	r.that(result.RequeueAfter == time.Minute && r.azure.Counts().Requests-before.Requests == 2, "after a throttle: %+v", result)

	r.azure.Advance(time.Minute)
	r.azure.Inject(fake.FailRequests(requestsTo(http.MethodDelete, "nic-00", 0), http.StatusForbidden, "AuthorizationFailed"))
	result, err := r.manager.Sweep(t.Context(), ours)
	r.that(errors.Is(err, cloud.Denied), "got %v", err)
	r.equal("found, deleted, pending", []int{60, 49, 11}, []int{len(result.Found), len(result.Deleted), len(result.Pending)})

	r.azure.DeleteGroup("Prod")
	r.that(r.sweep(ours).Clean(), "a missing group is not clean")
}

func TestSweepRefusesToRunWithoutAnOwner(t *testing.T) {
	r := newRig(t, fake.Switches{})
	_, err := r.manager.Sweep(t.Context(), machine.SweepOptions{Group: "Prod"})
	r.that(errors.Is(err, cloud.Invalid) && r.azure.Counts().Requests == 0, "got %v", err)
}
