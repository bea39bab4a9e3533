package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// This file keeps the number of standbys: which to make, which members to keep as ones, and which to give up.

const (
	lacksStandbys = "the pool lacks a standby"
	// wantSettles is how long another pool may take to find that quota has been freed.
	wantSettles = 150 * time.Second
)

func (d *Decision) standbyTag() cloud.Tags {
	return cloud.Tags{revision.TagStandby: FormatTime(d.snap.Azure)}
}

// recordStandbyFailures has the next creates pass over what Azure has run out of, and puts off new standbys.
func (d *Decision) recordStandbyFailures() {
	b := &d.State.StandbyBackoff
	if b.Revision != d.target.Revision || d.standbysAreParked() {
		*b = Backoff{}
	}
	var last *cloud.Error
	for _, m := range d.standbys {
		_, timedOut := d.State.Unsettled[m.Name]
		if m.Dead == "" || m.counted || m.Deleting || m.Outdated != "" || !m.hasFailed() && !timedOut {
			continue
		}
		d.countFailure(m)
		vm := m.vm
		last = d.scrubbed(&cloud.Error{Kind: cloud.KindOfCode(vm.FailureCode), Op: "the standby " + m.Name, Code: vm.FailureCode, Message: cmp.Or(vm.FailureMessage, m.Dead)})
		if d.FailedCreates = append(d.FailedCreates, last); last.Kind == cloud.NoCapacity {
			d.Banned = append(d.Banned, supply.Offering{Size: vm.Size, Zone: vm.Zone})
		}
	}
	if last != nil {
		d.backOff(d.target, b, last, 0)
	}
}

// restock condemns the standbys that are not wanted, and asks for those that are lacking. New ones wait until
// the members have all the machines that they need, and their revision has proved itself.
func (d *Decision) restock(plan rollout.Plan, create *Step, mayCreate bool) {
	members := d.count(func(m *member) bool { return !m.kept }) + d.snap.Unseen
	calm := mayCreate && plan.Missing+len(d.called) == 0 && members <= d.budget.Replicas && d.count(func(m *member) bool { return m.Joining }) == 0 &&
		d.count(isDue) == 0 && !d.undecided && d.in.Detour == nil && (d.stage == rollout.Rolling || d.stage == rollout.Holding)
	// Outdated ones stay until then, since a rollback would want them.
	isStale := func(m *member) bool { return m.Outdated != "" && m.Dead == "" }
	calm = calm && (!slices.ContainsFunc(d.standbys, isStale) || !slices.ContainsFunc(d.sizeNeeds(), func(n Need) bool { return !d.knows(n) }))
	for _, m := range d.standbys {
		if isStale(m) && (calm || !m.vm.Power.Off() && m.vm.Power != "") {
			m.Dead = m.Outdated
		}
	}
	d.giveUp(len(d.standbys)-d.cfg.Standby, fmt.Sprintf("the pool keeps %s", Several(d.cfg.Standby, "standby")))
	d.giveUp(d.quotaWanted(plan), "a machine that must serve needs its quota")

	lacking, b := d.cfg.Standby-len(d.standbys), d.State.StandbyBackoff
	switch {
	case lacking <= 0:
	case !calm:
		d.Wait(ReasonStandby, "%s will be made once the pool has all its machines, and no rollout is due", Several(lacking, "standby"))
	case d.in.Wanted.Machines > 0:
		d.Block(ReasonQuota, "another pool needs the quota of %s", Several(lacking, "standby"))
	case b.Failures > 0 && !d.DueOrRequeue(b.Until()):
		d.Add(b.wait())
	default:
		if b.Failures > 1 {
			lacking = min(lacking, 1-countOf(d.standbys, func(m *member) bool { return !m.Deleting && !m.vm.Parked(d.Now) && !d.isAtRest(m) }))
		}
		offerings := d.limitBySupply(d.placeStandbys(lacking), 0)
		if d.standbysMove = d.evidence.Shortage == "" && d.createRefusal(d.blueprint).Failures == 0; len(offerings) > 0 {
			*create = Step{Verb: Create, Group: d.snap.Current, Offerings: offerings, Reason: lacksStandbys, Tags: d.standbyTag(), purpose: makesStandbys}
		}
	}
}

