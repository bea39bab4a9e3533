package pool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/revision"
)

const (
	maxTags = 50
	// ownTags is the most tags that azpool puts on one resource.
	ownTags = 10
	// maxInPlacementGroup is what a set with a single placement group holds.
	maxInPlacementGroup = 100

	adopted = "the spec adopts it"
)

// takeOver adopts what the spec points at, and reports whether the pass may go on.
func (p *pass) takeOver(ctx context.Context) bool {
	if p.cfg.Existing == nil || p.leaving() {
		return true
	}
	sets := slices.DeleteFunc(slices.Clone(p.mem.sets), func(set *scaleSet) bool { return p.cfg.ref.Owns(set.Tags) })
	var vms []*member
	if p.cfg.Kind != KindUniform {
		vms = p.those(func(m *member) bool { return !p.cfg.ref.Owns(m.vm.Tags) })
	}
	// Adopted machines are replaced in time, and the pool may be scaled to nothing.
	if len(p.mem.sets)+len(p.members) == 0 && (p.prior.Counts == nil || p.prior.Is(Stalled) || p.cfg.observeOnly()) {
		p.block(ReasonNotOurs, "%s does not exist; remove existing from the spec to make a new pool", p.cfg.Existing.IDs[0])
		return false
	}
	if len(sets)+len(vms) == 0 || p.cfg.observeOnly() {
		return true
	}

	if objections := p.objections(sets, vms); len(objections) > 0 {
		p.block(ReasonNotOurs, "cannot adopt: %s", strings.Join(objections, "; "))
		return false
	}
	for _, set := range sets {
		p.adoptSet(ctx, set)
	}
	p.adoptVMs(ctx, vms)
	p.wait(ReasonBusy, "adopting %d resources", len(sets)+len(vms))
	return false
}

// objections are the reasons why taking these resources over would be unsafe.
func (p *pass) objections(sets []*scaleSet, vms []*member) (objections []string) {
	for _, set := range sets {
		objections = append(objections, tagObjections(set.ID, set.Tags, p.target.Template.Tags)...)
		switch {
		case string(set.Orchestration) != string(p.cfg.Kind):
			objections = append(objections, fmt.Sprintf("%s is a %s set and the spec's kind is %s", set.ID.Name(), set.Orchestration, p.cfg.Kind))
		case p.cfg.Kind == KindFlexible && !p.fitsVMO(set.ScaleSet):
			objections = append(objections, fmt.Sprintf("%s has zones %q and faultDomains %d, which the spec must match", set.ID.Name(), set.Zones, set.FaultDomains))
		case p.cfg.Kind == KindUniform:
			objections = append(objections, setObjections(set.ScaleSet, p.budget.Peak())...)
			objections = append(objections, mismatchObjections(revision.Mismatches(shapeOfSet(set.ScaleSet), p.target.Shape))...)
		}
	}
	for _, m := range vms {
		objections = append(objections, tagObjections(m.vm.ID, m.vm.Tags, p.target.Template.Tags)...)
		if p.cfg.Kind == KindMachines && m.vm.ScaleSetID != "" {
			objections = append(objections, fmt.Sprintf("%s is in the set %s; adopt that, with the kind Flexible", m.Name, m.vm.ScaleSetID.Name()))
		}
	}

	// These guard against a spec that describes some other pool, so they apply only at first.
	live := p.count(always)
	if p.cfg.Kind != KindUniform && len(vms) < live {
		return objections
	}
	if live > p.budget.Replicas {
		objections = append(objections, fmt.Sprintf("replicas is %d and %d machines exist; adopt them all, then scale down", p.budget.Replicas, live))
	}
	t := p.target.Template
	if len(vms) > 0 && !slices.ContainsFunc(vms, func(m *member) bool { return strings.EqualFold(m.vm.Size, t.Size) && m.vm.Image.Equal(t.Image) }) {
		objections = append(objections, fmt.Sprintf("no VM has the spec's size and image; %s is a %s with %s", vms[0].Name, vms[0].vm.Size, vms[0].vm.Image))
	}
	return objections
}

func tagObjections(id cloud.ID, tags, wanted cloud.Tags) []string {
	switch {
	case !provision.Unowned(tags):
		return []string{fmt.Sprintf("%s belongs to the azpool pool %s/%s, which must release it first", id.Name(), tags.Get(cloud.TagOwner), tags.Get(cloud.TagPool))}
	case agentPoolOf(tags) != "" && !id.Is(cloud.TypeAgentPool) && managedByAKS(id, tags):
		return []string{fmt.Sprintf("AKS manages %s; adopt its agent pool %s", id.Name(), agentPoolOf(tags))}
	case len(tags.With(wanted))+ownTags > maxTags:
		return []string{fmt.Sprintf("%s would have %d tags, and azpool needs %d of the %d that Azure allows", id.Name(), len(tags.With(wanted)), ownTags, maxTags)}
	}
	return nil
}

// managedByAKS tells AKS's sets from those of others that use the older tag too.
func managedByAKS(id cloud.ID, tags cloud.Tags) bool {
	return tags.Get(tagAgentPool) != "" || strings.HasPrefix(strings.ToLower(id.Name()), "aks")
}

