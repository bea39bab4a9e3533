package inventory

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
)

func TestCapacityThatFallsOverInstancesNoListHasShownNeedsASecondReading(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	inv := New(now)
	set := cloud.ScaleSet{ID: cloud.NewID("s", "g", cloud.TypeScaleSet, "workers"), Capacity: new(2), Template: &cloud.Template{}, Provisioning: cloud.Updating}
	known := inv.AddSet(set, set.ID, now)
	known.OwesInstances = true
	for capacity, want := range map[int]Trust{1: IfRepeated, 2: Trusted, 3: Trusted} {
		read := set
		read.Capacity = &capacity
		if got, _ := inv.TrustCapacity(read, known, &set, now); got != want {
			t.Errorf("capacity %d: trust %d, want %d", capacity, got, want)
		}
	}
}

func TestACapacityAndAListThatIsTooOldDoNotEndOurDelete(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		listed int
		gone   bool
	}{"the list shows the other instance": {1, true}, "the list lacks both": {0, false}} {
		inv := New(now)
		id := cloud.NewID("s", "g", cloud.TypeScaleSet, "workers")
		set := inv.AddSet(cloud.ScaleSet{ID: id, Capacity: new(1), Provisioning: cloud.Succeeded}, id, now)
		vms := []cloud.VM{
			{ID: InstancesOf(id).ID(0), UID: "stays", Created: now.Add(-2 * time.Minute), Provisioning: cloud.Succeeded},
			{ID: InstancesOf(id).ID(1), UID: "goes", Created: now.Add(-time.Minute), Provisioning: cloud.Succeeded},
		}
		inv.Listed(List{Set: id, VMs: vms, At: now})
		going := inv.Find(vms[1].ID)
		inv.Deleted(going, now, false)
		going.Deletion = "ours"
		inv.Listed(List{Set: id, VMs: vms[:c.listed], At: now.Add(time.Minute)})
		inv.Compare(set, now.Add(time.Minute))
		if gone := inv.Find(going.ID) == nil; gone != c.gone {
			t.Errorf("%s: gone is %t", name, gone)
		}
	}
}
