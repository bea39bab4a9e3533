package pool

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/supply"
	"github.com/azpool/azpool/rollout"
)

// diagnose marks the members that are dead or broken.
func (p *pass) diagnose() {
	for _, m := range p.members {
		vm := m.vm
		switch running := vm.Power == cloud.PowerRunning || vm.Power == cloud.PowerStarting; {
		case m.Deleting || m.Ready || !m.accountable():
		case vm.Spot && (vm.Power == cloud.PowerDeallocated || vm.Power == cloud.PowerDeallocating):
			m.Dead, m.Joining = "evicted", false
		case vm.Provisioning == cloud.Failed && vm.FailureCode != "" && !running && !p.mayServeUnseen(vm.VM) && m.node == nil && !vm.EverReady:
			m.Dead, m.Joining = "failed to start: "+vm.FailureCode, false
		}
	}

	settled := p.those(func(m *member) bool {
		return !m.Joining && m.Dead == "" && m.Drain == rollout.NotDraining && !m.absent()
	})
	tolerated, _ := cmp.Or(p.cfg.Repair.MaxUnhealthy, defaultMaxUnhealthy).RoundUp(p.budget.Replicas)
	calm, isCalm := calmSince(settled, tolerated)
	p.outage = !isCalm

	var newestAbsent *member
	for _, m := range p.those(func(m *member) bool { return !m.Ready && !m.Joining && m.Dead == "" && m.accountable() }) {
		why := p.overdue(m, calm)
		switch {
		case why == "" || p.cfg.Repair.Disabled && !m.neverReady:
		case isCalm || m.Drain != rollout.NotDraining:
			m.Broken = why
		case (m.neverReady || m.node == nil && !m.vm.EverReady) && (newestAbsent == nil || m.Created.After(newestAbsent.Created)):
			newestAbsent = m
		}
	}
	// In an outage, one machine that never joined is tried again at a time, so that a pool
	// whose machines all failed to join still recovers once the cause is gone.
	if newestAbsent != nil {
		newestAbsent.Broken = p.overdue(newestAbsent, calm)
	}
}

// accountable reports whether a direct read has shown a member as it stands, so that it can be judged.
func (m *member) accountable() bool { return m.vm.Confirmed && !m.vm.Missing }