// placeStandbys spreads them over the zones, and among equals puts each where the pool would grow next.
func (d *Decision) placeStandbys(n int) (creates []rollout.Create) {
	standbys, all := map[string]int{}, map[string]int{}
	for _, m := range d.machines {
		if !m.Deleting && m.Dead == "" {
			if all[m.Zone]++; m.standby {
				standbys[m.Zone]++
			}
		}
	}
	for range n {
		c := rollout.Create{Reason: lacksStandbys}
		if zones := d.blueprint.Zones; len(zones) > 0 {
			c.Zone = slices.MinFunc(zones, func(a, b string) int {
				return cmp.Or(cmp.Compare(standbys[a], standbys[b]), cmp.Compare(all[a], all[b]))
			})
		}
		standbys[c.Zone]++
		all[c.Zone]++
		creates = append(creates, c)
	}
	return creates
}

// quotaWanted is how many standbys hold what machines that must serve are short of, in this pool or another.
func (d *Decision) quotaWanted(plan rollout.Plan) int {
	b, room := d.State.Backoff, d.snap.Room
	if d.evidence.Shortage != "" && !d.evidence.Doubted || b.Failures > 0 && b.Reason == ReasonQuota && d.snap.LastGone.Before(b.At) || room.Most > 0 && room.Held >= room.Most {
		if short := len(d.askPlanner(nil).Create) - len(plan.Create); short > 0 {
			return short
		}
	}
	if d.in.Wanted.At.After(d.snap.LastGone.Add(wantSettles)) {
		return d.in.Wanted.Machines
	}
	return 0
}

// giveUp has n standbys go, less those that are going anyway: the least useful first, and then from the fullest zone.
func (d *Decision) giveUp(n int, why string) {
	var spare []*member
	inZone := map[string]int{}
	for _, m := range d.standbys {
		switch {
		case m.Protected && !m.named || slices.Contains(d.called, m):
		case m.Deleting || m.Dead != "" || m.vm.Missing:
			n--
		default:
			spare = append(spare, m)
			inZone[m.Zone]++
		}
	}
	for ; n > 0 && len(spare) > 0; n-- {
		m := slices.MaxFunc(spare, func(a, b *member) int {
			return cmp.Or(cmp.Compare(d.uselessness(a), d.uselessness(b)), cmp.Compare(inZone[a.Zone], inZone[b.Zone]), byAge(b, a))
		})
		m.Dead, spare = why, slices.DeleteFunc(spare, func(other *member) bool { return other == m })
		inZone[m.Zone]--
	}
}

func (d *Decision) uselessness(m *member) int {
	switch {
	case m.Outdated != "":
		return 2
	case m.vm.Provisioning == cloud.Creating:
		return 1
	}
	return 0
}

// makeStandbysOf keeps the drained members that a scale-in has left over, as far as standbys are lacking, and returns the others.
func (d *Decision) makeStandbysOf(drained []Target) (rest []Target) {
	room := d.cfg.Standby - len(d.standbys)
	if room <= 0 || d.cfg.Leaving() || d.stage == rollout.Halted || d.in.Wanted.Machines > 0 {
		return drained
	}
	var kept []Target
	for _, t := range drained {
		m := d.named(t.Name)
		sound := m.Ready && m.Outdated+m.failure()+m.unfit == "" && !m.named && !m.forced && t.NoticedAt.IsZero() && t.Provisioning != cloud.Failed
		if !sound || len(kept) >= room || d.holdOn(OnMachine(MakeStandbys, t.Machine)).Wait.Overdue {
			rest = append(rest, t)
			continue
		}
		t.Reason, t.NewTags = t.Reason+", and lacks a standby", t.Tags.With(d.standbyTag())
		kept = append(kept, t)
	}
	// A member that is missing may be one already.
	if !d.undecided {
		d.addFor(MakeStandbys, d.unheld(MakeStandbys, kept))
	}
	return rest
}

func countOf(members []*member, test func(*member) bool) (n int) {
	for _, m := range members {
		if test(m) {
			n++
		}
	}
	return n
}
