package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

// preview fills in a plan's changes and forecast.
func (p *pass) preview(ctx context.Context) {
	var tags cloud.Tags
	var seen revision.Shape
	switch newest := p.newestMember(); {
	case p.cfg.Kind == KindUniform && len(p.mem.sets) > 0:
		set := p.mem.sets[0]
		if current := (uniform{p}).current(); current != nil {
			set = current
		}
		tags, seen = set.Tags, shapeOfSet(set.ScaleSet)
	case newest != nil:
		tags, seen = newest.vm.Tags, p.target.Shape
		seen.Template.Size, seen.Template.Image = newest.vm.Size, newest.vm.Image
		if set := p.findSet(newest.vm.ScaleSetID); set != nil {
			seen.Zones, seen.FaultDomains = set.Zones, set.FaultDomains
		}
	default:
		p.forecast = p.predict(ctx)
		return
	}

	changes := revision.Mismatches(seen, p.target.Shape)
	if p.cfg.ref.Owns(tags) {
		applied := revision.Read(tags)
		drift := slices.DeleteFunc(changes, func(c revision.Change) bool {
			return p.cfg.Kind != KindUniform || c.Path != "template.size" && c.Path != "template.image"
		})
		changes = revision.Changes(applied, seen, p.target.Shape)
		for _, d := range drift {
			if !slices.ContainsFunc(changes, func(c revision.Change) bool { return c.Path == d.Path }) {
				changes = append(changes, revision.Change{Path: d.Path, Effect: revision.InPlace, From: d.From, To: d.To})
			}
		}
	}
	for _, c := range changes {
		p.changes = append(p.changes, Change{Field: c.Path, Effect: p.effectOf(c.Effect), From: c.From, To: c.To})
	}
	p.changes = append(p.changes, tagChanges(tags, p.target.Template.Tags)...)

	p.forecast = p.predict(ctx)
	if grows := p.forecast.Add - p.forecast.Remove; grows != 0 {
		replicas := p.budget.Replicas
		p.changes = append(p.changes, Change{Field: "replicas", Effect: InPlace, From: strconv.Itoa(replicas - grows), To: strconv.Itoa(replicas)})
	}
}

// newestMember prefers an outdated one, since that is what a rollout under way changes.
func (p *pass) newestMember() *member {
	for _, members := range [][]*member{p.those(isDue), p.those(always)} {
		if len(members) > 0 {
			return slices.MaxFunc(members, func(a, b *member) int { return a.Created.Compare(b.Created) })
		}
	}
	return nil
}

func (p *pass) effectOf(e revision.Effect) Effect {
	switch {
	case e == revision.Successor && p.cfg.Kind == KindAKS:
		return Immutable
	case e == revision.Successor:
		return NeedsSuccessor
	case e == revision.Replaces:
		return ReplacesNodes
	}
	return InPlace
}

func tagChanges(have, want cloud.Tags) (changes []Change) {
	have = restoreAutoscaler(have)
	next, _ := revision.ApplyTags(have, want)
	for _, key := range slices.Sorted(maps.Keys(have.With(next))) {
		if from, to := have.Get(key), next.Get(key); from != to && !strings.HasPrefix(strings.ToLower(key), cloud.TagPrefix) {
			changes = append(changes, Change{Field: fmt.Sprintf("template.tags[%s]", key), Effect: InPlace, From: from, To: to})
		}
	}
	return changes
}
