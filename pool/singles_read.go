package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
	"github.com/azpool/azpool/vmo"
)

// singles drives a pool that is made VM by VM: Flexible or Machines.
type singles struct{ *pass }

// vmList is a list of VMs that several pools may share.
type vmList struct {
	all    []cloud.VM
	byPool map[cloud.PoolRef][]cloud.VM
	newest time.Time
	// untagged has the ETags of the VMs without any tag, by key.
	untagged map[string]string
	shows    func(key string) bool
}

func (m *Manager) listVMs(ctx context.Context, query cloud.VMQuery, notBefore time.Time) (vmList, time.Time, error) {
	key := cloud.VMQuery{Group: strings.ToLower(query.Group), ScaleSetID: cloud.ID(query.ScaleSetID.Key()), WithStatus: query.WithStatus}
	return m.vmLists.Get(ctx, key, notBefore, m.opts.Clock.Now(), func() (vmList, error) {
		vms, err := m.machines.ListVMs(ctx, query)
		list := vmList{all: vms, byPool: map[cloud.PoolRef][]cloud.VM{}, untagged: map[string]string{}}
		keys := sync.OnceValue(func() map[string]bool {
			keys := make(map[string]bool, len(vms))
			for _, vm := range vms {
				keys[vm.ID.Key()] = true
			}
			return keys
		})
		list.shows = func(key string) bool { return keys()[key] }
		for _, vm := range vms {
			ref := cloud.PoolRef{Owner: vm.Tags.Get(cloud.TagOwner), Pool: vm.Tags.Get(cloud.TagPool)}
			list.byPool[ref], list.newest = append(list.byPool[ref], vm), latest(list.newest, vm.Created)
			if len(vm.Tags) == 0 {
				list.untagged[vm.ID.Key()] = vm.ETag
			}
		}
		return list, ignoreMissingGroup(err)
	})
}

func (s singles) read(ctx context.Context) error {
	var expected []cloud.ID
	if s.cfg.Kind == KindFlexible {
		expected = append(expected, s.derivedVMO())
	}
	// While a Delete waits out a false 404, the first and the last round will do.
	if run, waiting := s.mem.absences[keyPool]; s.leaving() && (!waiting || run.Lasting() || s.mem.passes == 1) {
		// The spec's kind may be wrong.
		asUniform := s.cfg.Spec
		asUniform.Kind = KindUniform
		expected = append(s.possibleVMOs(), s.setID(uniform(s).nameFor(new(asUniform.blueprint(asUniform.Template)))))
	}
	// A VMO that has members cannot vanish, and a create finds out about an empty one.
	every := relistInterval
	if slices.ContainsFunc(s.mem.sets, func(set *scaleSet) bool { return s.listedSet(set.ID) == nil }) {
		// A list that lacks one VMO may lack an older one that is to go.
		every = idleInterval
	}
	if err := s.readSets(ctx, every, expected...); err != nil {
		return err
	}
	if err := s.readVMs(ctx); err != nil {
		return err
	}
	var last cloud.ID
	for _, m := range s.mem.roster.All() {
		if m.ScaleSetID != last && strings.EqualFold(m.ScaleSetID.Group(), s.group) {
			s.expectSet(m.ScaleSetID)
		}
		last = m.ScaleSetID
	}
	return s.watchSets(ctx)
}

// possibleVMOs are the sets that the pool would have made under any spec.
func (s singles) possibleVMOs() (ids []cloud.ID) {
	for _, shape := range provision.UsualVMOShapes() {
		ids = append(ids, s.setID(vmo.Name(s.cfg.Owner, s.cfg.Name, shape.FaultDomains, shape.Zones)))
	}
	return ids
}

