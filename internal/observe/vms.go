package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
)

const (
	// rolloutRelist is how often a rollout lists. It reads its machines one by one as they go, so it needs lists less.
	rolloutRelist = 15 * time.Minute
	// justNow is the age of a list that another pool may have read in the same moment.
	justNow = time.Second

	// typicalDelete is how long four in five deletes of a running VM take, by the recordings, and quickDelete
	// the same for one that does not run. The estimate stays within its bounds.
	typicalDelete, quickDelete    = 50 * time.Second, 4 * time.Second
	shortestDelete, longestDelete = 10 * time.Second, 2 * time.Minute
)

// VMList is a list of VMs that several pools may share.
type VMList struct {
	ByPool map[cloud.PoolRef][]cloud.VM
	all    []cloud.VM
	newest time.Time
	// untagged has the ETags of the VMs without any tag, by key.
	untagged map[string]string
	shows    func(key string) bool
}

// ListVMs returns a list that is no older than notBefore, and its time. It records nothing.
func (o *Observer) ListVMs(ctx context.Context, query cloud.VMQuery, notBefore time.Time) (VMList, time.Time, error) {
	key := cloud.VMQuery{Group: strings.ToLower(query.Group), ScaleSetID: cloud.ID(query.ScaleSetID.Key()), WithStatus: query.WithStatus}
	return o.Shared.vms.Get(ctx, key, notBefore, o.Azure.Clock.Now(), func() (VMList, error) {
		vms, err := o.Azure.Machines.ListVMs(ctx, query)
		list := VMList{all: vms, ByPool: map[cloud.PoolRef][]cloud.VM{}, untagged: map[string]string{}}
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
			list.ByPool[ref], list.newest = append(list.ByPool[ref], vm), inventory.Latest(list.newest, vm.Created)
			if len(vm.Tags) == 0 {
				list.untagged[vm.ID.Key()] = vm.ETag
			}
		}
		return list, request.IgnoreMissingGroup(err)
	})
}

// VMMemory is what is kept of the lists of single VMs.
type VMMemory struct {
	// ListedIn numbers the last pass that listed. Zero means that this must be done.
	ListedAt time.Time
	ListedIn int
	// InGroup is the last list of the whole resource group, and Unowned those in it without an owner. They are shared.
	InGroup, Unowned []cloud.VM
	// LastCreate is when the pool last asked for a VM.
	LastCreate time.Time

	// vouchedAt is when a list was last known to be newer than this Manager.
	vouchedAt time.Time
	untagged  map[string]string
	// deleteTime is how long to leave a deleting VM before the first look.
	deleteTime time.Duration
}

// SingleVMs reads machines that are resources of their own. It is a [Lister].
type SingleVMs struct{ *Observer }

// Read brings the VMs up to date, as far as they are due.
func (r SingleVMs) Read(ctx context.Context) error {
	every, mem := r.listInterval(), &r.VMs
	var going, unchecked []*inventory.Machine
	unproven := false
	for _, m := range r.Inv.All() {
		unproven = unproven || m.Missing && !m.Refuted && !m.Doubtful && m.Unreadable == "" && !m.ReadAt.Before(mem.ListedAt)
		if m.Deleting() && !m.Missing && r.DueOrRequeue(r.NextCheck(m)) {
			going = append(going, m)
			if m.ReadAt.Sub(m.DeletingSince) < cmp.Or(mem.deleteTime, typicalDelete)/2 && !deletesQuickly(m) {
				unchecked = append(unchecked, m)
			}
		}
	}

	var err error
	switch {
	case mem.ListedIn == 0:
		err = r.listSince(ctx, r.SharedSince(mem.ListedAt), r.Inv.NoNodes)
	case len(going) > Pages(len(mem.InGroup)) && !r.Inv.NoNodes || unproven:
		err = r.Optional(ctx, r.listSince(ctx, inventory.Latest(r.Now.Add(-justNow), mem.ListedAt.Add(time.Nanosecond)), r.Inv.NoNodes))
	case r.DueOrRequeue(mem.ListedAt.Add(every)):
		err = r.Optional(ctx, r.listSince(ctx, r.Now.Add(-policy.IdleInterval+time.Nanosecond), r.Inv.NoNodes))
	}
	if err != nil {
		return err
	}
	r.DueOrRequeue(mem.ListedAt.Add(every))

	going = slices.DeleteFunc(going, func(m *inventory.Machine) bool {
		return m.Doubtful || !m.Deleting() || m.Provisioning == cloud.Deleting && r.Now.Before(r.NextCheck(m))
	})
	if err := r.settleDoubts(ctx); err != nil {
		return err
	}
	if err = r.followDeletes(ctx, going[:min(len(going), policy.MaxBatch)]); err == nil {
		r.timeDeletes(unchecked)
	}
	for _, m := range r.Inv.All() {
		if m.Deleting() && !m.Missing {
			r.DueOrRequeue(r.NextCheck(m))
		}
	}
	return r.Optional(ctx, err)
}

