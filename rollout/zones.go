package rollout

import (
	"cmp"
	"slices"
)

// zoneLoad ranks zones as the source of the next victim: by the first measure, then
// by the second. Taking a machine lowers both.
type zoneLoad [2]int

// shares divides the replicas among the zones. The remainder goes to the zones that
// hold most, then to the first.
func (p *planner) shares(held map[string]int) map[string]int {
	zones := slices.Clone(p.Zones)
	slices.SortStableFunc(zones, func(a, b string) int { return cmp.Compare(held[b], held[a]) })
	share := make(map[string]int, len(zones))
	for i, zone := range zones {
		share[zone] = p.Replicas / len(zones)
		if i < p.Replicas%len(zones) {
			share[zone]++
		}
	}
	return share
}

// place picks zones for n new machines, each in the zone that is furthest below its
// share. In a balanced pool that is the zone of a machine that is about to go.
func (p *planner) place(n int) []string {
	placed := make([]string, n)
	if p.CloudPlaces || len(p.Zones) == 0 {
		return placed
	}
	kept, leaving := map[string]int{}, map[string]int{}
	for _, m := range p.keepers {
		kept[m.Zone]++
	}
	for _, v := range p.victims {
		leaving[v.Zone]++
	}
	for i := range placed {
		placed[i] = slices.MinFunc(p.Zones, func(a, b string) int {
			return cmp.Or(cmp.Compare(kept[a], kept[b]), cmp.Compare(leaving[b], leaving[a]))
		})
		kept[placed[i]]++
		leaving[placed[i]]--
	}
	return placed
}

// zoneLoad prefers the zone in which a replacement has become ready. A cloud that
// places machines evens out the totals, so there the new machines end up even only if
// the old ones are taken evenly.
func (p *planner) zoneLoad() map[string]zoneLoad {
	available, due := map[string]int{}, map[string]int{}
	for i := range p.Members {
		if m := &p.Members[i]; m.Available() {
			available[m.Zone]++
		}
	}
	for _, v := range p.victims {
		if v.standing() {
			due[v.Zone]++
		}
	}
	share := p.shares(nil)
	load := make(map[string]zoneLoad, len(due))
	for zone, n := range due {
		if p.CloudPlaces {
			load[zone] = zoneLoad{n, available[zone]}
		} else {
			load[zone] = zoneLoad{available[zone] - share[zone], n}
		}
	}
	return load
}

// reserve returns the undeleted outdated machines of each zone, and how many of them each
// zone should keep until the last new machine has been made. A cloud that places machines
// evens out the totals, so the new ones come out even if the old ones that it counts are.
// keep is zero where that cannot be had, or could hold the rollout up.
func (p *planner) reserve() (left map[string]int, keep int) {
	if !p.CloudPlaces || len(p.Zones) < 2 || p.Stage != Rolling || p.Room != nil || p.Missing == 0 ||
		slices.ContainsFunc(p.Members, func(m Member) bool { return m.Hung }) {
		return nil, 0
	}
	left = map[string]int{}
	for _, v := range p.victims {
		// One whose drain has begun may have a further reason to go by now, and holds its place all the same.
		replaced := v.motive == outdated || v.motive == broken && v.Outdated != "" && v.Drain != NotDraining
		if !replaced || v.Drain == Blocked || v.Deferred || !slices.Contains(p.Zones, v.Zone) {
			return nil, 0
		}
		left[v.Zone]++
	}
	keep = p.MaxSurge / len(p.Zones)
	if slices.ContainsFunc(p.Zones, func(zone string) bool { return left[zone] < keep }) {
		return nil, 0
	}
	return left, keep
}

// movesWithout reports whether the rollout goes on while the reserve is kept.
func (p *planner) movesWithout(left map[string]int, keep int) bool {
	return len(p.Create) > 0 ||
		slices.ContainsFunc(p.Members, func(m Member) bool { return m.Deleting || m.Joining && m.Outdated == "" }) ||
		slices.ContainsFunc(p.victims, func(v victim) bool { return v.Drain != NotDraining && left[v.Zone] > keep })
}

// evenPeak is the peak less the few slots that could overfill a zone.
func (p *planner) evenPeak() int {
	left, keep := p.reserve()
	if keep == 0 {
		return p.Peak()
	}
	fewest := slices.MinFunc(p.Zones, func(a, b string) int { return cmp.Compare(left[a], left[b]) })
	return min(p.Peak(), p.Replicas+left[fewest]*len(p.Zones))
}

// inTurn offers each victim once: the most urgent first and, among equals, from the
// most loaded zone. offer reports whether the victim was taken. It reorders queue.
func (p *planner) inTurn(queue []victim, load map[string]zoneLoad, offer func(victim) bool) {
	slices.SortFunc(queue, p.compare)
	for len(queue) > 0 {
		equals := 1
		for equals < len(queue) && p.compareUrgency(queue[0], queue[equals]) == 0 {
			equals++
		}
		lines := splitByZone(queue[:equals])
		queue = queue[equals:]

		for len(lines) > 0 {
			next := 0
			for i, line := range lines[1:] {
				a, b := load[line[0].Zone], load[lines[next][0].Zone]
				if c := slices.Compare(a[:], b[:]); c > 0 || c == 0 && p.compare(line[0], lines[next][0]) < 0 {
					next = i + 1
				}
			}
			if v := lines[next][0]; offer(v) {
				load[v.Zone] = zoneLoad{load[v.Zone][0] - 1, load[v.Zone][1] - 1}
			}
			if lines[next] = lines[next][1:]; len(lines[next]) == 0 {
				lines = slices.Delete(lines, next, next+1)
			}
		}
	}
}

func splitByZone(victims []victim) (lines [][]victim) {
	index := map[string]int{}
	for _, v := range victims {
		i, seen := index[v.Zone]
		if !seen {
			i = len(lines)
			index[v.Zone] = i
			lines = append(lines, nil)
		}
		lines[i] = append(lines[i], v)
	}
	return lines
}
