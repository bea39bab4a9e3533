package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// This file alone says that a machine is to go. An Outdated one goes within the budget, a Broken one once
// another stands in for it, and a Dead one at once.

const namedForRemoval = "named for removal"

// classify makes the members, and works out which of them the spec does not want.
func (d *Decision) classify() {
	t := &d.target.Template
	target := rollout.Target{Revision: d.target.Revision, Image: t.Image, Sizes: append([]string{t.Size}, t.FallbackSizes...)}
	target.Tests = d.cfg.NodeTests
	dates := d.nameDates()
	all := make([]member, len(d.snap.Members))
	d.machines, d.byName = make([]*member, len(all)), nil
	for i := range all {
		m := &all[i]
		d.machines[i] = m
		if d.assess(m, &d.snap.Members[i]); d.cfg.Leaving() {
			continue
		}
		evidence := m.snapshot.Revision
		if !m.vm.Rebuilding() {
			evidence.Node = m.vm.Node
		}
		if m.Outdated = target.Outdated(evidence); m.Outdated != "" && evidence.Revision == target.Revision && d.onTrial(m) && !m.vm.IsStandby() {
			m.Outdated, m.unfit = "", m.Outdated
		}
		if g := d.snap.Current; m.Outdated == "" && d.can.HoldsModel && len(d.snap.Groups) > 1 && m.group != nil && m.group != g && d.isLeftBehind(m.group) {
			m.Outdated = "its scale set takes no further model"
		}
		m.spared = d.cfg.KeepsOutdated && m.Outdated != ""
		m.Deferred, m.Protected = slices.Contains(d.State.Deferred, m.Name) || d.deleteIsRefused(m), m.vm.Protected
		if len(d.cfg.Named)+len(d.cfg.Protected) > 0 {
			d.applyNames(m, dates)
		}
		// A group that rolls itself has only named machines removed for it.
		m.Named = m.Named || d.can.RollsItself && m.vm.DrainIsFinal
	}
	d.setStandbysApart()
}

// isLeftBehind reports whether a group has the target's revision and yet has a successor.
func (d *Decision) isLeftBehind(g *inventory.Group) bool {
	holder := d.holderOf(d.target)
	return holder != nil && holder != g && holder.Tags.Get(revision.TagRevision) == d.target.Revision && d.cfg.Ref.Owns(g.Tags)
}

// assess works out a member's health and how far its drain has come.
func (d *Decision) assess(m *member, seen *inventory.Member) {
	vm := seen.Machine
	m.vm, m.group, m.snapshot, m.vouched, m.counted = vm, seen.Group, seen, seen.Vouched, vm.Counted
	m.Name, m.Zone, m.Created, m.Deleting, m.Ready = cmp.Or(vm.Name, string(vm.ID)), vm.Zone, vm.Born(), vm.Deleting(), vm.Ready
	m.Running = m.Ready || vm.Node != nil || vm.Provisioning.Settled()
	m.Cordoned = vm.Node != nil && vm.Node.Cordoned
	m.neverReady, m.Joining = vm.NeverReady(d.cfg.ReadyTimeout), vm.Joining(d.Now, d.cfg.ReadyTimeout)
	// A machine that is rebuilt is born again.
	if m.Created = latest(m.Created, vm.Rebuild.At); vm.Rebuilding() {
		m.Ready, m.Joining = false, !m.Deleting && (!vm.Reimaged() || vm.Rejoined() || d.Now.Sub(vm.Started()) < d.cfg.ReadyTimeout)
	}
	if vm.DrainStarted.IsZero() {
		return
	}

	// Force takes a cordon, and attempts that went on lately: a pause or a dead controller evicts nothing.
	endangers, took := vm.EndangeredDisk() != "", d.Now.Sub(vm.DrainStarted)
	mayForce := d.cfg.ForceDrains && !vm.DrainIsFinal && vm.Node != nil && !vm.Node.DrainStarted.IsZero() && !endangers
	tried := d.Now.Sub(vm.DrainStepped) <= inventory.DrainGap && vm.DrainStepped.Sub(vm.DrainResumed) >= min(d.cfg.DrainTimeout/2, inventory.DrainGap)
	switch {
	// As with a blocked drain, others may have its slot meanwhile.
	case d.deleteIsRefused(m):
		m.Drain = rollout.Blocked
	case vm.Drain.Done && !endangers:
		m.Drain = rollout.Drained
	case mayForce && tried && took >= d.cfg.DrainTimeout+2*inventory.ClockSlack:
		m.Drain, m.forced = rollout.Drained, true
	case took >= d.cfg.DrainTimeout && !mayForce:
		m.Drain = rollout.Blocked
	default:
		m.Drain = rollout.Draining
	}
}

