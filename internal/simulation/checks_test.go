package simulation

import (
	"bytes"
	stdcmp "cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func (r *run) checkPass(s *subject, res pool.Result, err error, requests int) {
	const mostRequests, mostPasses = 700, 200_000
	switch {
	case err != nil && strings.Contains(err.Error(), "panic"):
		r.fail(s, "panic", "%v", err)
	case requests > mostRequests || r.passes > mostPasses:
		r.fail(s, "unbounded work", "%d requests in pass %d", requests, r.passes)
	case !res.Done && len(res.Waits)+len(res.Actions) == 0:
		r.fail(s, "silent wait", "not done, with no action and no wait: %+v", res.Status.Counts)
	case res.RequeueAfter <= 0 && (!res.Done || !s.deleting && !s.releasing):
		r.fail(s, "no requeue", "%+v", res.Status)
	}
	if len(res.Actions) > 0 || err != nil {
		shown, _ := json.Marshal([]any{res, fmt.Sprint(err)})
		if bytes.Contains(shown, []byte(secret)) || bytes.Contains(r.log.Bytes(), []byte(secret)) {
			r.fail(s, "secret shown", "%s\n%s", shown, &r.log)
		}
		r.log.Reset()
	}
}

func (r *run) checkPlan(s *subject) {
	before := r.sim.Counts()
	plan, err := r.manager.Plan(r.ctx, s.given(), s.status)
	shown, _ := json.Marshal([]any{plan, fmt.Sprint(err)})
	if r.sim.WritesSince(before) > 0 || bytes.Contains(shown, []byte(secret)) || bytes.Contains(shown, []byte("panic")) {
		r.fail(s, "bad plan", "%d writes: %s", r.sim.WritesSince(before), shown)
	}
}

// checkViolations fails on a broken promise, unless no client could have known better.
func (r *run) checkViolations() {
	all := r.sim.Violations()
	for _, v := range all[r.judged:] {
		i := slices.IndexFunc(r.subjects, func(s *subject) bool { return s.ref() == v.Pool })
		s := r.subjects[max(i, 0)]
		if v.Rule != fake.RuleBelowFloor || !r.hadUnseenLoss(s) {
			r.fail(s, string(v.Rule), "%v", v)
		}
	}
	r.judged = len(all)
}

// hadUnseenLoss reports whether the pool lost a machine so lately that its Node still says
// Ready. Without Nodes, that goes for a loss of health too, which a list shows late.
func (r *run) hadUnseenLoss(s *subject) bool {
	const unseenFor = 41 * time.Second
	return r.sim.Now().Sub(s.lastLoss) <= unseenFor || slices.ContainsFunc(r.sim.AllVMs(), func(vm fake.VM) bool {
		return vm.UID == s.deleted && (vm.Deleting && !vm.Gone || vm.Gone && r.sim.Now().Sub(vm.GoneAt) <= unseenFor)
	})
}

// checkActions holds what a pass began against what the spec forbids, and a halt against its cause.
func (r *run) checkActions(s *subject, res pool.Result) {
	if reason := res.Status.Condition(pool.Degraded).Reason; (reason == pool.ReasonHalted || reason == pool.ReasonRolledBack) && !r.mayHalt && !r.hadFailure() {
		r.fail(s, "halted for nothing", "%s", res.Status.Condition(pool.Degraded).Message)
	}
	r.checkStarts(s, res)
	if s.deleting || len(res.Actions) == 0 || len(s.spec.Protect)+len(s.spec.Rollout.Windows) == 0 {
		return
	}
	s.ranOutOfModels = s.ranOutOfModels || slices.ContainsFunc(r.vms(s), r.isOutOfModels)
	for _, vm := range r.vms(s) {
		took := func(a pool.Action) bool {
			return a.Target == vm.Name && (a.Verb == pool.VerbDrain || a.Verb == pool.VerbDelete && r.noDrain)
		}
		switch i := slices.IndexFunc(res.Actions, took); {
		case i < 0 || slices.Contains(s.removed, vm.UID) || vm.Standby && !vm.Deleting:
		case slices.Contains(s.spec.Protect, vm.UID):
			r.fail(s, "protected node taken", "%v", res.Actions[i])
		case len(s.spec.Rollout.Windows) > 0 && !vm.Standby && r.Now().Minute()%20 >= 10 && !r.mayHalt && !r.hadFailure() && !vm.Evicted && s.lastLoss.IsZero() &&
			(!s.ranOutOfModels || !strings.Contains(res.Actions[i].Reason, "is one of ten")):
			r.fail(s, "drained outside the window", "%v at %v", res.Actions[i], r.Now())
		}
	}
}

// isOutOfModels reports whether a VM's set takes no further one, so that freeing one is a repair.
func (r *run) isOutOfModels(vm fake.VM) bool { return r.sim.ModelsInUse(vm.ScaleSetID) >= 10 }

