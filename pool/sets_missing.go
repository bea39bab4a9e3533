package pool

import (
	"context"
	"slices"

	"github.com/azpool/azpool/cloud"
)

// A set is missing while a list, Status, a sibling's tag or an earlier read speaks for it and
// direct reads do not find it.

func setKey(id cloud.ID) string { return "set " + cloud.ID(id.Name()).Key() }

// isSetMissing reports whether a set is missing, or the set of an instance.
func (p *pass) isSetMissing(id cloud.ID) bool {
	return slices.ContainsFunc(p.mem.missingSets, func(set cloud.ID) bool { return set.Equal(id) || isInstanceOf(id, set) })
}

// expectSet has a set count as missing until a direct read finds it, or it is given up.
func (p *pass) expectSet(id cloud.ID) {
	if _, err := cloud.ParseID(string(id)); err == nil && p.findSet(id) == nil && !p.isSetMissing(id) && !p.mem.goneSets[id.Key()] {
		p.mem.missingSets = append(p.mem.missingSets, id)
	}
}

// foundSet ends the doubt about a set.
func (p *pass) foundSet(id cloud.ID) {
	if !p.isSetMissing(id) {
		return
	}
	p.mem.missingSets = slices.DeleteFunc(slices.Clone(p.mem.missingSets), id.Equal)
	delete(p.mem.absences, setKey(id))
	for _, m := range p.mem.roster.All() {
		m.Doubtful = m.Doubtful || m.Missing && isInstanceOf(m.ID, id)
	}
}

// missSet records a read that did not find a set, or found it without tags, and reports whether
// that is to be believed.
func (p *pass) missSet(ctx context.Context, id cloud.ID, absent bool) bool {
	known, listed := p.findSet(id), p.listedSet(id) != nil
	instances, serving := 0, false
	for _, m := range p.mem.roster.All() {
		if isInstanceOf(m.ID, id) {
			instances, serving = instances+1, serving || m.Ready && !p.mem.fromVM && !m.Deleting()
			if absent && !listed {
				m.Missing, m.Unlisted = true, true
			}
		}
	}
	run := p.mem.absences.Note(setKey(id), p.now)
	if run.Lasting() && (!absent || !serving) || absent && known != nil && p.hasSucceeded(ctx, known.deletion) {
		return true
	}
	if !p.isSetMissing(id) {
		p.mem.missingSets = append(p.mem.missingSets, id)
	}
	// Nothing is lost by forgetting an empty one, and making it again collides if it exists.
	if absent && !listed && instances == 0 && (known == nil || known.deletion == nil) {
		p.dropSet(id, false)
	}
	p.dueAt(run.Recheck())
	return false
}

// hasSucceeded reports whether Azure says so of an operation. If it cannot, time will tell.
func (p *pass) hasSucceeded(ctx context.Context, op *cloud.Operation) bool {
	if op == nil || *op == "" {
		return op != nil
	}
	progress, err := p.backend.Poll(ctx, *op)
	return err == nil && progress.Done && progress.Failure == nil
}

// lacksTags reports whether a read shows no tags, and nothing else says that this version of the set has none.
func (p *pass) lacksTags(read cloud.ScaleSet) bool {
	if len(read.Tags) > 0 || p.mem.foreign[read.ID.Key()] != "" {
		return false
	}
	if known := p.findSet(read.ID); known != nil && len(known.Tags) == 0 && (known.ETag == read.ETag || p.goal == toRelease) {
		return false
	}
	listed := p.listedSet(read.ID)
	return listed == nil || len(listed.Tags) > 0 || listed.ETag != read.ETag
}

func (p *pass) listedSet(id cloud.ID) *cloud.ScaleSet {
	if i := slices.IndexFunc(p.mem.listedSets, func(set cloud.ScaleSet) bool { return set.ID.Equal(id) }); i >= 0 {
		return &p.mem.listedSets[i]
	}
	return nil
}

// findMissingSets reads the missing sets that are due, and those that they name in turn.
func (p *pass) findMissingSets(ctx context.Context) error {
	var tried []cloud.ID
	for {
		i := slices.IndexFunc(p.mem.missingSets, func(id cloud.ID) bool { return !slices.Contains(tried, id) })
		if i < 0 {
			return nil
		}
		tried = append(tried, p.mem.missingSets[i])
		if _, err := p.readSet(ctx, p.mem.missingSets[i]); err != nil {
			return err
		}
	}
}

// noSetIsMissing says so if one is, apart from a set that may simply be made again.
func (p *pass) noSetIsMissing(wanted cloud.ID) bool {
	for _, id := range p.mem.missingSets {
		if p.leaving() || !id.Equal(wanted) || p.findSet(id) != nil || p.listedSet(id) != nil {
			p.wait(ReasonInconsistentReads, "the scale set %s is not found, which may be a false reading; reading it again", id.Name())
			return false
		}
	}
	return true
}
