package simulation

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// play tells one seed's story, and returns nil if every promise held.
func (r *run) play() (f *failure) {
	defer func() {
		if caught := recover(); caught != nil {
			var ours bool
			if f, ours = caught.(*failure); !ours {
				panic(caught)
			}
		}
	}()

	r.subjects = append(r.subjects, r.newSubject("prod", "web"))
	if r.chance(0.25) {
		neighbour := pick(r, cloud.PoolRef{Owner: "prod", Pool: "web2"}, cloud.PoolRef{Owner: "prod2", Pool: "web"}, cloud.PoolRef{Owner: "Prod", Pool: "web"})
		s := r.newSubject(neighbour.Owner, neighbour.Pool)
		// Owners that differ only in case would share the name of an availability set.
		if neighbour.Owner == "Prod" {
			s.spec.Zones = []string{"1", "2"}
		}
		r.subjects = append(r.subjects, s)
	}
	for _, s := range r.subjects {
		r.expect(s)
		shown, _ := json.Marshal(s.spec)
		r.say("wire=%t noDrain=%t %s", r.overWire, r.noDrain, shown)
	}
	r.restart()
	if r.chance(0.6) {
		r.converge()
	}

	r.unreliable()
	for range 1 + r.random.IntN(7) {
		if s := pick(r, r.subjects...); r.chance(0.55) {
			r.edit(s)
		} else {
			r.strike(s)
		}
		r.runFor(time.Duration(r.random.ExpFloat64() * float64(pick(r, 20*time.Second, 2*time.Minute, 5*time.Minute))))
	}

	if r.chance(0.85) {
		r.calm()
		r.converge()
		r.checkEndState()
		r.checkNothingIsReplaced()
		r.checkQuiet()
	} else {
		r.calm()
	}
	r.deleteAll()
	return nil
}

// unreliable turns on faults that strike requests, and crashes.
func (r *run) unreliable() {
	for _, fault := range []func(float64) fake.Fault{fake.Throttle, fake.ServerError, fake.LostReply} {
		if r.chance(0.35) {
			r.sim.Inject(fault(pick(r, 0.02, 0.1, 0.2)))
		}
	}
	if r.chance(0.5) {
		r.sim.Inject(fake.StaleList(pick(r, 0.1, 0.5, 1)))
	}
	for _, fault := range []fake.Fault{fake.UpperCase(), fake.PolicyTags(), fake.ExpireOperations()} {
		if r.chance(0.25) {
			r.sim.Inject(fault)
		}
	}
	r.crashChance = pick(r, 0, 0, 0.05, 0.3, 0.6)
	r.armCrashes()
	r.say("requests are unreliable; crash chance %v", r.crashChance)
}

// calm ends every fault.
func (r *run) calm() {
	r.sim.ClearFaults()
	r.crashChance = 0
	for _, vm := range r.sim.VMs() {
		_ = r.sim.Outsider().Cordon(vm.UID, false)
	}
	for _, s := range r.subjects {
		s.spec.Paused, s.due = false, r.sim.Now()
	}
	r.say("calm")
}

