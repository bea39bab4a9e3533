package pool

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/names"
)

// namePrefix starts the name of each VM, which ends in a number one above the highest.
// A create that a lagging list calls for again therefore collides with the first.
func (s singles) namePrefix() string {
	return strings.ToLower(names.Fit(s.cfg.Name, "", 40)) + "-" + names.Hash(6, s.cfg.Owner, s.cfg.Name) + "-"
}

// maxIndex keeps a host name's number within six base-36 digits.
const maxIndex = 1 << 30

func indexOf(name, prefix string) (index int, ours bool) {
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return 0, false
	}
	index, err := strconv.Atoi(name[len(prefix):])
	return index, err == nil && index >= 0 && index < maxIndex && strconv.Itoa(index) == name[len(prefix):]
}

func (s singles) vmID(prefix string, index int) cloud.ID {
	return cloud.NewID(s.backend.Subscription(), s.group, cloud.TypeVM, fmt.Sprint(prefix, index))
}

func (s singles) numbering() numbering { return s.numberingIn(s.group) }

func (s singles) numberingIn(group string) numbering {
	return numbering(cloud.NewID(s.backend.Subscription(), group, cloud.TypeVM, s.namePrefix()))
}

func (s singles) numberings() []numbering { return []numbering{s.numbering()} }

func (m *vmMemory) take(name string) {
	if m.taken == nil {
		m.taken = map[string]bool{}
	}
	m.taken[strings.ToLower(name)] = true
}

// freeIndexes returns the indexes of the next n VMs.
func (s singles) freeIndexes(n int) (free []int) {
	prefix, mem := s.namePrefix(), &s.mem.vms
	highest := -1
	for _, m := range s.mem.roster.All() {
		if index, ours := indexOf(m.Name, prefix); ours {
			highest = max(highest, index)
		}
	}
	usable := func(index int) bool {
		id := s.vmID(prefix, index)
		named := len(s.cfg.named) > 0 && slices.ContainsFunc([]string{id.Name(), string(id), id.ProviderID(), s.hostName(index)},
			func(name string) bool { return s.cfg.named[strings.ToLower(name)] })
		return !mem.taken[id.Name()] && s.mem.roster.Find(id) == nil && !named
	}
	slices.Sort(mem.unused)
	mem.unused = slices.DeleteFunc(slices.Compact(mem.unused), func(index int) bool { return index < highest-lookBack })
	for _, index := range mem.unused {
		if index < highest && len(free) < n && usable(index) {
			free = append(free, index)
		}
	}
	for index := highest + 1; len(free) < n; index++ {
		if usable(index) {
			free = append(free, index)
		}
	}
	return free
}

// keyMachines is the run of searches that found no VM besides those in the roster.
const keyMachines = "machines"

// verify makes sure, once after a restart, that the list did not lack the newest VMs,
// which would make the pool look smaller than it is.
func (s singles) verify(ctx context.Context) bool {
	mem := &s.mem.vms
	switch {
	case mem.verified || s.goal == toPlan:
		return true
	case s.leaving() || !s.listIsBehind():
		if mem.verified = s.search(ctx, keyMachines, s.unlistedNames()); mem.verified {
			delete(s.mem.absences, keyMachines)
		}
		return mem.verified
	}
	// Then only time is a second witness to a 404.
	if mem.verified = s.searchPatiently(ctx, keyMachines, s.unlistedNames); !mem.verified {
		s.wait(ReasonInconsistentReads, "the list of VMs is behind, so the pool looks for its machines by name before it adds any")
		if s.dueAt(mem.listedAt.Add(busyInterval)) {
			mem.listedIn = 0
		}
	}
	return mem.verified
}

// listIsBehind reports whether the list lacks a machine that is known from elsewhere, or the newest
// of those that Status counted.
func (s singles) listIsBehind() bool {
	mem := &s.mem.vms
	if slices.ContainsFunc(s.mem.roster.All(), func(m *inventory.Machine) bool { return m.Unlisted && !m.Deleting() && !m.Refuted && m.UID != "" }) {
		return true
	}
	_, waiting := s.mem.absences[keyMachines]
	return (mem.counted > len(s.members) || waiting) && mem.numbers.To > s.highest(s.numbering(), isListed)+1
}

// unlistedNames are those that a VM may have which neither the list nor the Nodes have shown.
func (s singles) unlistedNames() []cloud.ID {
	n := s.numbering()
	highest, ahead := s.highest(n, anyMachine), lookAhead
	switch budget, _ := s.cfg.Budget(len(s.members)); {
	case s.mem.nodesEcho:
		// No Node leads the way past the machines that have come and gone.
		ahead = blindLookAhead
	case highest >= 0:
		ahead += min(budget.MaxSurge, blindLookAhead)
	}
	known := s.mem.vms.numbers
	from := s.highest(n, isListed) - lookBack
	if !known.isEmpty() && known.From <= highest {
		from = max(from, known.From-lookBack)
	}
	return append(s.unknown(n, from, max(highest+1, known.To)+ahead), s.unseenAdoptees()...)
}

// unseenAdoptees are the VMs that the spec points at and that may exist, though no read has shown them.
func (s singles) unseenAdoptees() (ids []cloud.ID) {
	// A list that shows a VM of the pool's making also shows those that it adopted before, though perhaps untagged.
	if s.cfg.Existing != nil && s.cfg.Kind == KindMachines && (s.leaving() || s.highest(s.numbering(), isListed) < 0) {
		for _, id := range s.cfg.Existing.IDs {
			if s.mem.roster.Find(id) == nil && s.mem.foreign[id.Key()] == "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// noteNumbers widens the span in which the pool may have VMs or parts, and returns that of its present VMs.
func (s singles) noteNumbers() (present span) {
	prefix, mem := s.namePrefix(), &s.mem.vms
	for _, m := range s.mem.roster.All() {
		if index, ours := indexOf(m.Name, prefix); ours {
			present = present.with(span{index, index + 1})
		}
		mem.newest = latest(mem.newest, m.Born())
	}
	mem.numbers = mem.numbers.with(present)
	return present
}
