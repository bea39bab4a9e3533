package pool

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/provision"
)

// observe reads Azure and the Nodes. If it fails, the pass does nothing more.
func (p *pass) observe(ctx context.Context, r reader) bool {
	if p.held(reading) {
		return false
	}
	if mem := p.mem; mem.stale {
		mem.stale, mem.setsDue, mem.vms.listedIn, mem.rereading, mem.setsTried = false, true, 0, true, nil
		for _, set := range mem.sets {
			set.readIn, set.listedIn = 0, 0
		}
	}
	if err := r.read(ctx); err != nil {
		p.failed(ctx, reading, err)
		return false
	}
	if !p.meet(ctx, r) {
		return false
	}

	if suspects, doubts := p.suspects(), p.doubts(); len(suspects)+len(doubts) > 0 {
		err := p.examine(ctx, r, suspects)
		if err == nil {
			err = p.settleDoubts(ctx)
		}
		// Without a VM's status there is no telling whether it serves.
		if err != nil && (!paced(err) || p.mem.fromVM && slices.ContainsFunc(suspects, neverExamined)) {
			p.failed(ctx, reading, err)
			return false
		}
		if _ = p.optional(ctx, err); !p.meet(ctx, r) {
			return false
		}
	}
	if len(p.doubts()) > 0 {
		p.soon(nodeInterval)
	}
	p.observed = true
	return true
}

// doubts are the machines that only a direct read can speak for, and that are due for one.
// Nothing is held against a machine on the word of a list.
func (p *pass) doubts() []cloud.ID {
	for _, m := range p.members {
		vm := m.vm
		overdue := !m.Ready && (!m.Joining || p.now.Sub(m.started) >= p.cfg.readyTimeout)
		accused := overdue || !m.Ready && (vm.Provisioning == cloud.Failed || poweredOff(vm.Power)) || vm.Tags[tagHalted] != ""
		// A list may show a machine that is long gone, which would call for a replacement or count for a scaler.
		accused = accused || vm.Hearsay() && m.node == nil && p.setOf(vm.ID) == nil && (isDue(m) || p.cfg.ExternalScaling) && p.goal == toReconcile
		if accused && !vm.Confirmed && !vm.Missing && !vm.Deleting() {
			vm.Doubtful = true
		}
	}
	return p.doubted()
}