// checkStarts sees to it that a standby is started only on the revision that the pool wants or goes back to.
func (r *run) checkStarts(s *subject, res pool.Result) {
	for _, a := range res.Actions {
		if a.Verb != pool.VerbStart {
			continue
		}
		vms := r.vms(s)
		vm := vms[slices.IndexFunc(vms, func(vm fake.VM) bool { return vm.Name == a.Target })]
		isOf := func(t *cloud.Template) bool {
			return t != nil && vm.Image == t.Image && (vm.Template.BootstrapRevision == "" || vm.Template.BootstrapRevision == t.BootstrapRevision)
		}
		if !isOf(&s.spec.Template) && !isOf(s.spec.PreviousTemplate) {
			r.fail(s, "old standby started", "%s has %s", vm.Name, vm.Image)
		}
	}
}

// hadFailure reports whether some VM has failed to start, or has not been Ready within the time that the spec allows.
func (r *run) hadFailure() bool {
	return slices.ContainsFunc(r.sim.AllVMs(), func(vm fake.VM) bool {
		waited := stdcmp.Or(vm.ReadyAt, vm.DeletingAt, r.sim.Now()).Sub(vm.CreatedAt)
		return vm.Failed && (vm.ReadyAt.IsZero() || vm.Standby) || waited >= readyTimeout
	})
}

// catchUp gives the pools the time that the manual says they may take to notice what was done to them
// lately, or an hour for what a list has hidden from them.
func (r *run) catchUp() {
	if r.runFor(3 * time.Minute); r.listsHaveLagged {
		r.listsHaveLagged = false
		r.runFor(time.Hour)
	}
	r.converge()
}

// checkEndState holds the world's truth against each spec.
func (r *run) checkEndState() {
	r.catchUp()
	for _, s := range r.subjects {
		vms, want := r.vms(s), s.spec.Template
		standbys := len(vms)
		if standbys -= len(slices.DeleteFunc(slices.Clone(vms), func(vm fake.VM) bool { return vm.Standby })); standbys != int(s.spec.Standby) {
			r.fail(s, "wrong standbys", "%d, and %d are wanted", standbys, s.spec.Standby)
		}
		least, most := int(*s.spec.Replicas), int(*s.spec.Replicas)
		if s.spec.ExternalScaling {
			least, most = s.count-r.scalersLosses(s), s.count
		}
		if n := len(vms) - standbys; n < least || n > most {
			r.fail(s, "wrong count", "%d VMs, and from %d to %d are wanted", n, least, most)
		}
		if s.spec.Kind == pool.KindAKS {
			r.checkAgentPool(s)
		}
		for _, vm := range vms {
			stale := vm.Image != want.Image || vm.Template.BootstrapRevision != want.BootstrapRevision && vm.Template.BootstrapRevision != "" ||
				want.OSDisk.Type != "" && vm.Template.OSDisk.Type != want.OSDisk.Type || slices.Contains(s.labelled, vm.UID)
			serves, parked := (vm.Ready || r.noDrain) && !vm.Draining && !vm.Deallocated, vm.Deallocated && !vm.ReadyAt.IsZero() || r.noDrain && vm.Deallocated
			mayRestart := s.spec.Kind == pool.KindAKS || s.reimaged || s.parks
			if s.spec.Kind != pool.KindAKS && stale || !serves && !vm.Standby || vm.Standby && !parked || vm.Deleting || vm.Restarts > 0 && !mayRestart ||
				slices.Contains(s.removed, vm.UID) {
				r.fail(s, "wrong machine", "%s: image %s, bootstrap %q, disk %q, ready %t, draining %t, deleting %t",
					vm.Name, vm.Image, vm.Template.BootstrapRevision, vm.Template.OSDisk.Type, vm.Ready, vm.Draining, vm.Deleting)
			}
		}
	}
	for _, node := range r.sim.Nodes().All() {
		isStandby := slices.ContainsFunc(r.sim.VMs(), func(vm fake.VM) bool { return vm.Standby && vm.ID.Equal(node.VM) })
		if isStandby && (!node.Marks.Parked || node.DrainStarted.IsZero()) && !r.noDrain {
			r.fail(r.subjects[0], "standby not marked", "%+v", node)
		} else if !isStandby && (node.Marks != (cloud.Marks{}) || !node.DrainStarted.IsZero()) {
			r.fail(r.subjects[0], "mark left", "%+v", node)
		}
	}
}

// checkNothingIsReplaced edits tags and rotates tokens, through faults and crashes.
func (r *run) checkNothingIsReplaced() {
	if r.chapter(); !r.chance(0.4) {
		return
	}
	before := r.sim.VMs()
	// The manual says that a new token costs nodes then.
	full := slices.ContainsFunc(before, r.isOutOfModels)
	r.unreliable()
	if r.chance(0.3) {
		r.mislead(r.subjects[0])
	}
	for _, s := range r.subjects {
		r.editHarmlessly(s)
	}
	r.runFor(2 * time.Minute)
	r.calm()
	r.converge()
	if !full {
		r.checkSameMachines(before)
	}
}

func (r *run) checkSameMachines(before []fake.VM) {
	if after := r.sim.VMs(); !slices.EqualFunc(before, after, func(a, b fake.VM) bool {
		return a.UID == b.UID && b.DrainingAt.Equal(a.DrainingAt) && a.Restarts == b.Restarts
	}) {
		r.fail(r.subjects[0], "node replaced for nothing", "%d VMs before and %d after", len(before), len(after))
	}
}

// checkQuiet watches the pools at rest, across a restart.
func (r *run) checkQuiet() {
	r.catchUp()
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