func (s singles) readVMs(ctx context.Context) error {
	// A rollout reads its machines one by one as they go, so it needs lists less.
	every, mem := idleInterval, &s.mem.vms
	if s.now.Sub(latest(mem.lastCreate, s.mem.lastGone)) < 15*time.Minute && s.memo.Trial.Key != "" && !s.cfg.ExternalScaling && s.target.Template.Spot == nil {
		every = 15 * time.Minute
	}
	var going []cloud.ID
	var unchecked []*inventory.Machine
	unproven := false
	for _, m := range s.mem.roster.All() {
		unproven = unproven || m.Missing && !m.Refuted && !m.Doubtful && !m.ReadAt.Before(mem.listedAt)
		if m.Deleting() && !m.Missing && s.dueAt(s.nextCheck(m)) {
			going = append(going, m.ID)
			if m.ReadAt.Sub(m.DeletingSince) < cmp.Or(mem.deleteTime, typicalDelete)/2 && !deletesQuickly(m) {
				unchecked = append(unchecked, m)
			}
		}
	}

	var err error
	switch {
	case mem.listedIn == 0:
		err = s.listSince(ctx, s.shareSince(mem.listedAt), s.mem.fromVM)
	case len(going) > pages(mem.groupSize) && !s.mem.fromVM || unproven:
		err = s.optional(ctx, s.listSince(ctx, latest(s.now.Add(-time.Second), mem.listedAt.Add(time.Nanosecond)), s.mem.fromVM))
	case s.dueAt(mem.listedAt.Add(every)):
		err = s.optional(ctx, s.listSince(ctx, s.now.Add(-idleInterval+time.Nanosecond), s.mem.fromVM))
	}
	if err != nil {
		return err
	}
	s.dueAt(mem.listedAt.Add(every))

	going = slices.DeleteFunc(going, func(id cloud.ID) bool {
		m := s.mem.roster.Find(id)
		return m == nil || m.Doubtful || !m.Deleting() || m.Provisioning == cloud.Deleting && s.now.Before(s.nextCheck(m))
	})
	if err := s.settleDoubts(ctx); err != nil {
		return err
	}
	if err = s.followDeletes(ctx, going[:min(len(going), maxBatch)]); err == nil {
		s.timeDeletes(unchecked)
	}
	for _, m := range s.mem.roster.All() {
		if m.Deleting() && !m.Missing {
			s.dueAt(s.nextCheck(m))
		}
	}
	return s.optional(ctx, err)
}

// followDeletes asks each delete's operation, whose success says more than a 404 would, and reads
// the VMs that have none to ask.
func (s singles) followDeletes(ctx context.Context, going []cloud.ID) error {
	var polled []*inventory.Machine
	var unknown []cloud.ID
	for _, id := range going {
		if m := s.mem.roster.Find(id); m != nil && m.Deletion != "" {
			polled = append(polled, m)
		} else if m != nil {
			unknown = append(unknown, id)
		}
	}
	progress := make([]cloud.Progress, len(polled))
	errs := s.inParallel(len(polled), true, func(i int) (err error) {
		if progress[i], err = s.backend.Poll(ctx, polled[i].Deletion); errors.Is(err, cloud.NotFound) || errors.Is(err, cloud.Invalid) {
			progress[i], err = cloud.Progress{Done: true, Failure: cloud.AsError(err)}, nil
		}
		return err
	})
	for i, m := range polled {
		switch {
		case errs[i] != nil:
		case !progress[i].Done:
			m.ReadAt = s.now
		case progress[i].Failure == nil:
			s.mem.roster.Gone(m.ID, s.now)
		default:
			m.Deletion, unknown = "", append(unknown, m.ID)
		}
	}
	if err := firstError(errs); err != nil {
		return err
	}
	return s.probe(ctx, unknown)
}

// nextCheck is when to look whether a VM has gone.
func (s singles) nextCheck(m *inventory.Machine) time.Time {
	first := cmp.Or(s.mem.vms.deleteTime, typicalDelete)
	if deletesQuickly(m) {
		first = 4 * time.Second
	}
	return latest(m.DeletingSince.Add(first), m.ReadAt.Add(min(max(10*time.Second, m.ReadAt.Sub(m.DeletingSince)/4), time.Minute)))
}

// typicalDelete is how long four in five deletes of a running VM take, by the recordings.
const typicalDelete = 50 * time.Second

func deletesQuickly(m *inventory.Machine) bool {
	return m.Power == cloud.PowerDeallocated || m.FailureCode != ""
}

// timeDeletes steers the first check toward the time by which four in five deletes have ended.
func (s singles) timeDeletes(checked []*inventory.Machine) {
	mem := &s.mem.vms
	for _, m := range checked {
		estimate := cmp.Or(mem.deleteTime, typicalDelete)
		if s.mem.roster.Find(m.ID) == m {
			mem.deleteTime = min(estimate+estimate*4/100, 2*time.Minute)
		} else {
			mem.deleteTime = max(estimate-estimate/100, 10*time.Second)
		}
	}
}

func (s singles) list(ctx context.Context) error {
	return s.listSince(ctx, s.now.Add(-2*time.Second), true)
}

