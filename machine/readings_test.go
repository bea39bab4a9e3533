package machine_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

const spell = 5 * time.Minute

// wrongReadings are the ways in which reads mislead, alone and together.
var wrongReadings = map[string][]fake.Fault{
	"VM missing":       {fake.MissingReads(requestsTo(http.MethodGet, "/virtualMachines/", 0), spell)},
	"all missing":      {fake.MissingReads(fake.Requests{}, spell)},
	"fields left out":  {fake.PartialReads(fake.Requests{}, spell)},
	"lists lag":        {fake.StaleLists(fake.Requests{}, time.Hour)},
	"missing and lag":  {fake.MissingReads(fake.Requests{}, spell), fake.StaleLists(fake.Requests{}, time.Hour)},
	"left out and lag": {fake.PartialReads(fake.Requests{}, spell), fake.StaleLists(fake.Requests{}, time.Hour)},
}

// underWrongReadings plays a scenario on a new machine and on an old one.
func underWrongReadings(t *testing.T, switches fake.Switches, play func(r *rig, mislead func())) {
	for name, faults := range wrongReadings {
		for _, age := range []time.Duration{0, 2 * time.Hour} {
			t.Run(name+"/"+age.String(), func(t *testing.T) {
				r := newFullRig(t, switches)
				r.must(create)
				r.ok(r.refresh())
				r.azure.Advance(age)
				play(r, func() { r.azure.Inject(faults...) })
			})
		}
	}
}

func TestDeleteIsDoneOnlyWhenAllIsGoneWhateverReadsSay(t *testing.T) {
	for world, switches := range awkwardSwitches {
		for _, lost := range []bool{false, true} {
			t.Run(world, func(t *testing.T) {
				underWrongReadings(t, switches, func(r *rig, mislead func()) {
					if mislead(); lost {
						r.crash()
					}
					r.finish(remove)
					r.holds()
				})
			})
		}
	}
}

func TestReadsThatTurnWrongDuringADeleteLeaveNothing(t *testing.T) {
	for _, restart := range []bool{false, true} {
		underWrongReadings(t, fake.Switches{CascadeSkipped: true}, func(r *rig, mislead func()) {
			_, err := r.step(remove)
			r.ok(err)
			if mislead(); restart {
				r.skewClock(11 * time.Minute)
			}
			r.finish(remove)
			r.holds()
		})
	}
}

func TestDisksOfAnImageGoThoughNoListShowsThem(t *testing.T) {
	r := newRig(t, fake.Switches{})
	r.azure.Inject(fake.ImageWithDisks(r.spec.Template.Image), fake.StaleLists(fake.Requests{}, time.Hour))
	r.must(create)
	r.must(remove)
	r.holds()
}

func TestMachineThatExistsIsNeitherAbsentNorForgottenNorMadeTwice(t *testing.T) {
	underWrongReadings(t, fake.Switches{}, func(r *rig, mislead func()) {
		known := r.status
		mislead()
		for range 20 {
			exists, err := r.manager.Exists(t.Context(), r.spec)
			r.that(exists || err != nil && !errors.Is(err, cloud.NotFound), "Exists gave %t, %v", exists, err)
			r.that(!errors.Is(r.refresh(), cloud.NotFound), "Refresh says that the VM is gone")
			_, _ = r.step(create) // It may fail while it cannot read.
			r.equal("what is known", []any{known.ProviderID, known.VMID, true}, []any{r.status.ProviderID, r.status.VMID, r.status.Created.True})
			r.azure.Advance(20 * time.Second)
		}
		r.holds(everyPart...)
		r.equal("VMs ever made", 1, len(r.azure.AllVMs()))
	})
}

func TestMachineThatIsGoneIsSaidToBeSoInTheEnd(t *testing.T) {
	underWrongReadings(t, fake.Switches{}, func(r *rig, mislead func()) {
		mislead()
		r.ok(r.azure.Outsider().DeleteVM("web-1"))
		exists, err := true, error(nil)
		for range 15 {
			r.azure.Advance(time.Minute)
			exists, err = r.manager.Exists(t.Context(), r.spec)
			_ = r.refresh() // The status tells.
		}
		r.that(!exists && err == nil && r.status.Created.Reason == machine.ReasonMissing, "exists = %t, %v, with %+v", exists, err, r.status)
		r.finish(create)
		r.holds(everyPart...)
	})
}

