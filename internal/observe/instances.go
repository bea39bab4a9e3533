package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
)

const (
	// slowDelete is longer than any recorded delete of an instance.
	slowDelete = 3 * time.Minute
	// Deleting instances are looked at within these bounds, and by a list no more often than deletesListed.
	soonestDeleteCheck, latestDeleteCheck = 4 * time.Second, time.Minute
	deletesListed                         = 30 * time.Second
	// arrivalsListed is how soon a set is listed again that lacked some of our new instances.
	arrivalsListed = 10 * time.Second
	// listRetry is the same after the list of a set that exists was not found.
	listRetry = 5 * time.Second
)

// Instances reads the machines of Uniform sets. It is a [Lister].
type Instances struct{ *Observer }

// Read brings the sets' instances up to date, as far as they are due.
func (r Instances) Read(ctx context.Context) error {
	if err := r.WatchSets(ctx); err != nil {
		return err
	}
	for _, set := range r.Inv.Sets {
		var err error
		switch {
		case !r.isListable(set):
		case set.ListedIn == 0:
			err = r.listSet(ctx, set)
		case r.listDue(set):
			err = r.Optional(ctx, r.listSet(ctx, set))
		}
		if err != nil {
			return err
		}
	}
	if err := r.settleDoubts(ctx); err != nil {
		return err
	}
	for _, set := range r.Inv.Sets {
		if r.Inv.IsSetMissing(set.ID) {
			continue
		}
		if err := r.Optional(ctx, r.followMissing(ctx, set)); err != nil {
			return err
		}
		if set.Uncompared && r.isListable(set) {
			if read, err := r.ReadSet(ctx, set.ID); r.Optional(ctx, err) != nil {
				return err
			} else if read != set {
				continue
			}
		}
		if set.ReadIn == r.Inv.Pass {
			r.Compare(set)
		}
	}
	return nil
}

// Compare reports whether a set's capacity agrees with its instances, and has them listed again soon if not.
func (r Instances) Compare(set *inventory.Set) bool {
	agrees := r.Inv.Compare(set, r.Now)
	if !agrees {
		r.RequeueWithin(set.ListAt.Sub(r.Now))
	}
	return agrees
}

func (r Instances) isListable(set *inventory.Set) bool {
	return set.Orchestration != cloud.Flexible && !r.Inv.IsSetMissing(set.ID)
}

func (r Instances) listDue(set *inventory.Set) bool {
	every := RelistInterval
	if r.Inv.NoNodes {
		every = policy.IdleInterval
	}
	if !r.Now.Before(set.CheckAt) && r.Now.Sub(set.ListedAt) >= deletesListed {
		if n := r.Inv.Tally(set); n.Deleting > Pages(n.Live+n.Deleting) {
			return true
		}
	}
	return !set.ListAt.IsZero() && r.DueOrRequeue(set.ListAt) || !r.Now.Before(set.ListedAt.Add(every))
}

func (r Instances) listSet(ctx context.Context, set *inventory.Set) error {
	inv := &r.Inv
	vms, err := r.Azure.Instances.ListInstances(ctx, set.ID)
	switch {
	case errors.Is(err, cloud.NotFound):
		set.ReadIn = 0
	case err != nil:
		return err
	default:
		r.machineReads++
		inv.Listed(inventory.List{Set: set.ID, VMs: vms, At: r.Now})
		inv.CountArrivals(set)
		set.ListedAt, set.ListAt = r.Now, time.Time{}
		// That write may have left failed instances, which the capacity need not count and this list may lack.
		if again := set.RewrittenAt.Add(inventory.Lag); r.Now.Before(again) && !set.FailuresKnown && !inv.SetsAreDriven {
			set.ListAt = again
		}
		if r.Now.Sub(set.ScaledAt) > inventory.Lag {
			// From here on the capacity speaks for them, unless they have failed.
			set.FailuresKnown, set.OwesInstances = set.FailuresKnown && set.Unlisted == 0, set.OwesInstances || set.Unlisted > 0
			set.Unlisted = 0
		} else if set.Unlisted > 0 {
			set.ListAt = r.Now.Add(arrivalsListed)
		}
	}
	// The set's capacity is what a list is checked against.
	if set.ReadIn != 0 && set.Provisioning.Settled() && set.Disagrees.IsZero() && inv.Tally(set) == (inventory.Tally{Live: inventory.CapacityOf(set.ScaleSet)}) {
		set.ListedIn = inv.Pass
		return nil
	}
	still, readErr := r.ReadSet(ctx, set.ID)
	switch {
	case still != nil && err != nil:
		return request.Doubt{What: "the instances of " + set.ID.Name() + " are not found, though the set is", Recheck: r.Now.Add(listRetry)}
	case err != nil && inv.IsSetMissing(set.ID):
		set.ListedIn = 0
	case readErr != nil:
		set.ListedIn, set.ReadIn = inv.Pass, 0
	default:
		set.ListedIn = inv.Pass
	}
	return readErr
}