// listInterval is how long the last list serves if nothing calls for another.
func (r SingleVMs) listInterval() time.Duration {
	switch mem := &r.VMs; {
	// Only a list shows what others add.
	case r.Config.ExternalScaling:
	case r.State.Trial.Key != "" && r.Target.Template.Spot == nil && r.Now.Sub(inventory.Latest(mem.LastCreate, r.Inv.LastGone)) < rolloutRelist:
		return rolloutRelist
	// A Node tells when its VM is lost, so a pool at rest spends one page in each interval however large its group.
	case r.State.Progress.At.IsZero() && !r.Inv.NoNodes && (r.Config.Existing == nil || r.Config.Adopt):
		return min(time.Duration(Pages(len(mem.InGroup)))*policy.IdleInterval, RelistInterval)
	}
	return policy.IdleInterval
}

// followDeletes asks each delete's operation, whose success says more than a 404 would, and reads the VMs that have none to ask.
func (r SingleVMs) followDeletes(ctx context.Context, going []*inventory.Machine) error {
	var polled []*inventory.Machine
	var unknown []cloud.ID
	for _, m := range going {
		switch {
		case r.Inv.Find(m.ID) != m:
		case m.Deletion != "":
			polled = append(polled, m)
		default:
			unknown = append(unknown, m.ID)
		}
	}
	progress := make([]cloud.Progress, len(polled))
	errs := r.UntilError(len(polled), func(i int) (err error) {
		if progress[i], err = r.Azure.Poll(ctx, polled[i].Deletion); request.IsExpired(err) {
			progress[i], err = cloud.Progress{Done: true, Failure: cloud.AsError(err)}, nil
		}
		return err
	})
	for i, m := range polled {
		switch {
		case errs[i] != nil:
		case !progress[i].Done:
			m.ReadAt = r.Now
		case progress[i].Failure == nil:
			r.Inv.Gone(m.ID, r.Now)
		default:
			m.Deletion, unknown = "", append(unknown, m.ID)
		}
	}
	if err := request.FirstError(errs); err != nil {
		return err
	}
	return r.probe(ctx, unknown)
}

// NextCheck is when to look whether a deleting VM has gone.
func (r SingleVMs) NextCheck(m *inventory.Machine) time.Time {
	first := cmp.Or(r.VMs.deleteTime, typicalDelete)
	if deletesQuickly(m) {
		first = quickDelete
	}
	return inventory.Latest(m.DeletingSince.Add(first), m.ReadAt.Add(min(max(shortestDelete, m.ReadAt.Sub(m.DeletingSince)/4), latestDeleteCheck)))
}

func deletesQuickly(m *inventory.Machine) bool {
	return m.Power == cloud.PowerDeallocated || m.FailureCode != ""
}

// timeDeletes steers the first check toward the time by which four in five deletes have ended.
func (r SingleVMs) timeDeletes(checked []*inventory.Machine) {
	for _, m := range checked {
		estimate := cmp.Or(r.VMs.deleteTime, typicalDelete)
		if r.Inv.Find(m.ID) == m {
			r.VMs.deleteTime = min(estimate+estimate*4/100, longestDelete)
		} else {
			r.VMs.deleteTime = max(estimate-estimate/100, shortestDelete)
		}
	}
}

// List lists the VMs with their status.
func (r SingleVMs) List(ctx context.Context) error {
	return r.listSince(ctx, r.Now.Add(-policy.NodeInterval), true)
}