// listSince merges a list that is no older than notBefore.
func (s singles) listSince(ctx context.Context, notBefore time.Time, withStatus bool) error {
	query, mem := cloud.VMQuery{Group: s.group, WithStatus: withStatus}, &s.mem.vms
	if set := s.onlySet(); withStatus && set != "" && mem.listedIn != 0 {
		query.ScaleSetID = set
	}
	list, at, err := s.listVMs(ctx, query, notBefore)
	if err != nil {
		return err
	}

	vms := list.byPool[s.cfg.ref]
	if s.cfg.Existing != nil || s.cfg.Kind == KindAKS {
		vms = slices.DeleteFunc(slices.Clone(list.all), func(vm cloud.VM) bool { return !s.holds(vm) })
	}
	if len(s.mem.foreign) > 0 {
		// A list may still show as ours what has been released.
		vms = slices.DeleteFunc(slices.Clone(vms), func(vm cloud.VM) bool {
			return s.mem.foreign[vm.ID.Key()] != "" && s.cfg.ref.Owns(vm.Tags) && s.mem.roster.Find(vm.ID) == nil
		})
	}
	s.mem.roster.Listed(inventory.List{VMs: vms, At: at, Newest: list.newest, Shows: list.shows})
	mem.untaggedVMs = list.untagged
	if s.leaving() && s.cfg.Existing != nil {
		s.mem.vms.unadopted = ""
		for _, vm := range list.byPool[cloud.PoolRef{}] {
			if s.cfg.points(vm.ScaleSetID) {
				s.mem.vms.unadopted = vm.ID
			}
		}
	}
	mem.listedAt, mem.listedIn = latest(mem.listedAt, at), s.mem.passes
	if query.ScaleSetID == "" {
		mem.groupSize = len(list.all)
	}
	// Machines that a pool of this name once made and released keep their names.
	prefix := s.namePrefix()
	for _, vm := range list.byPool[cloud.PoolRef{}] {
		if _, derived := indexOf(vm.Name, prefix); derived && !s.holds(vm) {
			mem.take(vm.Name)
		}
	}
	return nil
}

// dateList looks for a list that is newer than this Manager, as one is that shows a VM made since.
// It has seen any Release, and so saves a direct read of each machine.
func (s singles) dateList(ctx context.Context) error {
	mem := &s.mem.vms
	if !mem.listVouched.IsZero() || s.count(func(m *member) bool { return m.vm.Hearsay() }) <= pages(mem.groupSize) {
		return nil
	}
	if mem.lastCreate.After(mem.listedAt.Add(-inventory.Lag)) && s.now.After(mem.listedAt) && !s.held(reading) {
		if err := s.listSince(ctx, s.now.Add(-time.Second), s.mem.fromVM); err != nil {
			return err
		}
	}
	began := s.azureNow().Add(s.mem.firstPass.Sub(s.now) - clockSlack)
	if slices.ContainsFunc(s.mem.roster.All(), func(m *inventory.Machine) bool { return !m.Unlisted && m.Created.After(began) }) {
		mem.listVouched = mem.listedAt
	}
	return nil
}

// onlySet returns the Flexible set that holds every machine, if one does. Its members'
// status takes one list, where a group's takes another of the whole subscription.
func (s singles) onlySet() cloud.ID {
	if len(s.mem.sets) != 1 || slices.ContainsFunc(s.mem.roster.All(), func(m *inventory.Machine) bool { return !m.ScaleSetID.Equal(s.mem.sets[0].ID) }) {
		return ""
	}
	return s.mem.sets[0].ID
}

func (s singles) listCost() int {
	if s.onlySet() != "" {
		return pages(len(s.members))
	}
	return 2 * pages(s.mem.vms.groupSize)
}

func (s singles) listedAt() time.Time { return s.mem.vms.listedAt }

func (singles) pending() int { return 0 }

func (s singles) consistent() bool {
	for _, set := range s.mem.sets {
		if set.Orchestration != cloud.Flexible {
			s.rejectKind("the Uniform scale set " + set.ID.Name())
			return false
		}
	}
	// A missing VMO keeps the pool from being done, but its VMs do not depend on it.
	s.noSetIsMissing("")
	return true
}

// evidence goes by the VM's tag alone, since a fallback size or an adopted image is no fault.
func (s singles) evidence(m *inventory.Machine) rollout.Evidence {
	e := rollout.Evidence{Revision: m.Tags.Get(revision.TagRevision)}
	if e.Revision != "" && e.Revision != s.target.Revision {
		e.Size, e.Image = m.Size, m.Image
	}
	return e
}
