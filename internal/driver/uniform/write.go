package uniform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
)

const (
	// A set that our own write keeps busy is read every busyRecheck, though not within shortestScaleUp of a scale-up.
	busyRecheck, shortestScaleUp = 5 * time.Second, 30 * time.Second
	// usualScaleUp is when the new instances are first listed.
	usualScaleUp = 40 * time.Second
	// birthSlack is by how much an instance's birth may be dated before the request that made it.
	birthSlack = 20 * time.Second
	// waryList is the oldest list by which a set is scaled once a new machine has failed.
	waryList = 20 * time.Second
	// A delete that hung is tried again after a pause that grows by hungPause each time.
	hungPause, longestHungPause = 15 * time.Minute, 2 * time.Hour
)

// usualDelete is how long a request takes that deletes none, one, two or more running instances. The slowest
// of several ends later than the usual one.
var usualDelete = [...]time.Duration{4 * time.Second, 38 * time.Second, 44 * time.Second, 48 * time.Second}

// Admit keeps writes from overlapping.
//
// A newer write preempts a running one. Over a delete that is unsafe: the instances may come back, and a
// capacity that left them out would make Azure pick victims of its own. Over a create it may fail the
// instance, which a capacity in the same write would then make a second time. So only a delete goes over
// running creates, and an update only over creates that have already survived one. This Manager's memory
// alone can tell what runs.
func (p pool) Admit(step policy.Step) (policy.Step, bool) {
	if step.Verb == policy.Create {
		name := p.setID(p.Blueprint).Name()
		if step.Group != nil {
			name = step.Group.Name()
		}
		reason := fmt.Sprintf("%s: %s", policy.Several(len(step.Offerings), "more machine"), step.Reason)
		step.Actions = []policy.Action{{Kind: policy.ActCreate, Target: name, Reason: reason}}
	}
	switch {
	case step.Verb == policy.Drain && p.Inv.NoNodes:
		return step, !p.Inv.Any(func(m *inventory.Machine) bool { return m.Deleting() && !m.DeletePreempted })
	case step.Group == nil || step.Verb == policy.WatchGroup:
		return step, true
	}

	set := p.Inv.FindSet(step.Group.ID)
	if set == nil {
		return step, false
	}
	n := p.Inv.Tally(set)
	if step.Verb == policy.PreemptDeletes {
		return step, n.Missing == 0 && set.Provisioning != cloud.Deleting
	}
	if n.Deleting-n.Preempted+n.Missing > 0 || set.Provisioning == cloud.Deleting {
		return step, false
	}
	// An instance that hangs keeps the set busy with every write.
	stuck := p.Now.Sub(set.BusySince) > policy.PreemptAfter || n.Preempted+n.Lingering > 0 && p.Now.Sub(set.BusySince) > shortestScaleUp
	// What brought an instance back is someone else's write, which may be a delete.
	stuck = stuck && !p.Inv.Any(func(m *inventory.Machine) bool { return m.In(set) && p.Now.Sub(m.ReturnedAt) <= policy.PreemptAfter })
	// Near the limit on models, a create that fails costs the minutes in which the present token is still valid.
	overlaps := !p.Inv.HadFailure && !p.State.Models.NearLimit()
	free := set.Provisioning.Settled() || stuck && n.Creating+set.Unlisted == 0 || overlaps && set.Running == inventory.DeleteInstances
	switch {
	case step.Verb == policy.Delete:
		sparesCreates := overlaps || n.Creating+set.Unlisted == 0 || p.Now.Sub(set.ScaledAt) > policy.PreemptAfter
		free = set.Provisioning.Settled() || stuck && sparesCreates || overlaps && set.Running != inventory.NotOurs
		step.Needs = []policy.Need{{Fact: policy.GroupRead, Group: step.Group.ID}}
	case step.Verb == policy.Upgrade:
		free = set.Provisioning.Settled() || stuck && n.Creating+set.Unlisted == 0
	case step.Verb == policy.Create && free && p.Inv.HadFailure && p.Now.Sub(set.ListedAt) > waryList:
		step.Needs = []policy.Need{{Fact: policy.FreshList}}
	}
	// The read that the step needs may show that our write has ended.
	if free || set.Running != inventory.NotOurs && set.ReadIn != p.Inv.Pass &&
		p.DueOrRequeue(inventory.Latest(set.SeenAt.Add(busyRecheck), set.ScaledAt.Add(shortestScaleUp), earliestEnd(set))) {
		return step, true
	}
	p.Wait(policy.ReasonBusy, "the scale set %s is %s", set.ID.Name(), set.Provisioning)
	p.RequeueWithin(busyRecheck)
	p.Moving = true
	return step, false
}