// List lists each set that this pass has not.
func (r Instances) List(ctx context.Context) error {
	for _, set := range r.Inv.Sets {
		if set.ListedIn != r.Inv.Pass && r.isListable(set) {
			if err := r.listSet(ctx, set); err != nil {
				return err
			}
		}
	}
	return nil
}

// Cost counts the read of the set that goes with its list.
func (r Instances) Cost() int { return Pages(len(r.Inv.All())) + len(r.Inv.Sets) }

// At is the time of the oldest list.
func (r Instances) At() time.Time {
	oldest := r.Now
	for _, set := range r.Inv.Sets {
		if set.ListedAt.Before(oldest) {
			oldest = set.ListedAt
		}
	}
	return oldest
}

// Numberings are those of the pool's sets, missing ones included.
func (r Instances) Numberings() (all []inventory.Numbering) {
	for _, set := range r.Inv.Sets {
		all = append(all, inventory.InstancesOf(set.ID))
	}
	for _, id := range r.Inv.MissingSets {
		if r.Inv.FindSet(id) == nil {
			all = append(all, inventory.InstancesOf(id))
		}
	}
	return all
}

// followMissing looks for the end of a set's deletes, and for a second witness to each instance that a read has just missed.
func (r Instances) followMissing(ctx context.Context, set *inventory.Set) error {
	inv := &r.Inv
	seemsOver, err := r.followDeletes(ctx, set)
	if err != nil {
		return err
	}
	unproven := func() bool {
		return inv.Any(func(m *inventory.Machine) bool {
			missed := m.Missing && m.Unreadable == "" && !m.Deleting() && !m.Refuted && m.ReadAt.After(set.WitnessedAt)
			return (missed || seemsOver && m.Deleting()) && m.In(set)
		})
	}
	if seemsOver && Pages(inventory.CapacityOf(set.ScaleSet)) > 1 && set.ListedIn != inv.Pass {
		r.askDeletion(ctx, set)
	}
	// A set that is making instances has not settled, but its list is newer than the old ones.
	if unproven() && (inv.Tally(set).Creating+set.Unlisted == 0 || set.ListedIn == inv.Pass) {
		if read, err := r.ReadSet(ctx, set.ID); read != set {
			return err
		}
		r.Compare(set)
	}
	if unproven() && set.ListedIn != inv.Pass && (!seemsOver || inv.Tally(set).Live+set.Unlisted > 0) {
		err = r.listSet(ctx, set)
	}
	set.WitnessedAt = r.Now
	return err
}

// askDeletion takes our own delete's success as the second witness, which is cheaper than a long list.
func (r Instances) askDeletion(ctx context.Context, set *inventory.Set) {
	succeeded := map[cloud.Operation]bool{}
	for _, m := range r.Inv.All() {
		if !m.SurelyDeleting() || m.Deletion == "" || !m.In(set) {
			continue
		}
		if _, asked := succeeded[m.Deletion]; !asked {
			succeeded[m.Deletion] = r.hasSucceeded(ctx, &m.Deletion)
		}
		if succeeded[m.Deletion] {
			r.Inv.Gone(m.ID, r.Now)
		}
	}
}

// followDeletes reports whether no read shows any of a set's deleting instances any more. Only the last
// delete frees the set, so it stops at the first instance that is still going.
func (r Instances) followDeletes(ctx context.Context, set *inventory.Set) (seemsOver bool, err error) {
	inv := &r.Inv
	var going []*inventory.Machine
	for _, m := range inv.All() {
		if m.Deleting() && m.In(set) {
			going = append(going, m)
		}
	}
	slices.SortStableFunc(going, func(a, b *inventory.Machine) int { return a.ReadAt.Compare(b.ReadAt) })
	if len(going) == 0 || !r.DueOrRequeue(set.CheckAt) {
		return false, nil
	}
	reads, seemsOver := 0, true
	for _, m := range going {
		listed := set.ListedIn == inv.Pass && m.Provisioning == cloud.Deleting && !m.Unlisted
		// What a list lacks needs no read of its own, unless the set does not bear the list out.
		overdue := r.Now.Sub(m.DeletingSince) > slowDelete || set.Provisioning.Settled() || m.Deletion == ""
		due := !m.Missing && !m.Unlisted || overdue && !r.Now.Before(inv.Absences[m.Key].Recheck())
		if due && !listed && reads < policy.MaxBatch/4 {
			reads++
			if err := r.probe(ctx, []cloud.ID{m.ID}); err != nil {
				return false, err
			}
		}
		if inv.Find(m.ID) == m && m.Deleting() && !m.Missing && (!m.Unlisted || m.ProbedAt.Equal(r.Now)) {
			// One that hangs must not hide that the others have gone.
			if seemsOver = false; r.Now.Sub(m.DeletingSince) <= policy.PreemptAfter {
				break
			}
		}
	}
	latest := slices.MaxFunc(going, func(a, b *inventory.Machine) int { return a.DeletingSince.Compare(b.DeletingSince) })
	set.CheckAt = r.Now.Add(min(max(soonestDeleteCheck, r.Now.Sub(latest.DeletingSince)/20), latestDeleteCheck))
	r.DueOrRequeue(set.CheckAt)
	return seemsOver, nil
}
