package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/extension"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/revision"
)

// When the status of a machine that is not Ready is read.
const (
	// A new machine is first looked at after quickLook if only its status can tell how it fares, or if others
	// have failed, and otherwise after usualLook. Further looks follow at these intervals.
	quickLook, usualLook                       = 25 * time.Second, 100 * time.Second
	bootInterval, waryInterval, statusInterval = 8 * time.Second, 30 * time.Second, time.Minute
	// slowestStatus is the interval for one that has long been unready.
	slowestStatus = 10 * time.Minute
	// listGrace is how long a list that is due is given to bring a Ready machine's status.
	listGrace = 30 * time.Second
)

// suspects are the machines whose status in Azure is due to be read. A Ready Node says all there is to
// say, so a healthy pool has none.
func (o *Observer) suspects() (suspects []*inventory.Machine) {
	routine := 0
	for _, m := range o.Inv.All() {
		if m.Deleting() || m.Missing || m.Ready && !o.Inv.NoNodes || o.isFollowed(m) || !o.mayBeRead(m) {
			continue
		}
		last := m.StatusAt
		if m.Provisioning == cloud.Creating {
			last = m.ReadAt
		}
		var due time.Time
		switch born, joining := m.Started(), m.Joining(o.Now, o.Config.ReadyTimeout); {
		case m.Ready:
			// Lists bring its status as a rule, but may leave the power state out.
			due = last.Add(policy.IdleInterval + listGrace)
		case o.Inv.NoNodes && neverExamined(m):
			due = o.Now
		case joining && o.Inv.NoNodes:
			due = inventory.Latest(born.Add(quickLook), last.Add(max(bootInterval, o.Now.Sub(born)/10)))
		case joining && m.Provisioning == cloud.Failed:
			due = last.Add(statusInterval)
		case joining && m.Node != nil:
			continue
		case joining && o.Inv.HadFailure:
			due = inventory.Latest(born.Add(quickLook), last.Add(waryInterval))
		case joining:
			due = inventory.Latest(born.Add(usualLook), last.Add(statusInterval))
		case last.Before(m.Since):
			due = o.Now
		default:
			due = last.Add(min(max(statusInterval, o.Now.Sub(m.Since)/5), slowestStatus))
		}
		if !o.DueOrRequeue(due) {
			continue
		}
		// Under a deadline, a look at healthy machines must leave time for the pass's steps.
		if m.Ready {
			if routine++; o.deadline.batch > 0 && routine > o.deadline.batch {
				o.RequeueWithin(policy.NodeInterval)
				continue
			}
		}
		suspects = append(suspects, m)
	}
	return suspects
}

func neverExamined(m *inventory.Machine) bool {
	return m.StatusAt.IsZero() && m.Provisioning != cloud.Creating
}

// doubts are the machines that only a direct read can speak for, and that are due for one. Nothing is held
// against a machine on the word of a list.
func (o *Observer) doubts() []cloud.ID {
	cfg := o.Config
	for _, m := range o.Inv.All() {
		m.Doubtful = m.Doubtful || o.extensionsAreDue(m)
		if m.Confirmed || m.Missing || m.Deleting() {
			continue
		}
		overdue := m.EverReady || o.Now.Sub(m.Started()) >= cfg.ReadyTimeout
		accused := !m.Ready && (overdue || m.Provisioning == cloud.Failed || m.Power.Off()) || m.Tags[revision.TagHalted] != ""
		// A list may show a machine that is long gone, which would call for a replacement or count for a scaler.
		if m.Hearsay() && m.Node == nil && !m.IsInstance() && !cfg.Leaving() && !o.Rehearsal {
			tagged := m.Tags.Get(revision.TagRevision)
			accused = accused || cfg.ExternalScaling || tagged != "" && tagged != o.Target.Revision
		}
		m.Doubtful = m.Doubtful || accused
	}
	return o.doubted()
}

// extensionsAreDue reports whether it is time to read how far an unfinished machine has come, which no list tells.
func (o *Observer) extensionsAreDue(m *inventory.Machine) bool {
	if m.Missing || m.Deleting() || !extension.Pending(m.Tags) {
		return false
	}
	born := m.Started()
	return o.DueOrRequeue(inventory.Latest(born.Add(quickLook), m.ProbedAt.Add(min(max(bootInterval, m.ProbedAt.Sub(born)/10), slowestStatus))))
}

