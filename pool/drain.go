package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// victim is a member that is to go, and why.
type victim struct {
	*member
	reason string
}

// victims looks up the members that steps name.
func (p *pass) victims(steps []rollout.Step) (found []victim) {
	if len(steps) > 0 && p.byName == nil {
		p.byName = make(map[string]*member, len(p.members))
		for _, m := range p.members {
			p.byName[m.Name] = m
		}
	}
	for _, step := range steps {
		if m := p.byName[step.Name]; m != nil {
			found = append(found, victim{m, step.Reason})
		}
	}
	return found
}

// drain carries out a plan's steps on Nodes, and returns the members that are drained.
func (p *pass) drain(ctx context.Context, plan rollout.Plan) (drained []victim) {
	p.giveBack(ctx, p.victims(plan.Release))
	for _, v := range p.giveBack(ctx, p.victims(plan.Defer)) {
		if !slices.Contains(p.memo.Deferred, v.Name) {
			p.memo.Deferred = append(p.memo.Deferred, v.Name)
		}
	}

	steps := p.victims(plan.Drain)
	if len(steps) > maxBatch {
		steps = steps[:maxBatch]
		p.soon(0)
	}
	for _, v := range steps {
		if !p.mem.fromVM {
			p.did(ctx, Action{VerbDrain, v.Name, v.reason})
		} else if p.goal == toPlan {
			p.did(ctx, Action{VerbDelete, v.Name, v.reason})
		}
		// The cordon may take hold even if the call fails.
		v.vm.DrainStarted, v.Drain, p.mem.lastDrain = p.now, rollout.Draining, p.now
	}
	if p.goal == toPlan {
		return nil
	}
	for _, v := range p.victims(plan.Continue) {
		if p.dueAt(v.vm.DrainStepped.Add(p.drainInterval(v.member))) {
			steps = append(steps, v)
		}
	}
	drained = p.victims(plan.Delete)
	for _, v := range p.step(ctx, steps) {
		drained = append(drained, victim{v.member, "drained; " + v.reason})
	}
	return drained
}

// drainInterval eases off as a drain drags on.
func (p *pass) drainInterval(m *member) time.Duration {
	return min(max(nodeInterval, p.now.Sub(m.vm.DrainStarted)/50), 20*time.Second)
}

// step advances each drain once, and returns those that are done.
func (p *pass) step(ctx context.Context, victims []victim) (done []victim) {
	progress := make([]cloud.DrainProgress, len(victims))
	errs := p.inParallel(len(victims), false, func(i int) (err error) {
		progress[i], err = p.nodes.Drain(ctx, p.cfg.ref, victims[i].vm.VM)
		return err
	})
	for i, v := range victims {
		if errs[i] != nil {
			progress[i] = cloud.DrainProgress{Waiting: errs[i].Error()}
		}
		if p.now.Sub(v.vm.DrainStepped) > drainGap {
			v.vm.DrainResumed = p.now
		}
		if v.vm.Drain, v.vm.DrainStepped = progress[i], p.now; progress[i].Done {
			v.Drain, done = rollout.Drained, append(done, v)
			continue
		}
		if v.Drain == rollout.Drained {
			v.Drain = rollout.Draining
		}
		p.soon(p.drainInterval(v.member))
	}
	p.nodesFailed("drain", firstError(errs))
	return done
}

func (p *pass) nodesFailed(verb string, err error) {
	if err != nil {
		p.errs = append(p.errs, fmt.Errorf("%s a Node: %w", verb, err))
		p.wait(ReasonNodesUnreachable, "cannot %s a Node: %v", verb, err)
		p.soon(5 * time.Second)
	}
}

// reread reads members directly, and returns those that are still as the plan saw them.
func (p *pass) reread(ctx context.Context, victims []victim) (same []victim) {
	if p.held(reading) {
		return nil
	}
	before := make([]cloud.VM, len(victims))
	ids := make([]cloud.ID, len(victims))
	for i, v := range victims {
		before[i], ids[i] = v.vm.VM, v.vm.ID
	}
	errs := p.probeEach(ctx, ids)
	if err := firstError(errs); err != nil {
		p.failed(ctx, reading, err)
	}

	misled := false
	for i, v := range victims {
		was, is := before[i], v.vm.VM
		switch {
		case errs[i] != nil:
		case p.mem.roster.Find(was.ID) != v.vm || v.vm.Deleting() || v.vm.Missing:
			misled = true
		case is.Protected && !was.Protected, v.Dead != "" && is.Power == cloud.PowerRunning && was.Power != cloud.PowerRunning:
			p.soon(0)
			v.forgetDrain()
		default:
			same = append(same, v)
		}
	}
	if misled && p.mem.fromVM {
		// With no marks on Nodes to go by, the count of available machines was wrong too.
		for _, v := range victims {
			v.forgetDrain()
		}
		p.mem.stale, same = true, nil
	}
	if misled {
		p.soon(time.Second)
	}
	return same
}