func (d *Decision) applyNames(m *member, dates nameDates) {
	for _, name := range m.aliases() {
		m.Protected = m.Protected || d.cfg.Protected[name]
		m.Named = m.Named || d.cfg.Named[name] && dates.stillMeans(name, m)
	}
	// A reply may have left out the very UID that protects it.
	if m.vm.UID == "" && !m.vm.Fresh && !m.vm.Missing && m.Drain == rollout.NotDraining && d.cfg.protectsByUID() {
		m.Protected = true
	}
	m.named = m.Named
	// An unready machine that went with no stand-in would read as a lower count.
	if m.Named && !m.Ready && d.cfg.ExternalScaling && !d.can.RollsItself {
		m.Named, m.Protected, m.Broken = false, false, namedForRemoval
	}
}

// diagnose marks the members that are dead or broken.
func (d *Decision) diagnose() {
	for _, m := range d.members {
		switch vm := m.vm; {
		case m.Deleting || m.Ready || !vm.Accountable():
		case vm.Spot && vm.Power.Released():
			m.Dead, m.Joining = "evicted", false
		case m.extension.Failure != nil:
			m.Dead, m.Joining = "an extension failed: "+m.extension.Failure.Code, false
		case vm.Provisioning == cloud.Failed && vm.FailureCode != "" && !vm.Power.Up() && !d.mayServeUnseen(vm) && vm.Node == nil && !vm.EverReady:
			m.Dead, m.Joining = "failed to start: "+vm.FailureCode, false
		}
	}
	d.spareServing()

	unwell := d.filter(func(m *member) bool { return !m.Ready && !m.Joining && m.Dead == "" })
	if len(unwell) == 0 {
		return
	}
	settled := d.filter(func(m *member) bool {
		return !m.Joining && m.Dead == "" && m.Drain == rollout.NotDraining && !m.absent()
	})
	tolerated, _ := d.cfg.MaxUnhealthy.RoundUp(d.budget.Replicas)
	calm, isCalm := calmSince(settled, tolerated)
	d.outage = !isCalm

	var newestUnjoined *member
	for _, m := range slices.DeleteFunc(unwell, func(m *member) bool { return !m.vm.Accountable() }) {
		switch why := d.overdue(m, calm); {
		case why == "" || d.cfg.RepairDisabled && !m.neverReady && !m.vm.Rebuilding():
		// It keeps its group busy, so no stand-in can be made before it has gone.
		case d.can.HoldsModel && m.vm.Provisioning == cloud.Creating && m.neverJoined():
			m.Dead = "still being created, and " + why
		// There is no slot for a stand-in, and it serves nobody.
		case isCalm && !m.Protected && !m.vm.Rebuilding() && d.slotsAreStuck():
			m.Dead = why
		case isCalm || m.Drain != rollout.NotDraining:
			m.Broken = why
		case m.neverJoined() && (newestUnjoined == nil || m.Created.After(newestUnjoined.Created)):
			newestUnjoined = m
		}
	}
	// In an outage, one machine that never joined is tried again at a time, so that a pool whose
	// machines all failed to join still recovers once the cause is gone.
	if newestUnjoined != nil {
		if newestUnjoined.Broken = d.overdue(newestUnjoined, calm); d.slotsAreStuck() && !newestUnjoined.Protected {
			newestUnjoined.Dead = newestUnjoined.Broken
		}
	}
}

// spareServing has a machine whose extension failed wait for a stand-in, if its Node is Ready and the floor
// lacks others. It may run workloads by now. Those beyond the floor stay dead, which frees a slot for another try.
func (d *Decision) spareServing() {
	serving := d.filter(func(m *member) bool {
		return m.extension.Failure != nil && m.vm.Node != nil && m.vm.Node.Ready && !m.vm.Power.Off() && m.Drain == rollout.NotDraining
	})
	if len(serving) == 0 {
		return
	}
	slices.SortStableFunc(serving, byAge)
	for _, m := range atMost(serving, max(0, d.budget.Floor()-d.count(isAvailable))) {
		m.Dead, m.Broken = "", m.Dead
	}
}

const (
	// evacuationTime is how long before an announced interruption a node's drain begins at the latest.
	evacuationTime = 4 * time.Minute
	// reporterLag is how long after a new Node turns Ready its reporter may first speak.
	reporterLag = 2 * time.Minute
)

