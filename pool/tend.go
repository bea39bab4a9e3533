package pool

import (
	"context"
	"fmt"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

// chore is a write to a Node that is no step of a plan. It is logged, and is not among a
// result's actions.
type chore struct {
	Action
	do func() error
}

const (
	verbMark   Verb = "mark"
	verbForget Verb = "forget"
)

// tendNodes removes the Nodes of VMs that are gone and keeps the marks on the others
// right. It reports whether all was as it should be.
func (p *pass) tendNodes(ctx context.Context) bool {
	if p.goal == toPlan {
		return true
	}
	chores, unsettled := p.strayChores(ctx)
	chores = append(chores, p.markChores(ctx, maxBatch-len(chores))...)
	if len(chores)+unsettled == 0 {
		return true
	}

	errs := p.inParallel(len(chores), false, func(i int) error { return chores[i].do() })
	for i, c := range chores {
		if errs[i] == nil {
			p.telemetry.acted(ctx, p.cfg.ref, c.Action)
		}
	}
	p.nodesFailed("update", firstError(errs))
	p.wait(ReasonCleaningUp, "updating %s", several(len(chores)+unsettled, "Node"))
	p.soon(nodeInterval)
	return false
}

func (p *pass) markChores(ctx context.Context, most int) (chores []chore) {
	marker, marks := p.nodes.(Marker)
	rolling := p.stage != rollout.Halted && p.goal == toReconcile && p.cfg.Kind != KindAKS &&
		(p.stage != rollout.Holding || p.count(always) > p.budget.Replicas) && p.count(isDue) > 0
	for _, m := range p.members {
		want := cloud.Marks{Outdated: rolling && isDue(m), Shielded: rolling && m.Outdated == ""}
		switch {
		case len(chores) >= most || m.node == nil || m.vm.Deleting() || m.vm.Missing:
		case m.inheritedDrain():
			chores = append(chores, p.releaseChore(ctx, *m.node, "its drain was that of an earlier VM"))
		case marks && m.node.Marks != want && m.Drain == rollout.NotDraining:
			reason := "no rollout is under way"
			if rolling {
				reason = fmt.Sprintf("a rollout is under way: outdated %t, shielded %t", want.Outdated, want.Shielded)
			}
			chores = append(chores, chore{Action{verbMark, m.node.Name, reason}, func() error { return marker.Mark(ctx, p.cfg.ref, *m.node, want) }})
		}
	}
	return chores
}

func (p *pass) releaseChore(ctx context.Context, node cloud.Node, reason string) chore {
	return chore{Action{VerbRelease, node.Name, reason}, func() error { return p.nodes.Release(ctx, p.cfg.ref, node) }}
}

// strayChores deals with the Nodes that are no member's.
func (p *pass) strayChores(ctx context.Context) (chores []chore, unsettled int) {
	for _, s := range p.strays[:min(len(p.strays), maxBatch)] {
		switch {
		case s.VM == "" && (s.Ready || s.DrainStarted.IsZero()):
		case s.VM == "" && !p.mem.absences.Note("node "+s.Name, p.now).Lasting():
			// It never got a provider ID, so there is no VM to ask about. One that exists would claim it by its hardware.
			unsettled++
		case s.gone || s.VM == "":
			chores = append(chores, chore{Action{verbForget, s.Name, "its VM is gone"}, func() error { return p.nodes.Forget(ctx, p.cfg.ref, s.Node) }})
		default:
			chores = append(chores, p.releaseChore(ctx, s.Node, "its VM is no longer the pool's"))
		}
	}
	return chores, unsettled
}
