package aks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
)

// A pool's agent pool has one of two names, and its successor the other. So direct reads find them all, whatever
// has become of Status and of earlier specs.

const (
	longestName, longestWindowsName = 12, 6
	suffixLength                    = 3
)

// SecondName is that of a pool's first successor. It fits Windows if the pool's own name does.
func SecondName(name string) string {
	longest := longestName
	if len(name) <= longestWindowsName {
		longest = longestWindowsName
	}
	stem := name[:min(len(name), longest-suffixLength)]
	if second := stem + names.Hash(suffixLength, name); second != name {
		return second
	}
	// No hash has that letter.
	return stem + strings.Repeat("x", suffixLength)
}

// slot is what is known under one of the two names.
type slot struct {
	id cloud.ID
	// agents is nil if there is no agent pool, as of readAt in the pass readIn. readAt is zero if a read is owed.
	agents *cloud.AgentPool
	shape  revision.Shape
	readAt time.Time
	readIn int
	// writtenAt is the time of the last write to it, and absentAt that of the last read which found none.
	writtenAt, absentAt time.Time
	// busyAt is the last read that showed an operation, of which an old Status knows nothing.
	busyAt time.Time
	// wasOurs says that it has been read with the pool's tags, and left that this Manager has deleted or released it since.
	wasOurs, left bool
	// singleVMs says that plain VMs back it, or did.
	singleVMs bool
	// uncounted is how many machines are known to have gone since the count was countBefore, which may not fall for them.
	// It may fall to countAfter, for those that our last delete took.
	uncounted, countBefore, countAfter int
	// failedAt is since when its last operation has been seen to have failed. arrivals is what the inventory's will
	// have come to once the machines of our last write have all been seen, or zero if that is not known.
	failedAt time.Time
	arrivals int
}

func (p *pool) first() *slot  { return &p.mem.slots[0] }
func (p *pool) second() *slot { return &p.mem.slots[1] }

func (p *pool) other(s *slot) *slot {
	if s == p.first() {
		return p.second()
	}
	return p.first()
}

// named returns the slot of a name, or nil.
func (p *pool) named(name string) *slot {
	for i := range p.mem.slots {
		if s := &p.mem.slots[i]; strings.EqualFold(s.id.Name(), name) {
			return s
		}
	}
	return nil
}

func (p *pool) owns(s *slot) bool {
	return s.agents != nil && p.Config.Ref.Owns(s.agents.Template.Tags)
}

// concerns reports whether the pool deals with an agent pool. One without its tags matters only where it
// stands in the place of the pool's own.
func (p *pool) concerns(s *slot) bool {
	if s.agents == nil || p.owns(s) || p.owns(p.other(s)) {
		return p.owns(s)
	}
	// A Delete that has removed the pool's own has only that one's leftovers to see to.
	if other := p.other(s); other.left && other.agents == nil && p.Config.Goal == policy.ToDelete {
		return false
	}
	return s == p.first() || s.wasOurs && p.first().agents == nil
}

// held are the slots that concern the pool.
func (p *pool) held() []*slot {
	return slices.DeleteFunc([]*slot{p.first(), p.second()}, func(s *slot) bool { return !p.concerns(s) })
}

// isListed reports whether the cluster names an agent pool, in a read that is newer than the last that found none.
func (p *pool) isListed(s *slot) bool {
	return p.clusterAt.After(s.absentAt) && p.clusterNames(s)
}

func (p *pool) clusterNames(s *slot) bool {
	return slices.ContainsFunc(p.cluster.AgentPools, func(name string) bool { return strings.EqualFold(name, s.id.Name()) })
}

// isWorthReading spares a pool at rest the read of the name that it does not use.
func (p *pool) isWorthReading(s *slot) bool {
	switch owed := s.readAt.IsZero(); {
	case p.concerns(s), p.isListed(s) && (s.agents == nil || p.Stale), owed && (s.readIn > 0 || s == p.first()):
		return true
	case s == p.first():
		return p.Stale || !p.owns(p.second())
	}
	return p.Stale && (s.agents != nil || p.cluster.AgentPools == nil)
}