// heedNotices has each machine replaced whose Node announces trouble.
func (d *Decision) heedNotices() {
	noticed := d.filter(func(m *member) bool {
		// A Manager that began during the interruption has not seen the Node Ready.
		served := m.vm.EverReady || m.vm.DrainedOnNotice && !m.neverReady
		return !m.vm.NoticedAt.IsZero() && m.vm.Node != nil && served && !m.vm.Rebuilding() && !m.vm.Missing && m.Dead == ""
	})
	if len(noticed) == 0 {
		return
	}
	// The same on more nodes than that may be a fault of the reporter's, or one that new nodes would have too.
	tolerated, _ := d.cfg.MaxUnhealthy.RoundUp(d.budget.Replicas)
	laterFaults := 0
	given, ready := map[cloud.NoticeKind]int{}, d.count(func(m *member) bool { return m.Ready })
	for _, m := range noticed {
		given[m.vm.Node.Notice.Kind]++
		if m.vm.Node.Notice.Kind == cloud.NoticeRepair && !d.noticedFromBirth(m) {
			laterFaults++
		}
	}

	var urgent []*member
	for _, m := range noticed {
		notice := m.vm.Node.Notice
		why, widespread := "its Node reports "+notice.Detail, given[notice.Kind] > tolerated
		// Only spot VMs go in great numbers at once.
		credible := !widespread || notice.Kind == cloud.NoticeRemoval && m.vm.Spot
		switch isFault := notice.Kind == cloud.NoticeRepair; {
		case isFault && laterFaults > tolerated, d.noticedFromBirth(m) && (widespread || given[notice.Kind] >= ready):
			d.lastTrouble = cmp.Or(d.lastTrouble, Wait{Reason: ReasonOutage, Message: Clip(fmt.Sprintf(
				"%s is reported by %s, such as %s; replacing them is not expected to help", notice.Detail, Several(given[notice.Kind], "node"), m.Name))})
		// An outage stops repairs, apart from those that have come to their drain.
		case isFault && d.outage && m.Drain == rollout.NotDraining:
		case isFault:
			d.heedFault(m, why)
		default:
			if m.announced, m.imminent = notice.Kind, d.DueOrRequeue(m.interruptedAt().Add(-evacuationTime)); m.Protected {
				d.Wait(ReasonProtected, "keeping the protected %s, though %s", m.Name, why)
			} else if m.Broken, m.Deadline = why, m.interruptedAt(); m.imminent && credible {
				urgent = append(urgent, m)
			}
		}
	}
	d.evacuate(urgent, tolerated, given[cloud.NoticeRemoval] > tolerated)
}

// noticedFromBirth reports whether a member has had its notice since it joined, as its replacement might.
func (d *Decision) noticedFromBirth(m *member) bool {
	return m.vm.NoticedAt.Before(m.vm.Since.Add(reporterLag)) && m.vm.NoticedAt.Before(m.vm.Started().Add(d.cfg.ReadyTimeout))
}

// heedFault gives a Ready node that reports a fault the grace of an unready one.
func (d *Decision) heedFault(m *member, why string) {
	d.Trouble(ReasonNodesUnready, "%s needs repair: %s", m.Name, why)
	if d.cfg.RepairDisabled || m.Protected {
		return
	}
	if due := m.vm.NoticedAt.Add(d.cfg.RepairAfter); d.DueOrRequeue(due) {
		m.Broken = why
	} else if m.ailing = true; !d.cfg.Frozen() {
		d.Wait(ReasonNodesUnready, "%s is replaced at %s if %s until then", m.Name, FormatTime(due), why)
	}
}

// evacuate has machines drained without a stand-in, the most pressed first. Notices may be false, so where
// they are widespread, or on most of what still serves, they take the pool no more than tolerated below its count.
func (d *Decision) evacuate(urgent []*member, tolerated int, widespread bool) {
	serving := d.count(isAvailable)
	allowed := serving
	if widespread || 2*d.count(func(m *member) bool { return m.Available() && m.announced != "" }) > serving {
		allowed -= d.budget.Replicas - tolerated
	}
	slices.SortStableFunc(urgent, func(a, b *member) int { return a.interruptedAt().Compare(b.interruptedAt()) })
	for _, m := range urgent {
		if m.Available() {
			if allowed--; allowed < 0 {
				continue
			}
		}
		m.endingSoon = m.Broken + ", and there is no time to replace it first"
	}
}

