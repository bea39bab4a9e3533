package vms

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/provision"
)

// keyMachines is the run of searches that found no VM besides the known ones.
const keyMachines = "machines"

// freeNumbers returns those of the next n VMs.
func (p *pool) freeNumbers(n int) (free []int) {
	_, highest := p.highest()
	taken, ids := p.takenNumbers(), p.newNames().ids
	usable := func(number int) bool {
		id := ids.ID(number)
		named := len(p.Config.Named) > 0 && slices.ContainsFunc([]string{id.Name(), string(id), id.ProviderID()},
			func(name string) bool { return p.Config.Named[strings.ToLower(name)] })
		return !taken[number] && !p.Inv.IsForeign(id) && p.Inv.Find(id) == nil && !named
	}
	take := func(number int) {
		if len(free) < n && usable(number) {
			free, taken[number] = append(free, number), true
		}
	}
	// If such a VM exists after all, the create collides with it and the pool does not grow past its surge.
	for _, number := range p.mem.unanswered {
		take(number)
	}
	for _, number := range slices.Sorted(slices.Values(p.mem.refused)) {
		if number >= highest-inventory.LookBack && number < highest {
			take(number)
		}
	}
	for number := highest + 1; len(free) < n; number++ {
		take(number)
	}
	return free
}

// takenNumbers are those that someone else's resources have, as machines do that a pool of this name once released,
// and those that kept disks block.
func (p *pool) takenNumbers() map[int]bool {
	taken := map[int]bool{}
	for _, number := range p.mem.taken {
		taken[number] = true
	}
	for _, vm := range p.VMs.Unowned {
		if number, derived := p.numberOf(vm.Name); derived {
			taken[number] = true
		}
	}
	for _, vm := range p.vacated {
		if number, blocked := p.newNames().names.NumberOf(vm); blocked {
			taken[number] = true
		}
	}
	return taken
}

// noteNumbers widens the span in which the pool may have VMs or parts, and returns that of its present VMs.
func (p *pool) noteNumbers() (present inventory.Span) {
	for _, m := range p.Inv.All() {
		if number, ours := p.numberOf(m.Name); ours {
			present = present.Including(number)
			if !m.Created.IsZero() && !p.Config.Points(m.ID) && (p.mem.oldestMade.IsZero() || m.Created.Before(p.mem.oldestMade)) {
				p.mem.oldestMade = m.Created
			}
		}
		if m.Born().After(p.mem.newest) {
			p.mem.newest = m.Born()
		}
	}
	p.mem.numbers = p.mem.numbers.With(present)
	return present
}

// verify makes sure, once after a restart, that the list did not lack the newest VMs, which would make the
// pool look smaller than it is.
func (p *pool) verify(ctx context.Context) bool {
	mem := p.mem
	switch {
	case mem.verified:
	case p.Config.Leaving() || !p.listIsBehind():
		mem.verified = p.Search(ctx, keyMachines, p.unlistedNames())
	default:
		// Then only time is a second witness to a 404.
		if mem.verified = p.SearchPatiently(ctx, keyMachines, p.unlistedNames); !mem.verified {
			why := "the list of VMs is behind, so the pool looks for its machines by name before it adds any"
			if id := p.unfoundAdoptee(); id != "" && len(p.Inv.All()) == 0 {
				why = fmt.Sprintf("%s is not found, which may be a false reading; reading it again", id)
			}
			p.Wait(policy.ReasonInconsistentReads, "%s", why)
			if p.DueOrRequeue(p.VMs.ListedAt.Add(observe.BusyInterval)) {
				p.VMs.ListedIn = 0
			}
		}
	}
	return mem.verified
}

// followUsers returns nil unless one of the pool's parts serves a VM that is not known. The search then begins again.
func (p *pool) followUsers(parts ...cloud.Part) (err error) {
	for _, part := range parts {
		for _, vm := range part.UsedBy {
			if p.Inv.Find(vm) != nil || p.Inv.IsForeign(vm) {
				continue
			}
			// An adopted machine's name is of someone else's numbering.
			if part.ID.Is(cloud.TypeNIC) && part.Tags.Get(provision.TagAdopted) == "" {
				p.learnStemOf(vm.Name())
			}
			if number, derived := p.numberOf(vm.Name()); derived {
				p.mem.numbers, p.mem.verified = p.mem.numbers.Including(number), false
				err = provision.Pending(part.ID, "it serves machines that are to be looked for first", policy.AtOnce)
			}
		}
	}
	return err
}