// forgetDrain drops what is remembered of a drain. A mark on the Node brings it back.
func (m *member) forgetDrain() {
	m.vm.DrainStarted, m.vm.DrainMark, m.vm.Drain = time.Time{}, time.Time{}, cloud.DrainProgress{}
}

// confirm returns the victims that may be deleted right now: by a direct read each is
// still the same machine, and by its Node it is still drained.
func (p *pass) confirm(ctx context.Context, victims []victim) (confirmed []victim) {
	var unforced []victim
	for _, v := range p.stillUnready(ctx, p.reread(ctx, victims)) {
		switch disk := endangeredDisk(v.vm.VM); {
		case disk != "":
			p.block(ReasonDrainBlocked, "deleting %s would delete the disk %s, which someone else attached; detach it", v.Name, disk.Name())
			v.vm.Drain = cloud.DrainProgress{Waiting: "the disk " + disk.Name() + " would be deleted with it"}
			v.vm.DrainStepped = p.now.Add(time.Minute)
		case p.forced(v.member) && !v.vm.Drain.Done:
			v.reason = fmt.Sprintf("forced after a drain of %v; %s", p.cfg.drainTimeout, strings.TrimPrefix(v.reason, "drained; "))
			confirmed = append(confirmed, v)
		default:
			unforced = append(unforced, v)
		}
	}
	return append(confirmed, p.step(ctx, unforced)...)
}

// endangeredDisk returns a disk of someone else's that Azure would delete with the VM.
func endangeredDisk(vm cloud.VM) cloud.ID {
	for _, disk := range vm.DataDisks {
		if disk.DeletedWithVM && !disk.MadeWithVM {
			return disk.ID
		}
	}
	return ""
}

// stillUnready drops the victims that were chosen as unready, had no Node to cordon, and
// have come into service since.
func (p *pass) stillUnready(ctx context.Context, victims []victim) []victim {
	var unready []*member
	for _, v := range victims {
		if v.node == nil && !v.Ready {
			unready = append(unready, v.member)
		}
	}
	if len(unready) == 0 {
		return victims
	}
	serving := p.serving(ctx, unready)
	if serving == nil {
		return nil
	}
	return slices.DeleteFunc(victims, func(v victim) bool {
		if v.node != nil || v.Ready || !serving[v.vm] {
			return false
		}
		v.forgetDrain()
		p.soon(0)
		return true
	})
}

// serving asks again which of these members are Ready. It returns nil if it cannot tell.
func (p *pass) serving(ctx context.Context, members []*member) map[*inventory.Machine]bool {
	vms := make([]cloud.VM, len(members))
	for i, m := range members {
		vms[i] = m.vm.VM
	}
	nodes, err := p.nodes.Observe(ctx, p.cfg.ref, vms)
	if p.nodesFailed("see", err); err != nil {
		return nil
	}
	serving := map[*inventory.Machine]bool{}
	for i := range nodes {
		if m := p.mem.roster.Find(nodes[i].VM); m != nil && nodes[i].Ready && !p.isPredecessor(&nodes[i], m) {
			serving[m] = true
		}
	}
	return serving
}

// giveBack ends the drains of machines that no delete has reached, and returns those.
func (p *pass) giveBack(ctx context.Context, victims []victim) (released []victim) {
	if p.goal != toPlan && len(victims) > 0 {
		victims = p.reread(ctx, victims[:min(len(victims), maxBatch)])
	}
	errs := p.inParallel(len(victims), false, func(i int) error {
		if victims[i].node == nil || p.goal == toPlan {
			return nil
		}
		return p.nodes.Release(ctx, p.cfg.ref, *victims[i].node)
	})
	for i, v := range victims {
		if errs[i] == nil {
			v.forgetDrain()
			v.Drain, released = rollout.NotDraining, append(released, v)
			p.did(ctx, Action{VerbRelease, v.Name, v.reason})
		}
	}
	p.nodesFailed("release", firstError(errs))
	return released
}