// setObjections are the ways in which Azure would replace or refuse machines behind the pool's back.
func setObjections(set cloud.ScaleSet, peak int) (objections []string) {
	add := func(bad bool, format string, args ...any) {
		if bad {
			objections = append(objections, set.ID.Name()+" "+fmt.Sprintf(format, args...))
		}
	}
	add(set.Template == nil || set.Capacity == nil, "shows no VM profile or no capacity")
	add(set.UpgradeMode != "" && !strings.EqualFold(set.UpgradeMode, "Manual"),
		"has the upgrade mode %s, in which Azure restarts instances undrained; set it to Manual first", set.UpgradeMode)
	add(set.AutomaticOSUpgrade, "has automatic OS upgrades, which reimage instances undrained; turn them off first")
	add(set.AutomaticRepairs, "has automatic repairs, which replace instances undrained; turn them off first")
	add(set.SinglePlacementGroup && peak > maxInPlacementGroup,
		"has a single placement group, which holds %d machines and not the %d of a rollout; turn it off first", maxInPlacementGroup, peak)
	return objections
}

func mismatchObjections(changes []revision.Change) (objections []string) {
	for _, c := range changes {
		if c.Effect >= revision.Replaces {
			objections = append(objections, fmt.Sprintf("%s is %q in Azure and %q in the spec; match it first, and change it once adopted", c.Path, c.From, c.To))
		}
	}
	return objections
}

// adoptSet only tags a set. Its instances count as current, whatever they show.
func (p *pass) adoptSet(ctx context.Context, set *scaleSet) {
	u := uniform{p}
	if p.held(updating) || p.cfg.Kind == KindUniform && !u.writable(ctx, set) {
		return
	}
	if read, err := p.readSet(ctx, set.ID); err != nil {
		p.failed(ctx, reading, err)
		return
	} else if _, free := p.unowned(set.Tags); read != set || !free {
		return
	}

	tags, _ := revision.ApplyTags(withoutOurs(set.Tags), p.target.Template.Tags)
	tags = tags.With(p.cfg.ref.Tags())
	if p.cfg.Kind == KindUniform {
		stamp := p.target.Stamp
		// What Azure hides is not known to be on the model, so the next pass writes it.
		if t := p.target.Template; t.CustomData != "" || t.UserData != "" || len(t.Overrides) > 0 {
			stamp.Model = "unknown"
		}
		watermark := time.Unix(0, 1)
		for _, m := range p.members {
			watermark = latest(watermark, m.vm.Created)
		}
		_, links := revision.KeepLinks(set.ScaleSet, p.target.Template)
		tags = tags.With(stamp.SetTags()).With(links)
		tags[revision.TagHistory] = revision.History{{Revision: stamp.Revision, Adopted: true}}.Then(stamp.Revision, watermark).String()
	}
	_, _ = p.updateSet(ctx, updating, set, cloud.ScaleSetChange{Tags: tags}, Action{VerbUpdate, set.ID.Name(), adopted})
}

// adoptVMs tags each VM after its parts, so that a VM of ours never has parts that would leak.
func (p *pass) adoptVMs(ctx context.Context, vms []*member) {
	if len(vms) == 0 || p.held(updating) {
		return
	}
	vms = vms[:min(len(vms), maxBatch/4)]
	if p.goal != toPlan {
		errs := p.inParallel(len(vms), true, func(i int) error { return p.adoptParts(ctx, vms[i].vm.VM) })
		if err := firstError(errs); err != nil {
			p.failed(ctx, updating, err)
			return
		}
	}
	p.tagVMs(ctx, vms, adopted, func(vm cloud.VM) (cloud.Tags, bool) {
		tags, _ := revision.ApplyTags(withoutOurs(vm.Tags), p.target.Template.Tags)
		return tags.With(p.cfg.ref.Tags()).With(p.target.MachineTags()), provision.Unowned(vm.Tags)
	})
}

// adoptParts takes a VM's NICs, their public IPs, and the disks that were made with it.
func (p *pass) adoptParts(ctx context.Context, vm cloud.VM) error {
	queue := slices.Concat(vm.NICs, []cloud.ID{vm.OSDiskID}, diskIDs(vm))
	for i := 0; i < len(queue); i++ {
		// The sweep looks only in the pool's group.
		if !strings.EqualFold(queue[i].Group(), p.group) {
			continue
		}
		part, err := p.parts.GetPart(ctx, queue[i])
		if errors.Is(err, cloud.NotFound) {
			continue
		} else if err != nil {
			return err
		}
		queue = append(queue, part.PublicIPs...)
		if !provision.Unowned(part.Tags) {
			continue
		}
		tags := part.Tags.With(provision.OwnerTags(p.cfg.ref, p.now)).With(cloud.Tags{provision.TagMachine: vm.Name, provision.TagAdopted: part.ID.Name()})
		if _, err := p.parts.TagPart(ctx, part, tags); err != nil {
			return err
		}
		p.telemetry.acted(ctx, p.cfg.ref, Action{VerbUpdate, part.ID.Name(), adopted})
	}
	return nil
}

// withoutOurs returns tags as they would be had azpool never written to them.
func withoutOurs(tags cloud.Tags) cloud.Tags {
	return restoreAutoscaler(tags).Without(func(key string) bool { return strings.HasPrefix(strings.ToLower(key), cloud.TagPrefix) })
}

func hasOurs(tags cloud.Tags) bool { return !maps.Equal(withoutOurs(tags), tags) }