func (p *pool) readIfDue(ctx context.Context, s *slot) error {
	mem := p.mem
	// Reads that failed are finished before the next round begins, or every round would have to succeed in one pass.
	owed := p.Holds[request.Reads].Failures > 0 && mem.unread && !s.readAt.IsZero() && p.Now.Sub(s.readAt) < longestRound
	if !p.isWorthReading(s) || !p.Stale && (owed || !p.SetsDue && !p.DueOrRequeue(s.readAt.Add(p.interval()))) {
		return nil
	}
	before := s.agents
	if err := p.readAgentPool(ctx, s); err != nil {
		return err
	}
	// Lists that were read after AKS finished, and add up, need not be read again.
	still := before != nil && s.agents != nil && before.Provisioning.Settled() && before.ETag == s.agents.ETag &&
		before.Provisioning == s.agents.Provisioning && p.Lister().At().After(s.writtenAt) && before.Count != nil && *before.Count == p.machinesIn(s)
	if mem.changing && !still {
		// That keeps provider IDs fresh while AKS works.
		sets := p.setsOf(s)
		p.VMs.ListedIn, p.SetsDue = 0, p.SetsDue || len(sets) == 0
		for _, set := range sets {
			set.ListedIn = 0
		}
	}
	return nil
}

func (p *pool) readAgentPool(ctx context.Context, s *slot) error {
	mem := p.mem
	read, err := p.Azure.AgentPools.GetAgentPool(ctx, s.id)
	absent := errors.Is(err, cloud.NotFound)
	if err != nil && !absent {
		return err
	}
	key := keyAgentPool
	if s == p.second() {
		key = keySuccessor
	}
	if lack := p.unexpectedLack(s, read, absent); lack == "" {
		delete(p.Inv.Absences, key)
	} else if run := p.Inv.Absences.Note(key, p.Now); !run.Lasting() {
		return request.Doubt{What: "the agent pool " + s.id.Name() + " " + lack + ", which may be a false reading", Recheck: run.Recheck()}
	}

	if absent {
		if s.agents != nil {
			mem.changing, mem.namesChangedAt = true, p.Now
		}
		s.agents, s.absentAt = nil, p.Now
	} else {
		if s.agents != nil && read.ETag == s.agents.ETag {
			read.Count = cmp.Or(read.Count, s.agents.Count)
		}
		if failed := read.Provisioning == cloud.Failed || read.Provisioning == cloud.Canceled; failed {
			s.failedAt = cmp.Or(s.failedAt, p.Now)
		} else if read.Provisioning != "" {
			s.failedAt = time.Time{}
		}
		if s.agents, s.singleVMs = &read, read.SingleVMs; read.Provisioning != "" && !read.Provisioning.Settled() {
			s.busyAt = p.Now
		}
		s.shape = revision.Shape{Container: revision.AgentPool, Zones: read.Zones, Template: template.Normalize(read.Template), Settings: read.Settings}
		if s.shape.Type = revision.TypeScaleSet; read.SingleVMs {
			s.shape.Type = revision.TypeSingleVMs
		}
		s.wasOurs, mem.changing = s.wasOurs || p.owns(s), mem.changing || p.concerns(s) && !read.Provisioning.Settled()
	}
	s.readAt, s.readIn = p.Now, p.Inv.Pass
	p.noteDrivenSets()
	p.GroupWasRead()
	return nil
}

// unexpectedLack says what a read lacks that the last one, or else the cluster or Status, gave cause to expect.
func (p *pool) unexpectedLack(s *slot, read cloud.AgentPool, absent bool) string {
	// An adoption writes the tags whole.
	adopts := p.Config.Adopt && !p.Config.Leaving() && !p.Config.Paused && !p.Rehearsal
	existed, hadTags := p.Prior.HadGroup && !p.Config.Leaving(), p.Prior.HadGroup && p.Config.Existing == nil || adopts
	// Status does not say under which name the pool had its group.
	if second := p.second(); s == second || p.owns(second) || p.isListed(second) && second.agents == nil {
		existed, hadTags = false, true
	}
	existed = existed || p.isListed(s)
	if known := s.agents; known != nil {
		existed, hadTags = known.Provisioning != cloud.Deleting && !s.left, len(known.Template.Tags) > 0
	}
	released := s.left && p.Config.Goal == policy.ToRelease
	switch {
	case absent && existed:
		return "is not found"
	case !absent && len(read.Template.Tags) == 0 && hadTags && !released:
		return "shows no tags"
	}
	return ""
}
