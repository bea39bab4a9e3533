package machine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

func inAwkwardWorlds(t *testing.T, play func(r *rig)) {
	for name, switches := range awkwardSwitches {
		t.Run(name, func(t *testing.T) { play(newRig(t, switches)) })
	}
}

// skewed is a controller's clock that is off.
type skewed struct {
	cloud.Clock
	by time.Duration
}

func (c skewed) Now() time.Time { return c.Clock.Now().Add(c.by) }

func (r *rig) skewClock(by time.Duration) {
	manager, err := machine.New(r.backend, &machine.Options{Clock: skewed{r.azure.Clock(), by}})
	r.ok(err)
	r.manager = manager
}

// deleteFromOutside has someone else delete the VM.
func (r *rig) deleteFromOutside() {
	r.ok(r.azure.Outsider().DeleteVM(r.spec.Name))
	r.azure.Advance(time.Hour)
}

func TestDeleteTakesTheDisksOfAnImage(t *testing.T) {
	inAwkwardWorlds(t, func(r *rig) {
		r.azure.Inject(fake.ImageWithDisks(r.spec.Template.Image, 0, 2), fake.FailCreates(1, "OSProvisioningTimedOut"))
		r.finish(create)
		r.crash()
		r.must(remove)
		r.holds()
	})
}

func TestDisksOfAnImageGoAfterAnOutsideDelete(t *testing.T) {
	for name, clear := range map[string]func(*rig){
		"Delete": func(r *rig) { r.must(remove) },
		"Sweep":  func(r *rig) { r.sweepToTheEnd(machine.SweepOptions{Group: "Prod", Owner: "prod", MinAge: time.Minute}) },
	} {
		t.Run(name, func(t *testing.T) {
			inAwkwardWorlds(t, func(r *rig) {
				r.azure.Inject(fake.ImageWithDisks(r.spec.Template.Image))
				r.must(create)
				r.deleteFromOutside()
				r.crash()
				clear(r)
				r.holds()
			})
		})
	}
}

func TestNICVouchesForDisksThatWereNeverClaimed(t *testing.T) {
	for name, clear := range map[string]func(*rig){
		"Create": func(r *rig) { r.must(create); r.must(remove) },
		"Delete": func(r *rig) { r.must(remove) },
		"Sweep":  func(r *rig) { r.sweepToTheEnd(machine.SweepOptions{Group: "Prod", Owner: "prod", MinAge: time.Minute}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Switches{CascadeSkipped: true, DisksUntagged: true})
			r.spec.Template.DataDisks = []cloud.DataDisk{{LUN: 1, SizeGB: 8}}
			_, err := r.step(create)
			r.ok(err)
			r.crash()
			r.deleteFromOutside()
			r.azure.Inject(fake.ThrottleRequests(requestsTo(http.MethodDelete, "/disks/", 1), time.Minute))
			clear(r)
			r.holds()
		})
	}
}

func TestAStrangersDiskStaysWhateverTheClockSays(t *testing.T) {
	r := newRig(t, fake.Switches{})
	disk := r.plantDisk("web-1-os", nil)
	r.skewClock(r.part(disk).Created.Sub(r.azure.Now()))
	r.equal("code", "OwnedByOther", cloud.AsError(r.untilError(create)).Code)
	r.finish(remove)
	r.holds("web-1-os")
}

func TestAnOldStatusDoesNotTakeANeighboursDisk(t *testing.T) {
	r := newRig(t, fake.Switches{DisksUntagged: true})
	r.must(create)
	_, err := r.step(remove)
	r.ok(err)
	old := r.status
	r.must(remove)
	r.plantDisk("web-1-os", nil)
	r.status = old
	r.must(remove)
	r.holds("web-1-os")
}

func TestDiskThatSomeoneSetToDetachStays(t *testing.T) {
	for _, untagged := range []bool{false, true} {
		r := newRig(t, fake.Switches{CascadeSkipped: true, DisksUntagged: untagged})
		backend := r.doctor()
		r.spec.Template.DataDisks = []cloud.DataDisk{{LUN: 1, SizeGB: 8}}
		r.must(create)
		backend.change = func(vm *cloud.VM) { vm.DataDisks[0].DeletedWithVM = false }
		r.must(remove)
		r.azure.Advance(time.Hour)
		r.sweepToTheEnd(ours)
		r.holds("web-1-data-1")
	}
}

func TestOverrideMayNotKeepAPart(t *testing.T) {
	const disks = `{"properties":{"storageProfile":{"dataDisks":[%s]}}}`
	for _, test := range []struct {
		target         cloud.OverrideTarget
		patch, refusal string
	}{
		{"", fmt.Sprintf(disks, `{"name":"web-1-data-0","deleteOption":"Detach"}`), "properties.storageProfile.dataDisks[0].deleteOption"},
		{"", fmt.Sprintf(disks, `{"name":"web-1-data-0","DELETEOPTION":null}`), "dataDisks[0].DELETEOPTION"},
		{"", fmt.Sprintf(disks, `{"lun":1,"createOption":"Empty","diskSizeGB":8}`), "dataDisks[0].deleteOption"},
		{"", `{"properties":{"storageProfile":{"osDisk":{"deleteOption":"Detach"}}}}`, "osDisk.deleteOption"},
		{cloud.TargetPublicIP, `{"properties":{"deleteOption":"Detach"}}`, "properties.deleteOption"},
		{cloud.TargetNIC, `{"properties":{"ipConfigurations":[{"name":"primary","properties":{"publicIPAddress":{"properties":{"deleteOption":"detach"}}}}]}}`,
			"publicIPAddress.properties.deleteOption"},
		{"", fmt.Sprintf(disks, `{"name":"web-1-data-0","caching":"None"},{"lun":1,"createOption":"Empty","deleteOption":"delete"}`), ""},
		{"", fmt.Sprintf(disks, `{"lun":1,"createOption":"Attach","deleteOption":"Detach"},{"lun":2,"createOption":"FromImage"}`), ""},
	} {
		spec := newSpec()
		spec.Template.PublicIP, spec.Template.Overrides = true, []cloud.Override{{Target: test.target, Patch: json.RawMessage(test.patch)}}
		if err := spec.Validate(); (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s gave %v, want %q", test.patch, err, test.refusal)
		}
	}
}

func TestSweepByDefaultSparesAMachineThatIsBeingMade(t *testing.T) {
	r := newFullRig(t, fake.Switches{})
	r.doctor().beforeCreate = func() {
		result, err := r.manager.Sweep(context.Background(), machine.SweepOptions{Group: "Prod", Owner: "prod"})
		r.that(len(result.Deleted) == 0 && err == nil, "the sweep deleted %v, %v", namesOf(result.Deleted), err)
	}
	r.must(create)
	r.holds(everyPart...)
}

func TestReplacingAFailedVMClearsTheDisksOfItsImage(t *testing.T) {
	inAwkwardWorlds(t, func(r *rig) {
		r.azure.Inject(fake.ImageWithDisks(r.spec.Template.Image), fake.FailCreates(2, "OSProvisioningTimedOut"))
		r.finish(create)
		r.azure.Advance(time.Hour)
		r.equal("a VM, a NIC and two disks", 4, len(r.azure.Resources()))
	})
}