// listSince merges a list that is no older than notBefore.
func (r SingleVMs) listSince(ctx context.Context, notBefore time.Time, withStatus bool) error {
	query, mem, inv := cloud.VMQuery{Group: r.Group, WithStatus: withStatus}, &r.VMs, &r.Inv
	if withStatus && mem.ListedIn != 0 {
		query.ScaleSetID = r.onlySet()
	}
	list, at, err := r.ListVMs(ctx, query, notBefore)
	if err != nil {
		return err
	}
	r.machineReads++

	vms := list.ByPool[r.Config.Ref]
	if r.Config.Existing != nil || r.CoversOthers {
		vms = slices.DeleteFunc(slices.Clone(list.all), func(vm cloud.VM) bool { return !r.holds(vm) })
	}
	if len(inv.Foreign) > 0 {
		// A list may still show as ours what has been released.
		vms = slices.DeleteFunc(slices.Clone(vms), func(vm cloud.VM) bool {
			return inv.IsForeign(vm.ID) && r.Config.Ref.Owns(vm.Tags) && inv.Find(vm.ID) == nil
		})
	}
	inv.Listed(inventory.List{VMs: vms, At: at, Newest: list.newest, Shows: list.shows})
	mem.untagged, mem.ListedAt, mem.ListedIn = list.untagged, inventory.Latest(mem.ListedAt, at), inv.Pass
	if query.ScaleSetID == "" {
		mem.InGroup, mem.Unowned = list.all, list.ByPool[cloud.PoolRef{}]
	}
	return nil
}

// DateList looks for a list that is newer than this Manager, as one is that shows a VM made since. It has
// seen any Release, and so saves a direct read of each machine.
func (r SingleVMs) DateList(ctx context.Context) error {
	mem, hearsay := &r.VMs, 0
	for _, m := range r.Inv.All() {
		if m.Hearsay() && !m.Deleting() {
			hearsay++
		}
	}
	if !mem.vouchedAt.IsZero() || hearsay <= Pages(len(mem.InGroup)) {
		return nil
	}
	if mem.LastCreate.After(mem.ListedAt.Add(-inventory.Lag)) && r.Now.After(mem.ListedAt) && !r.WaitsFor(request.Reads) {
		if err := r.listSince(ctx, r.Now.Add(-justNow), r.Inv.NoNodes); err != nil {
			return err
		}
	}
	began := r.Clocks().Azure.Add(r.Inv.Began.Sub(r.Now) - inventory.ClockSlack)
	if r.Inv.Any(func(m *inventory.Machine) bool { return !m.Unlisted && m.Created.After(began) }) {
		mem.vouchedAt = mem.ListedAt
		r.reads++
	}
	return nil
}

// ListNewMachines lists the VMs if one that no read has shown has become Ready since the last list, and reports whether nothing failed.
func (r SingleVMs) ListNewMachines(ctx context.Context) bool {
	if !r.Inv.Any(func(m *inventory.Machine) bool { return m.UID == "" && m.Since.After(r.VMs.ListedAt) }) {
		return true
	}
	return !r.WaitsFor(request.Reads) && r.Succeeded(ctx, r.listSince(ctx, r.Now.Add(-justNow), r.Inv.NoNodes))
}

// onlySet returns the Flexible set that holds every machine, if one does. Its members' status takes one
// list, where a group's takes another of the whole subscription.
func (r SingleVMs) onlySet() cloud.ID {
	if len(r.Inv.Sets) != 1 || r.Inv.Sets[0].Orchestration == cloud.Uniform || r.Inv.Any(func(m *inventory.Machine) bool { return !m.ScaleSetID.Equal(r.Inv.Sets[0].ID) }) {
		return ""
	}
	return r.Inv.Sets[0].ID
}

// Cost is the requests that List takes.
func (r SingleVMs) Cost() int {
	if r.onlySet() != "" {
		return Pages(len(r.Inv.All()))
	}
	return 2 * Pages(len(r.VMs.InGroup))
}

// At is the time of the last list.
func (r SingleVMs) At() time.Time { return r.VMs.ListedAt }
