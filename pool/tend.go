package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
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
		case len(chores) >= most || m.node == nil || m.vm.Deleting():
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

// strayChores deals with the Nodes that are no member's, and counts those left for a later pass.
func (p *pass) strayChores(ctx context.Context) (chores []chore, unsettled int) {
	for _, s := range p.strays[:min(len(p.strays), maxBatch)] {
		forget := chore{Action{verbForget, s.Name, "its VM is gone"}, func() error { return p.nodes.Forget(ctx, p.cfg.ref, s.Node) }}
		// One that never got a provider ID names no VM to ask about, but a live VM would be listed by now.
		nameless := s.VM == "" && !s.Ready && !s.DrainStarted.IsZero() && p.now.Sub(s.DrainStarted) > inventory.Lag
		if s.gone || nameless {
			chores = append(chores, forget)
			continue
		}
		// A pool of the same name in another group may share the cluster.
		if !strings.EqualFold(s.VM.Group(), p.group) || !strings.EqualFold(s.VM.Subscription(), p.backend.Subscription()) {
			continue
		}
		if p.held(reading) {
			unsettled++
			continue
		}

		switch vm, err := p.getVM(ctx, s.VM); {
		case errors.Is(err, cloud.NotFound):
			chores = append(chores, forget)
		case err != nil:
			p.failed(ctx, reading, err)
			unsettled++
		case p.holds(vm):
			p.mem.roster.Read(vm, p.now)
			unsettled++
		default:
			chores = append(chores, p.releaseChore(ctx, s.Node, "its VM is no longer the pool's"))
		}
	}
	return chores, unsettled
}