// doubted are the machines that are in doubt, or missing and due to be looked for again.
func (p *pass) doubted() (ids []cloud.ID) {
	for _, m := range p.mem.roster.All() {
		// The end of a set's deletes is looked for in one go.
		followed := m.Missing && (p.isSetMissing(m.ID) || m.Deleting() && p.setOf(m.ID) != nil)
		if m.Doubtful || m.Missing && !followed && p.dueAt(p.mem.absences[m.Key].Recheck()) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func neverExamined(m *inventory.Machine) bool {
	return m.StatusAt.IsZero() && m.Provisioning != cloud.Creating
}

// suspects are the machines whose status in Azure is due to be read. A Ready Node says
// all there is to say, so a healthy pool has none.
func (p *pass) suspects() (suspects []*inventory.Machine) {
	for _, m := range p.members {
		if m.vm.Deleting() || m.vm.Missing || m.Ready && !p.mem.fromVM {
			continue
		}
		last := m.vm.StatusAt
		if m.vm.Provisioning == cloud.Creating {
			last = m.vm.ReadAt
		}
		var due time.Time
		switch born := m.started; {
		case m.Ready:
			// Lists bring its status as a rule, but may leave the power state out.
			due = last.Add(idleInterval + 30*time.Second)
		case p.mem.fromVM && neverExamined(m.vm):
			due = p.now
		case m.Joining && p.mem.fromVM:
			due = latest(born.Add(25*time.Second), last.Add(max(8*time.Second, p.now.Sub(born)/10)))
		case m.Joining && m.vm.Provisioning == cloud.Failed:
			due = last.Add(time.Minute)
		case m.Joining && m.node != nil:
			continue
		case m.Joining && p.mem.wary:
			due = latest(born.Add(25*time.Second), last.Add(30*time.Second))
		case m.Joining:
			due = latest(born.Add(100*time.Second), last.Add(time.Minute))
		case last.Before(m.since):
			due = p.now
		default:
			due = last.Add(min(max(time.Minute, p.now.Sub(m.since)/5), 10*time.Minute))
		}
		if p.dueAt(due) {
			suspects = append(suspects, m.vm)
		}
	}
	return suspects
}

// examine reads the status of machines, by a list if that takes fewer requests.
func (p *pass) examine(ctx context.Context, r reader, suspects []*inventory.Machine) error {
	if len(suspects) > r.listCost() {
		if err := p.relist(ctx, r); err != nil {
			return err
		}
		// A list may leave out power states.
		suspects = slices.DeleteFunc(slices.Clone(suspects), func(m *inventory.Machine) bool {
			return p.mem.roster.Find(m.ID) != m || m.Provisioning == cloud.Creating || !m.StatusAt.Before(r.listedAt())
		})
	}
	return p.probe(ctx, idsOf(suspects))
}

func (p *pass) relist(ctx context.Context, r reader) error {
	if err := r.list(ctx); err != nil {
		return err
	}
	return p.settleDoubts(ctx)
}

// settleDoubts reads each machine that is in doubt.
func (p *pass) settleDoubts(ctx context.Context) error {
	ids := p.doubted()
	if err := p.probe(ctx, ids); err != nil || len(ids) <= maxBatch {
		return err
	}
	return &cloud.Error{Kind: cloud.Throttled, Code: cloud.CodePaced}
}

// probe reads up to maxBatch VMs directly, and records what it finds.
func (p *pass) probe(ctx context.Context, ids []cloud.ID) error {
	return firstError(p.probeEach(ctx, ids[:min(len(ids), maxBatch)]))
}

func (p *pass) probeEach(ctx context.Context, ids []cloud.ID) []error {
	vms := make([]cloud.VM, len(ids))
	errs := p.inParallel(len(ids), true, func(i int) (err error) {
		if vms[i], err = p.getVM(ctx, ids[i]); errors.Is(err, cloud.NotFound) {
			return nil
		}
		return err
	})
	for i, id := range ids {
		if errs[i] == nil {
			errs[i] = p.record(ctx, id, vms[i])
		}
	}
	return errs
}

// record takes in a direct read of a VM, which is zero if the read found none.
func (p *pass) record(ctx context.Context, id cloud.ID, vm cloud.VM) error {
	mem, found := p.mem, vm.ID != ""
	known := mem.roster.Find(id)
	if found && id.Is(cloud.TypeInstance) && p.setOf(id) == nil {
		if _, err := p.readSet(ctx, id.Parent()); err != nil {
			return err
		}
		found = !p.isSetMissing(id)
	}
	blank := found && p.vmLacksTags(vm, known)
	if blank && known == nil {
		known = mem.roster.Suspect(id, vm.Created, p.now)
	}
	if (blank || !found) && known != nil {
		if run := mem.absences.Note(known.Key, p.now); !found || !run.Lasting() {
			known.Refuted = known.Refuted && !found
			mem.roster.Missed(known, p.now)
			p.dueAt(run.Recheck())
			return nil
		}
	}
	switch {
	case !found:
		delete(mem.foreign, id.Key())
		return nil
	case p.holds(vm):
		mem.roster.Read(vm, p.now)
		delete(mem.vms.taken, strings.ToLower(id.Name()))
		delete(mem.foreign, id.Key())
	default:
		if known != nil {
			mem.roster.Disown(known)
		}
		mem.vms.take(id.Name())
		mem.foreign[id.Key()] = id
	}
	if len(mem.absences) > 0 {
		delete(mem.absences, id.Key())
	}
	return nil
}

// vmLacksTags reports whether a read shows no tags, and neither a list nor our own write says that the VM has none.
func (p *pass) vmLacksTags(vm cloud.VM, known *inventory.Machine) bool {
	switch {
	case len(vm.Tags) > 0 || !vm.ID.Is(cloud.TypeVM):
		return false
	case known != nil && known.UID != "" && len(known.Tags) == 0:
		return known.ETag != vm.ETag && p.goal != toRelease
	}
	etag, listed := p.mem.vms.untaggedVMs[vm.ID.Key()]
	return (!listed || etag != vm.ETag) && p.mem.foreign[vm.ID.Key()] == ""
}

func (p *pass) getVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	if id.Is(cloud.TypeInstance) && p.instances != nil {
		return p.instances.GetInstance(ctx, id)
	} else if id.Is(cloud.TypeVM) && p.machines != nil {
		return p.machines.GetVM(ctx, id)
	}
	return cloud.VM{}, &cloud.Error{Kind: cloud.Invalid, Op: "get", Resource: id, Message: "the backend cannot read it"}
}

// holds reports whether a VM is one of the pool's machines.
func (p *pass) holds(vm cloud.VM) bool {
	if vm.ID.Is(cloud.TypeInstance) {
		return p.setOf(vm.ID) != nil
	}
	return p.covers(vm.Tags, vm.ID) || p.cfg.Kind == KindFlexible && p.covers(vm.Tags, vm.ScaleSetID)
}

// covers reports whether the pool deals with a resource: its own, or one that the spec
// points at. Nothing that is not yet its own is ever written to, except to adopt it.
func (p *pass) covers(tags cloud.Tags, id cloud.ID) bool {
	if p.cfg.Kind == KindAKS {
		return strings.EqualFold(agentPoolOf(tags), p.cfg.Name)
	}
	return p.cfg.ref.Owns(tags) || !p.leaving() && p.cfg.points(id)
}

// unowned reports whether a covered resource is yet to be adopted, and whether it can be.
func (p *pass) unowned(tags cloud.Tags) (unowned, free bool) {
	return !p.cfg.ref.Owns(tags), provision.Unowned(tags)
}

// shareSince is the oldest list of another pool's that serves as a fresh one.
func (p *pass) shareSince(last time.Time) time.Time {
	if p.goal == toPlan {
		return p.now.Add(time.Microsecond)
	}
	if p.leaving() {
		return latest(p.now, last.Add(time.Nanosecond))
	}
	return latest(p.now.Add(-20*time.Second), last.Add(time.Nanosecond))
}

func idsOf(machines []*inventory.Machine) []cloud.ID {
	ids := make([]cloud.ID, len(machines))
	for i, m := range machines {
		ids[i] = m.ID
	}
	return ids
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// pages is the requests that a list of n items takes.
func pages(n int) int { return max(1, (n+99)/100) }