// listIsBehind reports whether the list lacks a machine that is known from elsewhere, or the newest of those that Status counted.
func (p *pool) listIsBehind() bool {
	if p.Inv.Any(func(m *inventory.Machine) bool { return m.LackedByList() && (m.UID != "" || m.Ready) }) {
		return true
	}
	// A list that shows no VM as the pool's may be older than those that it has adopted.
	if p.unfoundAdoptee() != "" && p.RoughBudget().Replicas > 0 && !slices.ContainsFunc(p.VMs.InGroup, func(vm cloud.VM) bool { return p.Config.Ref.Owns(vm.Tags) }) {
		return true
	}
	_, waiting := p.Inv.Absences[keyMachines]
	listed, _ := p.highest()
	return (p.mem.counted > p.Inv.Arrivals() || waiting) && p.mem.numbers.To > listed+1
}

// unlistedNames are those that a VM may have which neither the list nor the Nodes have shown.
func (p *pool) unlistedNames() []cloud.ID {
	listed, highest := p.highest()
	from, ahead, known := listed-inventory.LookBack, inventory.LookAhead, p.mem.numbers
	// Each attempt to fill a pool that is short has used numbers up, and those that failed have left no Node.
	if p.NodesEcho || highest >= 0 && len(p.Inv.All()) < p.RoughBudget().Replicas {
		ahead = inventory.BlindLookAhead
	} else if highest >= 0 {
		ahead += min(p.Config.Budget(len(p.Inv.All())).MaxSurge, inventory.BlindLookAhead)
	}
	if !known.IsEmpty() && known.From <= highest {
		from = max(from, known.From-inventory.LookBack)
	}
	wanted := p.stemOf(&p.Config.Wanted.Template)
	ids := p.Inv.Unknown(wanted.ids, from, max(highest+1, known.To)+ahead)
	// Once the higher ones have gone, numbers go on from the last machine that serves, which a list may not tell.
	next := p.highestServing() + 1
	ids = append(ids, p.Inv.Unknown(wanted.ids, next, min(from, next+ahead))...)
	// A list that shows a VM of the wanted stem can lack, of the others, only those that a detour or a rollback has made since.
	if shown, _ := p.Inv.Highest(wanted.ids); shown >= 0 {
		from, ahead = shown+1, inventory.LookAhead
	}
	for _, s := range p.stems {
		if s.ids != wanted.ids {
			ids = append(ids, p.Inv.Unknown(s.ids, from, max(highest+1, known.To)+ahead)...)
		}
	}

	// A list that shows a VM of the pool's making also shows those that it adopted before, though perhaps untagged.
	if p.Config.Leaving() || listed < 0 {
		for _, id := range p.adoptees() {
			if p.Inv.Find(id) == nil && !p.Inv.IsForeign(id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// highestServing returns the highest number among the Ready machines, or -1.
func (p *pool) highestServing() int {
	highest := -1
	for _, m := range p.Inv.All() {
		if number, ours := p.numberOf(m.Name); ours && m.Ready && !m.Deleting() && !m.Missing {
			highest = max(highest, number)
		}
	}
	return highest
}

// adoptees are the VMs that the spec points at, by their IDs or by that of their set. A list may show them with
// the tags of any earlier time.
func (p *pool) adoptees() []cloud.ID {
	ids := slices.DeleteFunc(slices.Clone(p.Config.Existing), func(id cloud.ID) bool { return !id.Is(cloud.TypeVM) })
	for _, vm := range p.VMs.InGroup {
		if p.Config.Points(vm.ScaleSetID) {
			ids = append(ids, vm.ID)
		}
	}
	return ids
}

// unfoundAdoptee returns a VM that the spec names and that nothing has shown, or "".
func (p *pool) unfoundAdoptee() cloud.ID {
	for _, id := range p.Config.Existing {
		if id.Is(cloud.TypeVM) && p.Inv.Find(id) == nil && !p.Inv.IsForeign(id) {
			return id
		}
	}
	return ""
}

// hasAllAdoptees reports whether a Delete would leave nothing that the spec asks to adopt, and says so if it would.
func (p *pool) hasAllAdoptees(ctx context.Context) bool {
	if p.Config.Goal != policy.ToDelete || p.Config.Existing == nil {
		return true
	}
	if !p.verify(ctx) {
		return false
	}
	adoptees := p.adoptees()
	if i := slices.IndexFunc(adoptees, p.Inv.IsForeign); i >= 0 {
		return !p.LeavesUnadopted(adoptees[i])
	}
	return !p.LeavesUnadopted("")
}