// doubted are the machines that are in doubt, or missing and due to be looked for again.
func (o *Observer) doubted() (ids []cloud.ID) {
	var missing []*inventory.Machine
	for _, m := range o.Inv.All() {
		// The end of a set's deletes is looked for in one go.
		followed := m.Missing && (o.Inv.IsSetMissing(m.ID) || m.Deleting() && o.Inv.SetOf(m.ID) != nil)
		if !o.mayBeRead(m) {
			continue
		}
		if m.Doubtful || m.Unreadable != "" || o.lookIsDue(m) {
			ids = append(ids, m.ID)
		} else if m.Missing && !followed && o.DueOrRequeue(o.Inv.Absences[m.Key].Recheck()) {
			missing = append(missing, m)
		}
	}
	// Under a deadline they take turns, or they would come due faster than a pass can read them.
	if turns := max(0, o.deadline.batch-o.probes); o.deadline.batch > 0 && len(missing) > turns {
		slices.SortStableFunc(missing, func(a, b *inventory.Machine) int {
			return o.Inv.Absences[a.Key].Last.Compare(o.Inv.Absences[b.Key].Last)
		})
		missing = missing[:turns]
		o.RequeueWithin(policy.NodeInterval)
	}
	for _, m := range missing {
		ids = append(ids, m.ID)
	}
	return ids
}

// examine reads the status of machines, by a list if that takes fewer requests.
func (o *Observer) examine(ctx context.Context, suspects []*inventory.Machine) error {
	lister := o.Source.Lister()
	// A list that has left out a healthy machine's status would do so again.
	listable := slices.DeleteFunc(slices.Clone(suspects), func(m *inventory.Machine) bool { return m.Ready && m.StatusAt.Before(lister.At()) })
	if len(listable) > lister.Cost() {
		if err := o.Relist(ctx); err != nil {
			return err
		}
		// A list may leave out power states.
		suspects = slices.DeleteFunc(slices.Clone(suspects), func(m *inventory.Machine) bool {
			return o.Inv.Find(m.ID) != m || m.Provisioning == cloud.Creating || !m.StatusAt.Before(lister.At())
		})
	}
	ids := make([]cloud.ID, len(suspects))
	for i, m := range suspects {
		ids[i] = m.ID
	}
	return o.probeAll(ctx, ids)
}

// Relist lists the machines, and reads those that the list puts in doubt.
func (o *Observer) Relist(ctx context.Context) error {
	if err := o.Source.Lister().List(ctx); err != nil {
		return err
	}
	return o.settleDoubts(ctx)
}

// ListIsFresh lists the machines unless that has just been done, and reports whether it has been.
func (o *Observer) ListIsFresh(ctx context.Context) bool {
	return o.Now.Sub(o.Source.Lister().At()) <= freshFor || !o.WaitsFor(request.Reads) && o.Succeeded(ctx, o.Relist(ctx))
}

func (o *Observer) settleDoubts(ctx context.Context) error {
	return o.probeAll(ctx, append(o.doubted(), o.Inv.TakeRevenants()...))
}

// probeAll fails as a paced request does if there are more than a batch.
func (o *Observer) probeAll(ctx context.Context, ids []cloud.ID) error {
	if err := o.probe(ctx, ids); err != nil || len(ids) <= policy.MaxBatch {
		return err
	}
	return &cloud.Error{Kind: cloud.Throttled, Code: cloud.CodePaced}
}

// probe reads up to a batch of VMs directly.
func (o *Observer) probe(ctx context.Context, ids []cloud.ID) error {
	if len(ids) == 0 {
		return nil
	}
	return request.FirstError(o.ProbeEach(ctx, ids[:min(len(ids), policy.MaxBatch)]))
}

