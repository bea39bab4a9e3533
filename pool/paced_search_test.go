package pool_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

// emptyBuckets is a backend that lets each absent VM be read once at a time.
type emptyBuckets struct {
	*fake.Cloud
	missed map[string]time.Time
}

func (b emptyBuckets) GetVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	if b.missed[id.Key()].Equal(b.Now()) {
		return cloud.VM{}, &cloud.Error{Kind: cloud.Throttled, RetryAfter: 5 * time.Second}
	}
	vm, err := b.Cloud.GetVM(ctx, id)
	if err != nil {
		b.missed[id.Key()] = b.Now()
	}
	return vm, err
}

func TestDeleteEndsThoughASearchNamesAVMTwice(t *testing.T) {
	t.Parallel()
	onMachines.running(t, 3, func(s scene) {
		ids := s.resources(cloud.TypeVM)
		runsOn.takesOver(s).finish(s.ReleasePass)
		s.Spec.Existing = &pool.Existing{IDs: ids, Adopt: true}
		s.Options.Parallel = 1
		s.Crash()
		s.Converge()
		s.Backend = emptyBuckets{s.Sim, map[string]time.Time{}}
		restarts.takesOver(s).deleteAll()
	})
}

// scarcePartReads is a backend that lets only a few parts be read at a time.
type scarcePartReads struct {
	*fake.Cloud
	reads map[time.Time]int
}

func (b scarcePartReads) GetPart(ctx context.Context, id cloud.ID) (cloud.Part, error) {
	if b.reads[b.Now()]++; b.reads[b.Now()] > 6 {
		return cloud.Part{}, &cloud.Error{Kind: cloud.Throttled, RetryAfter: time.Minute}
	}
	return b.Cloud.GetPart(ctx, id)
}

func TestDeleteEndsThoughItsSearchForPartsIsThrottledForLong(t *testing.T) {
	t.Parallel()
	onMachines.running(t, 12, func(s scene) {
		s.Backend, s.Options.Parallel = scarcePartReads{s.Sim, map[time.Time]int{}}, 1
		restarts.takesOver(s).deleteAll()
	})
}

func TestAPoolStaysAtRestThoughItsSearchForPartsIsThrottled(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.For(time.Hour)
		s.Backend, s.Options.Parallel = scarcePartReads{s.Sim, map[time.Time]int{}}, 1
		s.Restart()
		s.StaysQuiet(10 * time.Minute)
	})
}

// noPartReads is a backend that asks for ten minutes' patience with each read of a part.
type noPartReads struct {
	*fake.Cloud
	reads *int
}

func (b noPartReads) GetPart(context.Context, cloud.ID) (cloud.Part, error) {
	*b.reads++
	return cloud.Part{}, &cloud.Error{Kind: cloud.Throttled, RetryAfter: 10 * time.Minute}
}

func TestASearchForPartsAtRestWaitsAsLongAsAzureAsks(t *testing.T) {
	t.Parallel()
	onSingleVMs.running(t, 3, func(s scene) {
		s.For(time.Hour)
		reads := 0
		s.Backend, s.Options.Parallel = noPartReads{s.Sim, &reads}, 1
		s.Restart()
		s.For(9 * time.Minute)
		s.equal("reads within the wait", reads, 1)
		s.For(3 * time.Minute)
		s.equal("reads after it", reads, 2)
	})
}

func TestAScalersPoolStaysAtRestThoughItsReadsTakeTwoPasses(t *testing.T) {
	t.Parallel()
	onMachines.absent(t, 130, func(s scene) {
		s.withoutDrain(nil)
		s.settle()
		s.handToScaler()
		s.For(10 * time.Minute)
		s.Restart()
		s.StaysQuiet(5 * time.Minute)
	})
}

func TestDeleteAsksEachWitnessOnceAPassHoweverManyDisksWereReleased(t *testing.T) {
	t.Parallel()
	onMachines.switched(t, 20, fake.Switches{CascadeSkipped: true}, func(s scene) {
		s.Spec.Zones = nil
		s.settle()
		runsOn.takesOver(s).finish(s.ReleasePass)
		for _, vm := range s.Sim.VMs() {
			s.ok(s.Sim.Outsider().DeleteVM(vm.UID))
		}
		s.Sim.Advance(time.Hour)
		s.Crash()
		most := 0
		for range 10 {
			requests := s.requestsIn(func() { s.DeletePass() })
			most = max(most, len(slices.DeleteFunc(requests, func(e fake.Event) bool { return !cloud.ID(e.Path).Is(cloud.TypeAvailabilitySet) })))
			s.Sim.Advance(s.Last.RequeueAfter)
		}
		s.within("reads of availability sets in a pass", most, 1, 8)
	})
}