// strike makes one thing happen outside the controller.
func (r *run) strike(s *subject) {
	what := pick(r, "crash", "clock", "bad image", "failed creates", "full", "quota", "stuck", "unready", "outage", "evict", "lose",
		"failed but ready", "unreachable", "wrong capacity", "foreign", "foreign", "scale", "cordon")
	vms, outsider := r.vms(s), r.sim.Outsider()
	vms = slices.DeleteFunc(vms, func(vm fake.VM) bool { return vm.Deleting })
	if len(vms) == 0 {
		what = "crash"
	}
	var vm fake.VM
	if len(vms) > 0 {
		vm = pick(r, vms...)
	}
	r.say("strike %s/%s: %s %s", s.spec.Owner, s.spec.Name, what, vm.Name)

	switch rolled := s.spec.Kind != pool.KindAKS; {
	case what == "crash":
		r.die()
	case what == "clock":
		r.skew = pick(r, 0, 3*time.Second, -3*time.Second, 20*time.Minute, -20*time.Minute)
	case what == "bad image":
		r.sim.Inject(fake.BadImage(pooltest.ImageC))
	case what == "failed creates" && !r.hasAgentPool():
		r.sim.Inject(fake.FailCreates(1+r.random.IntN(3), pick(r, "AllocationFailed", "OSProvisioningTimedOut", "VMExtensionProvisioningError")))
	case what == "full":
		r.sim.Inject(pick(r, fake.ZoneFull("2"), fake.SizeFull(s.spec.Template.Size), fake.Room(1)))
	case what == "quota":
		r.sim.Inject(fake.Quota(pick(r, 0, 4, 8)))
	case what == "stuck":
		r.sim.Inject(fake.StuckDrain(1))
	case what == "unready":
		r.sim.Inject(fake.Unready(vm.UID, pick(r, time.Minute, 0)))
		r.noteUnseen(s)
	case what == "outage":
		r.sim.Inject(fake.Outage(pick(r, 2*time.Minute, 0)))
		r.noteUnseen(r.subjects...)
	// AKS does not replace a node that was deallocated.
	case what == "evict" && vm.Spot && (rolled || s.spec.Template.Spot.EvictionPolicy == cloud.EvictDelete):
		r.sim.Inject(fake.EvictVM(vm.UID))
		s.lastLoss = r.sim.Now()
	case what == "lose" && rolled && !s.spec.ExternalScaling:
		_ = outsider.DeleteVM(vm.UID)
		s.lastLoss = r.sim.Now().Add(vm.DeleteTime)
	case what == "failed but ready":
		r.sim.Inject(fake.FailedButReady(vm.UID, 2*time.Minute))
	case what == "unreachable":
		r.sim.Inject(fake.NodesUnreachable(time.Minute))
	case what == "wrong capacity":
		r.sim.Inject(fake.WrongCapacity(pick(r, 0, -1)))
	case what == "cordon":
		_ = outsider.Cordon(vm.UID, true)
	case what == "scale" && s.spec.Kind == pool.KindUniform:
		r.scaleFromOutside(s, vm.ScaleSetID)
	case what == "foreign" && s.spec.Kind == pool.KindUniform:
		prefix := "/subscriptions/" + r.sim.Subscription() + "/resourceGroups/other/providers/"
		_ = outsider.AddTag(vm.ScaleSetID, "theirs", "1")
		_ = outsider.AddExtension(vm.ScaleSetID, "theirs")
		_ = outsider.AddBackendPool(vm.ScaleSetID, cloud.ID(prefix+"Microsoft.Network/loadBalancers/lb/backendAddressPools/theirs"))
		_ = outsider.AddIdentity(vm.ScaleSetID, cloud.ID(prefix+"Microsoft.ManagedIdentity/userAssignedIdentities/theirs"))
	case what == "foreign" && rolled:
		_ = outsider.AddTag(vm.ID, "theirs", "1")
		_ = outsider.AttachDisk(vm.UID, cloud.NewID(r.sim.Subscription(), s.spec.ResourceGroup, cloud.TypeDisk, fmt.Sprint("pvc-", vm.Ordinal)))
	}
}

func (r *run) hasAgentPool() bool {
	return slices.ContainsFunc(r.subjects, func(s *subject) bool { return s.spec.Kind == pool.KindAKS })
}

// noteUnseen records a loss of health, which shows at once on a Node but late in a list.
func (r *run) noteUnseen(subjects ...*subject) {
	for _, s := range subjects {
		if r.noDrain {
			s.lastLoss = r.sim.Now()
		}
	}
}

// scaleFromOutside adds instances as an autoscaler does, by a capacity that it has just read.
func (r *run) scaleFromOutside(s *subject, id cloud.ID) {
	if slices.ContainsFunc(r.vms(s), func(vm fake.VM) bool { return vm.Deleting || vm.Failed }) {
		return
	}
	inSet := len(slices.DeleteFunc(r.vms(s), func(vm fake.VM) bool { return !vm.ScaleSetID.Equal(id) }))
	// Its write may fail a running create and make that instance again, which is its own doing.
	before := len(r.vms(s))
	_ = r.sim.Outsider().Scale(id, inSet+1+r.random.IntN(2))
	s.count += len(r.vms(s)) - before
}

// converge runs until every pool is done, retrying a revision that has halted.
func (r *run) converge() {
	for _, s := range r.subjects {
		s.last.Done = false
	}
	deadline := r.sim.Now().Add(12 * time.Hour)
	for {
		i := slices.IndexFunc(r.subjects, func(s *subject) bool { return !s.last.Done })
		if i < 0 {
			return
		}
		s := r.pass(deadline)
		if s == nil {
			s = r.subjects[i]
			r.fail(s, "never done: "+string(s.status.Condition(pool.Stalled).Reason), "%+v %v", s.status.Counts, s.last.Waits)
		}
		if reason := s.status.Condition(pool.Stalled).Reason; reason == pool.ReasonHalted || reason == pool.ReasonRolledBack {
			s.spec.Rollout.Retry += "x"
		}
		// Azure takes no eleventh model, and the pool asks for a rollout.
		if s.status.Is(pool.Stalled) && strings.Contains(s.status.Condition(pool.Stalled).Message, "10 models") {
			s.spec.Template.BootstrapRevision, s.outOfModels = fmt.Sprint("models", s.edits), true
			s.spec.Rollout.MaxSurge, s.spec.Rollout.Step = "100%", 0
		}
	}
}

