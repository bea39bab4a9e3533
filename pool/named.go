package pool

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
)

// A name in Remove means the machine that had it when it was first given, or nobody. Azure may
// give an instance's ID, and so its names, to a later one. Each name is therefore dated by the birth
// of the newest machine at the time, in Status and in a tag. The names of single VMs need no
// date, since the pool does not reuse one that is in Remove.

// aliases are the names, in lower case, by which a caller may know a member.
func (m *member) aliases() []string {
	names := []string{m.Name, m.vm.ProviderID, string(m.vm.ID), m.vm.UID, m.vm.ComputerName}
	if m.node != nil {
		names = append(names, m.node.Name)
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// notes returns those of the pool's sets, or of its agent pool.
func (p *pass) notes() (all []revision.Notes) {
	if p.mem.agentPool != nil {
		return append(all, revision.ReadNotes(p.mem.agentPool.Template.Tags))
	}
	for _, set := range p.mem.sets {
		all = append(all, revision.ReadNotes(set.Tags))
	}
	return all
}

// dateOf returns the earliest date on record for a name.
func (p *pass) dateOf(name string, all []revision.Notes) (date time.Time, known bool) {
	date, known = p.memo.Named[name]
	for _, notes := range all {
		if noted, found := notes.Named(name); found && (!known || noted.Before(date)) && (notes.Lists(name) || !p.memoKnows(all)) {
			date, known = noted, true
		}
	}
	return date, known
}

// memoKnows reports whether the memo has the newest names that the tags list. It then has the older
// ones too, for which they had no room, and a name that it lacks is new.
func (p *pass) memoKnows(all []revision.Notes) bool {
	if p.namesKnown == nil {
		known, unknown := false, false
		for name := range p.cfg.named {
			if slices.ContainsFunc(all, func(notes revision.Notes) bool { return notes.Lists(name) }) {
				_, dated := p.memo.Named[name]
				known, unknown = known || dated, unknown || !dated
			}
		}
		p.namesKnown = new(known && !unknown)
	}
	return *p.namesKnown
}

// stillMeans reports whether one of a member's names was given for it, and not for an earlier machine.
func (p *pass) stillMeans(name string, m *member) bool {
	if p.setOf(m.vm.ID) == nil && p.cfg.Kind != KindAKS || strings.EqualFold(name, m.vm.UID) {
		return true
	}
	date, known := p.dateOf(name, p.notes())
	return !known || !m.Created.After(date)
}

// dateNames dates the names that are new, and forgets those that are gone. A name that matches
// nobody waits for its date until every machine has been seen.
func (p *pass) dateNames(allSeen bool) {
	p.memo.Deferred = slices.DeleteFunc(p.memo.Deferred, func(name string) bool {
		return !slices.ContainsFunc(p.members, func(m *member) bool { return m.Name == name && !m.Deleting })
	})
	if len(p.cfg.named) == 0 || p.cfg.Kind != KindUniform && p.cfg.Kind != KindAKS {
		p.memo.Named = nil
		return
	}
	newest, borne := time.Unix(0, 1), map[string]bool{}
	for _, m := range p.members {
		if m.vm.Missing {
			allSeen = false
			continue
		}
		newest = latest(newest, m.Created)
		for _, name := range m.aliases() {
			borne[name] = true
		}
	}
	dated, notes := make(map[string]time.Time, len(p.cfg.named)), p.notes()
	for name := range p.cfg.named {
		if date, known := p.dateOf(name, notes); known && !isUID(name) {
			dated[name] = date
		} else if (borne[name] || allSeen) && !isUID(name) {
			dated[name] = newest.UTC()
		}
	}
	p.memo.Named = dated
}

// isUID reports whether a name is a VM's UID, which is never reused.
func isUID(name string) bool { return len(name) == 36 && uuid.Validate(name) == nil }

// namesAreIn reports whether tags date every name that has a date.
func (p *pass) namesAreIn(tags cloud.Tags) bool {
	if len(p.memo.Named) == 0 || tags.Get(revision.TagModel) == "" {
		return true
	}
	notes := revision.ReadNotes(tags)
	for name := range p.memo.Named {
		if _, found := notes.Named(name); !found {
			return false
		}
	}
	return true
}

// reportUnprotected says which names in Protect match no machine, and so protect nothing.
func (p *pass) reportUnprotected(allSeen bool) {
	if len(p.cfg.protected) == 0 || !allSeen || p.leaving() {
		return
	}
	unmatched := maps.Clone(p.cfg.protected)
	for _, m := range p.members {
		for _, name := range m.aliases() {
			delete(unmatched, name)
		}
	}
	if len(unmatched) > 0 {
		p.trouble(ReasonProtected, "protect names no machine by %s", some(slices.Sorted(maps.Keys(unmatched))))
	}
}
