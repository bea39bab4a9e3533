package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
)

// gather seeks evidence for a step, or for the decision if that is zero. It reports whether the snapshot is out of date,
// and whether the pool can still be read.
func (e *Executor) gather(ctx context.Context, needs []policy.Need, step policy.Step) (changed, ok bool) {
	before, known := e.Version(), e.Inv.Arrivals()
	var reads []cloud.ID
	var drained []policy.Target
	for _, need := range needs {
		if _, sought := e.evidence.Found[need]; sought {
			continue
		}
		switch e.evidence.Found[need] = false; need.Fact {
		case policy.MachineRead:
			reads = append(reads, need.Machine.ID)
		case policy.StillDrained:
			drained = append(drained, policy.Target{Machine: need.Machine})
		default:
			e.evidence.Found[need] = e.seek(ctx, need)
		}
	}
	e.readMachines(ctx, reads, step)
	still := e.stepDrains(ctx, drained)
	for _, t := range still {
		e.evidence.Found[policy.Need{Fact: policy.StillDrained, Machine: t.Machine}] = true
	}

	after := e.Version()
	if (after.Reads != before.Reads || after.Changes != before.Changes) && !e.JoinNodes(ctx) {
		return false, false
	}
	// The zones were picked for fewer machines than exist.
	if _, created := e.turns[stepKey{policy.Create, idOf(e.snapshot.Current)}]; e.Inv.Arrivals() > known && !created {
		delete(e.evidence.Found, policy.Need{Fact: policy.Supply, Revision: e.Blueprint.Revision})
	}
	return after != before || len(still) < len(drained), e.TrustsClock()
}

// readMachines reads a batch at most for each verb in a pass. But it reads all of a step's own targets, since a
// group that deletes them in one request is busy until the last is gone.
func (e *Executor) readMachines(ctx context.Context, ids []cloud.ID, step policy.Step) {
	if len(ids) == 0 || e.WaitsFor(request.Reads) {
		return
	}
	batch := ids[:min(len(ids), max(0, max(e.Batch(), len(step.Targets))-e.reads[step.Verb]))]
	e.reads[step.Verb] += len(batch)
	switch err := request.FirstError(e.ProbeEach(ctx, batch)); {
	case err != nil && classes[step.Verb] == request.Updates:
		// A machine that cannot be read for the sake of its tags must not hold back all else.
		e.Failed(ctx, request.Updates, err)
	case e.Succeeded(ctx, err) && len(batch) < len(ids):
		e.Add(policy.ReadingMore)
		e.RequeueWithin(policy.NodeInterval)
	}
}

// seek finds what is the same for every kind, and leaves the rest to the driver.
func (e *Executor) seek(ctx context.Context, need policy.Need) bool {
	switch need.Fact {
	case policy.FreshList:
		return e.ListIsFresh(ctx)
	case policy.SizeFits:
		return e.sizeFits(ctx)
	case policy.Supply:
		if e.WaitsFor(request.Creates) {
			return false
		}
		e.grant = e.Market.Ask(ctx, e.decision.Order.Need, e.decision.Order.Zones)
		e.evidence.Offerings, e.evidence.Shortage, e.evidence.Doubted, e.evidence.Queued = e.grant.Offerings, e.grant.Shortage, e.grant.Doubted, e.grant.Queued
		return true
	case policy.OperationEnded:
		progress, err := e.Azure.Poll(ctx, e.State.Operation.Handle)
		e.evidence.Failure = progress.Failure
		return request.IsExpired(err) || e.Succeeded(ctx, err)
	case policy.CanaryChecked:
		return e.Rehearsal || e.checkCanary(ctx, need.Machine)
	case policy.WorkloadsStart:
		return e.workloadsStart(ctx)
	case policy.Census:
		// One may take minutes, which a plan does not have.
		return e.Rehearsal || e.Driver.Seek(ctx, need)
	}
	return e.Driver.Seek(ctx, need)
}

// sizeFits checks the template against what the region says of its size.
func (e *Executor) sizeFits(ctx context.Context) bool {
	faults := e.Market.Check(ctx, e.Config.Location, e.Blueprint.Template, e.Blueprint.Zones, e.decision.ZonesOfSize(e.Blueprint.Template.Size))
	if len(faults) > 0 {
		e.Reject(faults...)
	}
	return len(faults) == 0
}

func (e *Executor) checkCanary(ctx context.Context, m *inventory.Machine) bool {
	err := e.CheckCanary(ctx, e.decision.Describe(m))
	if err == nil {
		m.CheckedSince = cmp.Or(m.CheckedSince, e.Now)
		return true
	}
	if e.evidence.CanaryFaults == nil {
		e.evidence.CanaryFaults = map[*inventory.Machine]error{}
	}
	m.CheckedSince, e.evidence.CanaryFaults[m] = time.Time{}, err
	return false
}