// checkEndState holds the world's truth against each spec.
func (r *run) checkEndState() {
	// A pool at rest may take this long to notice what was done to it lately.
	r.runFor(3 * time.Minute)
	r.converge()
	for _, s := range r.subjects {
		vms, want := r.vms(s), s.spec.Template
		least, most := int(*s.spec.Replicas), int(*s.spec.Replicas)
		if s.spec.ExternalScaling {
			least, most = s.count-r.scalersLosses(s), s.count
		}
		if len(vms) < least || len(vms) > most {
			r.fail(s, "wrong count", "%d VMs, and from %d to %d are wanted", len(vms), least, most)
		}
		for _, vm := range vms {
			stale := vm.Image != want.Image || vm.Template.BootstrapRevision != want.BootstrapRevision && vm.Template.BootstrapRevision != "" ||
				want.OSDisk.Type != "" && vm.Template.OSDisk.Type != want.OSDisk.Type
			if s.spec.Kind != pool.KindAKS && stale || !vm.Ready && !r.noDrain || vm.Draining || vm.Deleting || vm.Restarts > 0 && s.spec.Kind != pool.KindAKS ||
				slices.Contains(s.removed, vm.UID) {
				r.fail(s, "wrong machine", "%s: image %s, bootstrap %q, disk %q, ready %t, draining %t, deleting %t",
					vm.Name, vm.Image, vm.Template.BootstrapRevision, vm.Template.OSDisk.Type, vm.Ready, vm.Draining, vm.Deleting)
			}
		}
	}
	for _, node := range r.sim.Nodes().All() {
		if node.Marks != (cloud.Marks{}) || !node.DrainStarted.IsZero() {
			r.fail(r.subjects[0], "mark left", "%+v", node)
		}
	}
}

// checkNothingIsReplaced edits tags and rotates tokens, through faults and crashes.
func (r *run) checkNothingIsReplaced() {
	if !r.chance(0.4) {
		return
	}
	before := r.sim.VMs()
	r.unreliable()
	for _, s := range r.subjects {
		r.editHarmlessly(s)
	}
	r.runFor(2 * time.Minute)
	r.calm()
	r.converge()
	if slices.ContainsFunc(r.subjects, func(s *subject) bool { return s.outOfModels }) {
		return
	}
	if after := r.sim.VMs(); !slices.EqualFunc(before, after, func(a, b fake.VM) bool { return a.UID == b.UID && b.DrainingAt.Equal(a.DrainingAt) }) {
		r.fail(r.subjects[0], "node replaced for nothing", "%d VMs before and %d after", len(before), len(after))
	}
}

// checkQuiet watches the pools at rest, across a restart.
func (r *run) checkQuiet() {
	// What the faults of the last minutes left behind may surface late.
	r.runFor(3 * time.Minute)
	r.converge()
	counts, statuses := r.sim.Counts(), map[*subject]pool.Status{}
	for _, s := range r.subjects {
		statuses[s] = s.status
	}
	for range 2 {
		for deadline := r.sim.Now().Add(5 * time.Minute); ; {
			s := r.pass(deadline)
			if s == nil {
				break
			}
			if r.sim.WritesSince(counts) > 0 {
				r.fail(s, "write at rest", "%v", s.last.Actions)
			} else if !reflect.DeepEqual(s.status, statuses[s]) {
				r.fail(s, "status changed at rest", "%s", strings.Join(strings.Fields(cmp.Diff(statuses[s], s.status)), " "))
			}
		}
		r.restart()
	}
}

// deleteAll deletes the pools one by one, through faults and crashes, and looks for leaks.
func (r *run) deleteAll() {
	if r.chance(0.5) {
		r.unreliable()
	}
	for _, s := range r.subjects {
		s.deleting, s.last.Done, s.due = true, false, r.sim.Now()
		r.say("delete %s/%s", s.spec.Owner, s.spec.Name)
		calmAt, deadline := r.sim.Now().Add(10*time.Minute), r.sim.Now().Add(6*time.Hour)
		for !s.last.Done {
			if r.pass(deadline) == nil {
				r.fail(s, "never deleted: "+string(s.status.Condition(pool.Stalled).Reason), "%+v %v", s.status.Counts, s.last.Waits)
			}
			if r.sim.Now().After(calmAt) {
				calmAt = deadline
				r.calm()
			}
		}
		if leaks := r.sim.Leaks(s.ref()); len(leaks) > 0 {
			r.fail(s, "leak", "%v", leaks)
		}
	}
	for _, node := range r.sim.Nodes().All() {
		if !node.DrainStarted.IsZero() {
			r.fail(r.subjects[0], "drained Node left", "%s", node.Name)
		}
	}
}