func TestRunningVMIsNotDeletedForAPowerStateThatAReplyLacks(t *testing.T) {
	r := newRig(t, fake.Switches{})
	r.must(create)
	r.azure.Inject(fake.ExtensionFails("web-1"))
	until := r.azure.Now().Add(spell)
	r.doctor().change = func(vm *cloud.VM) {
		if r.azure.Now().Before(until) {
			vm.Power = ""
		}
	}
	r.finish(create)
	r.equal("VMs ever made", 1, len(r.azure.AllVMs()))
}

func TestOldStatusDoesNotEndTheDeleteOfANewerVMThatNoListShows(t *testing.T) {
	r := newRig(t, fake.Switches{})
	r.must(create)
	_, err := r.step(remove)
	r.ok(err)
	old := r.status
	r.must(remove)
	r.azure.Advance(10 * time.Minute)
	r.must(create)
	r.azure.Inject(fake.StaleLists(fake.Requests{}, 5*time.Minute))
	r.status = old
	r.must(remove)
	r.holds()
}

func TestDeleteTellsOfAVMThatItMayNotDelete(t *testing.T) {
	for name, tags := range map[string]cloud.Tags{
		"untagged":      nil,
		"another pool":  cloud.PoolRef{Owner: "prod", Pool: "db"}.Tags(),
		"another owner": cloud.PoolRef{Owner: "staging", Pool: "web"}.Tags(),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Switches{})
			r.must(create)
			r.ok(r.refresh())
			vm, err := r.azure.GetVM(t.Context(), id(cloud.TypeVM, "web-1"))
			r.ok(err)
			_, err = r.azure.TagVM(t.Context(), vm, tags)
			r.ok(err)
			before := r.azure.Counts()
			result, err := r.step(remove)
			r.that(!result.Done && err != nil && cloud.AsError(err).Code == "OwnedByOther" && strings.Contains(err.Error(), "web-1"), "got %+v, %v", result, err)
			r.equal("writes", 0, r.azure.WritesSince(before))
		})
	}
}

func TestDeleteNamesANeighboursVMOfTheSameName(t *testing.T) {
	r := newRig(t, fake.Switches{})
	neighbour := r.another("web-1")
	neighbour.spec.Pool.Owner = "staging"
	neighbour.must(create)
	result, err := r.step(remove)
	r.ok(err)
	r.equal("left", plain, namesOf(result.Left))
	r.that(result.Done && strings.Contains(result.Status.Warning, "staging/web"), "got %+v", result)
}

func TestAvailabilitySetIsNotWrittenOverOnAFalseAbsence(t *testing.T) {
	r := newRig(t, fake.Switches{})
	r.spec.Zone = ""
	set := r.plant(cloud.TypeAvailabilitySet, "prod_web-as", cloud.Tags{"team": "red"})
	r.azure.Inject(fake.MissingReads(fake.Requests{}, spell))
	r.finish(create)
	r.azure.ClearFaults()
	r.equal("tags", cloud.Tags{"team": "red"}, r.part(set).Tags)
}

func TestSweepIsNotCleanOnAFalseAbsence(t *testing.T) {
	r := newFullRig(t, fake.Switches{CascadeSkipped: true})
	r.orphan()
	r.azure.Inject(fake.MissingReads(fake.Requests{}, time.Minute))
	r.that(r.sweepToTheEnd(ours).Clean(), "the last sweep is not clean")
	r.holds()
}

func TestSweepMeasuresAgeOnTheClockThatWroteTheTag(t *testing.T) {
	r := newRig(t, fake.Switches{CascadeSkipped: true})
	r.skewClock(30 * time.Minute)
	r.orphan()
	result := r.sweep(machine.SweepOptions{Group: "Prod", Owner: "prod", MinAge: 20 * time.Minute})
	r.equal("deleted", []string{}, namesOf(result.Deleted))
}