func (p pool) Do(ctx context.Context, cleared policy.Cleared) policy.Outcome {
	step := cleared.Step()
	switch step.Verb {
	case policy.CreateGroup:
		return p.createSet(ctx, step)
	case policy.Upgrade, policy.Reimage:
		return p.rebuild(ctx, step)
	}
	switch set := p.Inv.FindSet(step.Group.ID); step.Verb {
	case policy.Create:
		return p.scaleUp(ctx, set, step)
	case policy.Delete:
		return p.deleteInstances(ctx, set, step.Targets)
	case policy.UpdateGroup:
		o := p.updateModel(ctx, set, step)
		if o.Accepted && step.Surge.Added > 0 {
			p.noteScaleUp(set, *step.Count, step.Group.MayReturn, step.Surge)
		}
		return o
	case policy.TagGroup:
		return p.TagSet(ctx, set, step)
	case policy.PreemptDeletes:
		return p.preemptDeletes(ctx, set, step)
	case policy.DeleteGroup:
		return p.DeleteSet(ctx, set, step.Reason)
	case policy.WatchGroup:
		if set.Running != inventory.NotOurs {
			set.Running = inventory.NotOurs
			p.RequeueWithin(policy.AtOnce)
		}
	default:
		p.Lacks(step)
	}
	return policy.Outcome{}
}

// scaleUp raises the capacity. It never lowers it.
func (p pool) scaleUp(ctx context.Context, set *inventory.Set, step policy.Step) policy.Outcome {
	n := len(step.Offerings)
	capacity := *set.Capacity + n
	if !set.Disagrees.IsZero() {
		// The capacity already stands for machines that Azure failed to make.
		if capacity = p.Inv.Tally(set).Live + n; capacity < *set.Capacity {
			p.Wait(policy.ReasonInconsistentReads, "%s", p.disagreement(set))
			return policy.Outcome{}
		}
	}
	o := p.UpdateSet(ctx, set, cloud.ScaleSetChange{Capacity: &capacity, Tags: set.Tags.With(step.Tags)}, step.Actions[0])
	if o.Refusal != nil {
		o.Refused = step.Offerings[0]
	}
	// After a shortage, half as many may fit.
	if o.Fits = n / 2; o.Accepted {
		p.noteScaleUp(set, capacity, n, step.Surge)
		o.Started = step.Offerings
	}
	return o
}

func (p pool) noteScaleUp(set *inventory.Set, capacity, added int, surge policy.Surge) {
	set.Capacity, set.Running, set.Disagrees = &capacity, inventory.ScaleUp, time.Time{}
	set.SurgeAfter, set.SurgeSize, set.Unlisted = surge.After, surge.Added, set.Unlisted+added
	// A list that lags may yet show earlier instances, long gone, that are younger than all the others.
	if surge.Added == added && !set.ReadAt.IsZero() {
		set.SurgeAfter = inventory.Latest(surge.After, set.ReadAt.Add(-birthSlack))
	}
	set.ScaledAt, set.ListAt = p.Now, p.Now.Add(usualScaleUp)
}

// preemptDeletes leaves each instance that comes back alone for a while, so that the pool's other writes get their turn.
func (p pool) preemptDeletes(ctx context.Context, set *inventory.Set, step policy.Step) policy.Outcome {
	busySince, o := set.BusySince, p.TagSet(ctx, set, step)
	if !o.Accepted {
		return o
	}
	// The write itself takes no time, so the set is as stuck as it was.
	set.BusySince, p.Holds[request.Deletes] = cmp.Or(busySince, p.Now), request.Hold{}
	for _, m := range p.Inv.All() {
		if !m.In(set) || !m.Deleting() || m.DeletePreempted {
			continue
		}
		if m.DeletePreempted, m.Doubtful, m.Deletion = true, true, ""; m.PreemptedAt.After(m.DeletingSince) {
			continue
		}
		m.PreemptedAt = p.Now
		item := policy.OnMachine(policy.Delete, m)
		failures := p.Items[item].Failures + 1
		p.Items[item] = policy.Hold{Until: p.Now.Add(min(time.Duration(failures)*hungPause, longestHungPause)), Failures: failures, Wait: policy.Wait{
			Reason: policy.ReasonDeleting, Message: "the deletion of " + m.Name + " hung, and is tried again later", Overdue: true,
		}}
	}
	return o
}

// deleteInstances deletes by name, in one request.
func (p pool) deleteInstances(ctx context.Context, set *inventory.Set, targets []policy.Target) policy.Outcome {
	ids, running := make([]cloud.ID, len(targets)), 0
	for i, t := range targets {
		if ids[i] = t.ID; t.Power == cloud.PowerRunning {
			running++
		}
	}
	op, err := p.Azure.Instances.DeleteInstances(ctx, set.ID, ids)
	for _, t := range targets {
		t.Deletion = op
	}
	// This operation waits for those that hang as well, and may keep the next delete out.
	for _, m := range p.Inv.All() {
		m.DeletePreempted = m.DeletePreempted && !m.In(set)
	}
	if p.RecordDelete(ctx, targets, err); err != nil {
		// One of them may have gone since it was read.
		if errors.Is(err, cloud.Invalid) || errors.Is(err, cloud.NotFound) {
			set.ListedIn = 0
		}
		set.ReadIn, set.Running = 0, inventory.NotOurs
		return policy.Outcome{}
	}

	set.ReadIn, set.CheckAt = max(1, p.Inv.Pass-1), p.Now.Add(usualDelete[min(running, len(usualDelete)-1)])
	set.Provisioning, set.Running, set.BusySince = cloud.Updating, inventory.DeleteInstances, p.Now
	set.Written = true
	if !set.ListAt.IsZero() && running > 0 {
		set.ListAt = set.CheckAt
	}
	p.DueOrRequeue(set.CheckAt)
	return policy.Outcome{Accepted: true}
}