// ProbeEach reads VMs directly, and records what it finds. An unreadable machine gives no error.
func (o *Observer) ProbeEach(ctx context.Context, ids []cloud.ID) []error {
	probes := make([]struct {
		vm            cloud.VM
		failure       error
		excused, held bool
	}, len(ids))
	for i, id := range ids {
		m := o.Inv.Find(id)
		probes[i].excused, probes[i].held = o.isUnreadable(m), !o.mayBeRead(m)
	}
	errs := o.UntilError(len(ids), func(i int) (err error) {
		p := &probes[i]
		if p.held {
			return nil
		}
		if p.vm, err = o.GetVM(ctx, ids[i]); err == nil || errors.Is(err, cloud.NotFound) {
			return nil
		}
		if mayBeTheMachines(ctx, err) {
			if p.failure = err; p.excused {
				return nil
			}
		}
		return err
	})
	for i, id := range ids {
		if p := probes[i]; p.failure != nil {
			o.noteUnreadable(o.Inv.Find(id), p.failure)
		} else if errs[i] == nil && !p.held {
			errs[i], o.probes = o.record(ctx, id, p.vm), o.probes+1
		}
	}
	return errs
}

// GetVM reads a single VM or an instance, and records nothing.
func (o *Observer) GetVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	if id.Is(cloud.TypeInstance) && o.Azure.Instances != nil {
		return o.Azure.Instances.GetInstance(ctx, id)
	} else if id.Is(cloud.TypeVM) && o.Azure.Machines != nil {
		return o.Azure.Machines.GetVM(ctx, id)
	}
	return cloud.VM{}, &cloud.Error{Kind: cloud.Invalid, Op: "get", Resource: id, Message: "the backend cannot read it"}
}

// record takes in a direct read of a VM, which is zero if the read found none.
func (o *Observer) record(ctx context.Context, id cloud.ID, vm cloud.VM) error {
	inv, found := &o.Inv, vm.ID != ""
	known := inv.Find(id)
	if found || known != nil {
		o.machineReads++
	}
	if known != nil && len(inv.Absences) > 0 {
		delete(inv.Absences, unreadableKey(known))
	}
	if found && id.Is(cloud.TypeInstance) && inv.SetOf(id) == nil {
		if _, err := o.ReadSet(ctx, id.Parent()); err != nil {
			return err
		}
		found = !inv.IsSetMissing(id)
	}
	blank := found && o.vmLacksTags(vm, known)
	if blank && known == nil {
		known = inv.Suspect(id, vm.Created, o.Now)
	}
	if (blank || !found) && known != nil {
		if run := inv.Absences.Note(known.Key, o.Now); !found || !run.Lasting() {
			known.Refuted = known.Refuted && !found
			inv.Missed(known, o.Now)
			o.DueOrRequeue(run.Recheck())
			return nil
		}
	}
	if len(inv.Foreign) > 0 {
		delete(inv.Foreign, id.Key())
	}
	switch {
	case !found:
		return nil
	case o.holds(vm):
		inv.Read(vm, o.Now)
	default:
		if known != nil {
			inv.Disown(known)
		}
		inv.Foreign[id.Key()] = id
	}
	if len(inv.Absences) > 0 {
		delete(inv.Absences, id.Key())
	}
	return nil
}

// vmLacksTags reports whether a read shows no tags, and neither a list nor our own write says that the VM has none.
func (o *Observer) vmLacksTags(vm cloud.VM, known *inventory.Machine) bool {
	switch {
	case len(vm.Tags) > 0 || !vm.ID.Is(cloud.TypeVM):
		return false
	case known != nil && known.UID != "" && len(known.Tags) == 0:
		return known.ETag != vm.ETag && o.Config.Goal != policy.ToRelease
	}
	etag, listed := o.VMs.untagged[vm.ID.Key()]
	return (!listed || etag != vm.ETag) && !o.Inv.IsForeign(vm.ID)
}

// holds reports whether a VM is one of the pool's machines.
func (o *Observer) holds(vm cloud.VM) bool {
	if vm.ID.Is(cloud.TypeInstance) {
		return o.Inv.SetOf(vm.ID) != nil
	}
	if o.Config.MayBeAbsent && o.Config.Points(vm.ScaleSetID) {
		// The set's tags decide, and not its member's.
		return o.Config.Ref.Owns(vm.Tags) || !o.Config.Leaving() && o.Inv.FindSet(vm.ScaleSetID) != nil
	}
	return o.Source.Covers(vm.Tags, vm.ID) || o.Source.Covers(vm.Tags, vm.ScaleSetID)
}