// calmSince returns since when no more than tolerated of the members have been unready.
// Grace times start no earlier, so that the end of an outage condemns nothing.
func calmSince(members []*member, tolerated int) (since time.Time, calm bool) {
	unready := 0
	for _, m := range members {
		if !m.Ready {
			unready++
		}
	}
	needed := len(members) - tolerated
	if unready > tolerated || needed <= 0 {
		return time.Time{}, unready <= tolerated
	}
	times := make([]time.Time, 0, len(members))
	for _, m := range members {
		if m.Ready {
			times = append(times, m.since)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[needed-1], true
}

// overdue returns why an unready member has had its time, or "".
func (p *pass) overdue(m *member, calm time.Time) string {
	if m.neverReady {
		if p.dueAt(latest(m.started, calm).Add(p.cfg.readyTimeout)) {
			return fmt.Sprintf("not Ready within %v%s", p.cfg.readyTimeout, suffix(m.vm.FailureCode))
		}
	} else if p.dueAt(latest(m.since, calm).Add(p.cfg.repairAfter)) {
		return fmt.Sprintf("unready for more than %v%s", p.cfg.repairAfter, suffix(m.vm.FailureCode))
	}
	return ""
}

func suffix(detail string) string {
	if detail == "" {
		return ""
	}
	return ": " + detail
}

// learn draws the lessons of machines that failed since the last pass: what Azure has run
// out of, and how long to hold off.
func (p *pass) learn(ctx context.Context) {
	b := &p.memo.Backoff
	// It takes as many successes as there were failures, or a zone that stays full would
	// fail a whole surge each time that one machine got through.
	recovered := b.Failures > 0 && !p.now.Before(b.until()) && p.successes() >= b.Failures
	if b.Revision != p.target.Revision || recovered {
		*b = backoff{}
	}

	var last *cloud.Error
	for _, m := range p.those(func(m *member) bool { return !m.vm.Counted && m.neverReady && (m.Dead != "" || m.Broken != "") }) {
		vm := m.vm
		vm.Counted, p.mem.wary = true, true
		// Whoever preempted its create may have made others, which may have failed as well.
		if set := p.setOf(vm.ID); set != nil && vm.FailureCode == cloud.CodePreempted {
			set.counted, set.owes = false, true
		}
		if m.Outdated != "" {
			continue
		}
		failure := &cloud.Error{Kind: cloud.KindOfCode(vm.FailureCode), Op: "create " + m.Name, Code: vm.FailureCode, Message: vm.FailureMessage}
		if failure = p.scrubbed(failure); vm.FailureCode == "" {
			failure.Message = cmp.Or(m.Dead, m.Broken)
		}
		p.telemetry.failed(ctx, p.cfg.ref, creating, failure)
		offering := supply.Offering{Size: vm.Size, Zone: vm.Zone, Spot: vm.Spot}
		if failure.Kind == cloud.NoCapacity && p.fallBack(offering) {
			p.trouble(ReasonNoCapacity, "no capacity for %s, so the next choice is used", offering)
			continue
		}
		failure.Message = fmt.Sprintf("%s (%s)", failure.Message, offering)
		last = failure
	}
	if last != nil {
		p.backOff(last, len(p.members)-p.count(func(m *member) bool { return m.Dead != "" }))
	}
}

// successes counts the machines that were made and became Ready since the last failure.
func (p *pass) successes() int {
	at := p.memo.Backoff.At
	return p.count(func(m *member) bool { return m.Ready && m.vm.FirstSeen.After(at) && m.since.After(at) })
}

// fallBack remembers an offering that failed, and reports whether the pool has another.
func (p *pass) fallBack(failed supply.Offering) bool {
	p.market.Ban(p.cfg.Location, failed)
	return p.cfg.Kind != KindUniform && !p.market.Exhausted(p.need())
}

// backOff holds the pool at ceiling machines for a time that doubles with each failure.
func (p *pass) backOff(cause *cloud.Error, ceiling int) {
	b := &p.memo.Backoff
	message := describe(cause)
	if cause.Kind == cloud.UnknownOutcome {
		message = fmt.Sprintf("%s failed%s%s", strings.TrimSpace(cause.Op+" "+cause.Resource.Name()), suffix(cause.Code), suffix(cause.Message))
	}
	*b = backoff{
		Revision: p.target.Revision, Failures: b.Failures + 1, Ceiling: ceiling, At: p.now.UTC(),
		Reason: shortageReason(cause.Kind), Message: clip(message),
	}
	p.wait(b.Reason, "%s", b.Message)
	if cause.Kind == cloud.OverQuota {
		p.market.Refused(p.cfg.Location)
		// Leftover NICs hold addresses.
		p.mem.vms.swept = time.Time{}
	}
	p.soon(time.Second)
}

func shortageReason(kind cloud.ErrorKind) Reason {
	switch kind {
	case cloud.OverQuota:
		return ReasonQuota
	case cloud.NoCapacity:
		return ReasonNoCapacity
	}
	return ReasonMachinesFailed
}

func isShortage(err error) bool {
	return err != nil && shortageReason(cloud.AsError(err).Kind) != ReasonMachinesFailed
}

func (p *pass) need() supply.Need {
	need := supply.Need{Location: p.cfg.Location, Template: p.target.Template, Freed: p.mem.lastGone}
	if p.cfg.Kind != KindUniform {
		need.Zones, need.Load = p.cfg.Zones, map[string]int{}
		for _, m := range p.those(func(m *member) bool { return !isDue(m) && m.Dead == "" && m.Broken == "" && !m.Named }) {
			need.Load[m.Zone]++
		}
	}
	return need
}

// procure finds out how many of the planned machines Azure would accept, and says why
// if that is fewer.
func (p *pass) procure(ctx context.Context, creates []rollout.Create, total int) supply.Grant {
	if most, held, container := p.containerLimit(); most-held < len(creates) {
		if creates = creates[:max(0, most-held)]; len(creates) == 0 {
			p.block(ReasonQuota, "%s holds at most %d machines and has %d; lower replicas or allow rollout.maxUnavailable", container, most, held)
		}
	}
	if b := p.memo.Backoff; b.Failures > 0 && b.Ceiling-total < len(creates) {
		switch room := max(0, b.Ceiling-total); {
		case !p.dueAt(b.until()):
			if creates = creates[:room]; room == 0 {
				p.addWait(Wait{Reason: b.Reason, Message: fmt.Sprintf("%s; next try at %s", b.Message, clock(b.until())), Overdue: b.Failures > 1})
			}
		case b.Failures > 1:
			// One machine finds out whether the cause is gone, and each success lets two follow.
			inFlight := total - len(p.members) + p.count(func(m *member) bool { return m.Joining })
			if creates = creates[:min(len(creates), max(room, 1+p.successes()-inFlight))]; len(creates) == 0 {
				p.wait(b.Reason, "%s; trying again with few machines", b.Message)
			}
		}
	}
	if len(creates) == 0 || p.held(creating) || !p.sizeFits(ctx) {
		return supply.Grant{}
	}
	zones := make([]string, len(creates))
	for i, c := range creates {
		zones[i] = c.Zone
	}
	grant := p.market.Ask(ctx, p.need(), zones)
	if grant.Shortage != "" {
		p.addWait(Wait{Reason: ReasonQuota, Message: grant.Shortage, Overdue: len(grant.Offerings) == 0})
		p.trouble(ReasonQuota, "%s", grant.Shortage)
		p.soon(time.Minute)
	}
	return grant
}

// containerLimit is how many machines the set that new ones join can hold, and does.
func (p *pass) containerLimit() (most, held int, container string) {
	var set *scaleSet
	switch {
	case p.cfg.Kind == KindUniform:
		set, held = uniform{p}.current(), uniform{p}.pending()
	case p.cfg.Kind == KindFlexible:
		set = singles{p}.vmo()
	case p.cfg.needsAvailabilitySet(p.target.Template):
		return maxInAvailabilitySet, len(p.members), "an availability set"
	}
	if set == nil {
		return math.MaxInt, 0, ""
	}
	for _, m := range p.members {
		if isInstanceOf(m.vm.ID, set.ID) || p.cfg.Kind == KindFlexible && m.vm.ScaleSetID.Equal(set.ID) {
			held++
		}
	}
	if set.SinglePlacementGroup {
		return maxInPlacementGroup, held, "a scale set with a single placement group"
	}
	return maxReplicas, held, "a scale set"
}

// sizeFits checks the template against what the region says of its size.
func (p *pass) sizeFits(ctx context.Context) bool {
	faults := p.market.Check(ctx, p.cfg.Location, p.target.Template, p.cfg.Zones)
	if len(faults) > 0 && !slices.ContainsFunc(p.Waits, func(w Wait) bool { return w.Reason == ReasonInvalidSpec }) {
		p.reject(faults...)
	}
	return len(faults) == 0
}

// mayServeUnseen reports whether a failed VM may run though no read says so. Without Nodes,
// nothing else would tell.
func (p *pass) mayServeUnseen(vm cloud.VM) bool {
	return p.mem.fromVM && vm.Power == "" && shortageReason(cloud.KindOfCode(vm.FailureCode)) == ReasonMachinesFailed
}