// reprieve has the machines given back that were drained on a notice which has cleared, if nothing stands in for
// them yet. The planner would take them for drained within the budget, and delete them.
func (d *Decision) reprieve() {
	cleared := d.filter(func(m *member) bool {
		return m.vm.DrainedOnNotice && m.Drain != rollout.NotDraining && !m.vm.Announced() && m.Dead == "" && !m.vm.DrainIsFinal
	})
	if len(cleared) > 0 && d.count(isAvailable) < d.budget.Floor() {
		for _, m := range cleared {
			m.reprieved = true
		}
	}
}

// mayServeUnseen reports whether a VM may run though no read says so. Without Nodes, nothing else would tell.
func (d *Decision) mayServeUnseen(vm *inventory.Machine) bool {
	return d.snap.Nodes.None && vm.Power == "" && ShortageReason(cloud.KindOfCode(vm.FailureCode)) == ReasonMachinesFailed
}

// onlySeemsUnready reports whether replies that omit the power state may be all that is wrong with a VM.
func (d *Decision) onlySeemsUnready(vm *inventory.Machine) bool {
	return d.mayServeUnseen(vm) && vm.Provisioning != cloud.Creating && !vm.Missing && !d.DueOrRequeue(vm.Since.Add(inventory.Patience))
}

// calmSince returns since when no more than tolerated of the members have been unready.
// Grace times start no earlier, so that the end of an outage condemns nothing.
func calmSince(members []*member, tolerated int) (since time.Time, calm bool) {
	times := make([]time.Time, 0, len(members))
	for _, m := range members {
		if m.Ready {
			times = append(times, m.vm.Since)
		}
	}
	unready, needed := len(members)-len(times), len(members)-tolerated
	if unready > tolerated || needed <= 0 {
		return time.Time{}, unready <= tolerated
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[needed-1], true
}

// overdue returns why an unready member has had its time, or "".
func (d *Decision) overdue(m *member, calm time.Time) string {
	if d.onlySeemsUnready(m.vm) {
		return ""
	}
	if m.neverReady || m.vm.Rebuilding() {
		if d.DueOrRequeue(latest(m.vm.Started(), calm).Add(d.cfg.ReadyTimeout)) {
			return fmt.Sprintf("not Ready within %v%s", d.cfg.ReadyTimeout, suffix(cmp.Or(m.vm.FailureCode, d.adviceOnJoining(m))))
		}
	} else if d.DueOrRequeue(latest(m.vm.Since, calm).Add(d.cfg.RepairAfter)) {
		return fmt.Sprintf("unready for more than %v%s", d.cfg.RepairAfter, suffix(m.vm.FailureCode))
	}
	return ""
}

// adviceOnJoining is for a VM that Azure has made without a fault.
func (d *Decision) adviceOnJoining(m *member) string {
	if m.extension.Reason != "" {
		return m.extension.Reason
	}
	if d.snap.Nodes.None || m.vm.Provisioning != cloud.Succeeded {
		return ""
	}
	return "check its image and bootstrap data, and that its subnet has outbound access, which a new virtual network lacks"
}

// failsTrial reports whether a new machine has failed while the old ones have been well since calm. It is then dead.
func (d *Decision) failsTrial(m *member, calm time.Time) bool {
	if m.Dead != "" {
		return m.hasFailed() || m.vm.Provisioning == cloud.Creating
	}
	m.Dead = d.overdue(m, calm)
	return m.Dead != ""
}

func (d *Decision) condemnForModel(cohort []*member) {
	for _, m := range cohort {
		m.Broken = cmp.Or(m.Broken, freesAModel)
	}
}

// markUnreached marks as outdated the machines that a group's own upgrade has not reached.
func (d *Decision) markUnreached(g *inventory.Group) {
	for _, m := range d.members {
		if node := m.vm.Node; node != nil && compareVersions(node.KubeletVersion, g.Version) < 0 {
			m.Outdated = "kubelet is " + node.KubeletVersion + ", not " + g.Version
		} else if m.snapshot.OldImage {
			m.Outdated = "its node image is not the pool's"
		}
	}
}

// markLeftBehind marks as outdated the machines that are not in the group which is to hold them all.
func (d *Decision) markLeftBehind(to *inventory.Group) {
	for _, m := range d.members {
		if m.Outdated = ""; m.group != to {
			m.Outdated = "its agent pool gives way to " + to.Name()
		}
	}
}

// markEvicted marks as dead the deallocated spot machines of a group that rolls itself. It counts them, and never starts them.
func (d *Decision) markEvicted() {
	for _, m := range d.filter(func(m *member) bool { return !m.Ready && m.vm.Accountable() && m.vm.Spot && m.vm.Power.Released() }) {
		m.Dead, m.Joining = "evicted", false
	}
}

func byAge(a, b *member) int { return a.Created.Compare(b.Created) }
