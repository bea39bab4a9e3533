package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud/fake"
)

// job is the work of one rollout. Every scheduler makes the same newcomers and removes the
// same victims in the same order, and none knows a duration before it has passed.
type job struct {
	newcomers []newcomer
	victims   []victim
}

type newcomer struct{ create, join time.Duration }

type victim struct{ drain, delete time.Duration }

// jobOf reads the job off a pool that was rolled from start on. vms is all that it ever had,
// oldest first. Newcomers are in the order of creation and victims in the order in which
// their drains began, so no rollout within the budget can beat the job's floor. VMs that
// were made beyond one for each victim are left out: they are azpool's cost alone.
func jobOf(vms []fake.VM, start time.Time) job {
	var j job
	old := slices.DeleteFunc(slices.Clone(vms), func(vm fake.VM) bool { return !vm.CreatedAt.Before(start) })
	slices.SortStableFunc(old, func(a, b fake.VM) int { return a.DrainingAt.Compare(b.DrainingAt) })
	for i, vm := range old {
		made := vms[len(old)+i]
		j.newcomers = append(j.newcomers, newcomer{made.CreateTime, made.JoinTime})
		j.victims = append(j.victims, victim{vm.DrainTime, vm.DeleteTime})
	}
	return j
}

func (j job) size() int { return len(j.victims) }

// agenda runs a model's events in order of time, and those of one instant in the order given.
type agenda struct {
	now    time.Duration
	events []event
}

type event struct {
	at time.Duration
	do func()
}

func (a *agenda) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(a.events, a.now+d, func(e event, at time.Duration) int { return cmp.Or(cmp.Compare(e.at, at), -1) })
	a.events = slices.Insert(a.events, i, event{a.now + d, do})
}

func (a *agenda) run() {
	for len(a.events) > 0 {
		next := a.events[0]
		a.events, a.now = a.events[1:], next.at
		next.do()
	}
}

// window is a sliding window of slots: each Ready newcomer starts the next victim's drain, and
// each victim that has gone starts the next create. ready and gone say when the scheduler
// learns of these, from the start of the create and of the delete.
func (j job) window(slots int, ready func(newcomer) time.Duration, gone func(victim) time.Duration) (end time.Duration) {
	var (
		a             agenda
		made, removed int
		create        func()
	)
	create = func() {
		if made == j.size() {
			return
		}
		made++
		a.after(ready(j.newcomers[made-1]), func() {
			v := j.victims[removed]
			removed++
			end = max(end, a.now+v.drain+v.delete)
			a.after(v.drain+gone(v), create)
		})
	}
	for range slots {
		create()
	}
	a.run()
	return end
}

// floor is the window with no delay and no request limit.
func (j job) floor(surge int) time.Duration {
	return j.window(surge, func(n newcomer) time.Duration { return n.create + n.join }, func(v victim) time.Duration { return v.delete })
}

// oneWrite approximates from above the best schedule that never overlaps two writes on a
// scale set. It tries 242 batching rules on this very job, and keeps the best.
func (j job) oneWrite(surge int) time.Duration {
	const steps = 10
	best := patience * 1000
	for creates := range steps + 1 {
		for deletes := range steps + 1 {
			for _, deleteFirst := range []bool{false, true} {
				best = min(best, j.serial(surge, batching{max(1, surge*creates/steps), max(1, surge*deletes/steps), deleteFirst}))
			}
		}
	}
	return best
}

// batching is how many creates or deletes are worth a write, and which goes first if both are.
type batching struct {
	creates, deletes int
	deleteFirst      bool
}

// serial has no delay, but a write holds the set until its slowest VM is made or gone.
func (j job) serial(surge int, rule batching) time.Duration {
	var (
		a                       agenda
		made, removed, maturing int
		free, busy              = surge, false
		drained                 []victim
		decide                  func()
	)
	hold := func(d time.Duration, freed int) {
		busy = true
		a.after(d, func() { busy, free = false, free+freed; decide() })
	}
	drain := func() {
		v := j.victims[removed]
		removed++
		a.after(v.drain, func() { drained, maturing = append(drained, v), maturing-1; decide() })
	}
	decide = func() {
		wanted := j.size() - made
		n := min(free, wanted)
		create := n > 0 && (n >= rule.creates || n == wanted || maturing == 0)
		remove := len(drained) > 0 && (len(drained) >= rule.deletes || maturing == 0)
		var slowest time.Duration
		switch {
		case busy:
		case remove && (rule.deleteFirst || !create):
			for _, v := range drained {
				slowest = max(slowest, v.delete)
			}
			hold(slowest, len(drained))
			drained = nil
		case create:
			for _, vm := range j.newcomers[made : made+n] {
				slowest = max(slowest, vm.create)
				a.after(vm.create+vm.join, drain)
			}
			made, free, maturing = made+n, free-n, maturing+n
			hold(slowest, 0)
		}
	}
	decide()
	a.run()
	return a.now
}
