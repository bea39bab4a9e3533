package inventory

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// Patience is how long direct reads must go on denying a resource before they are believed
	// with no other witness. ARM's false 404s last for seconds or a few minutes.
	Patience = 5 * time.Minute

	firstRecheck   = 5 * time.Second
	longestRecheck = 75 * time.Second
	// mostCredit is the most time that one reading counts for, so that a pause or a jump of
	// the clock cannot stand in for reading again.
	mostCredit = 90 * time.Second
	// keepAbsence is how long a run of readings survives without another.
	keepAbsence = 30 * time.Minute
)

// Absence is an unbroken run of readings that did not find something.
type Absence struct {
	Last time.Time     `json:"last"`
	For  time.Duration `json:"for,omitempty"`
}

// Lasting reports whether the run is long enough to be believed by itself.
func (a Absence) Lasting() bool { return a.For >= Patience }

// Recheck is when to read again: soon at first, since most false readings are single ones.
func (a Absence) Recheck() time.Time {
	if a.Lasting() {
		return a.Last.Add(longestRecheck)
	}
	return a.Last.Add(max(firstRecheck, min(2*a.For, longestRecheck, Patience-a.For)))
}

// Absences are the runs under way, by what was looked for. The zero value is empty.
type Absences map[string]Absence

// Note adds a reading that did not find key, and returns the run.
func (all *Absences) Note(key string, now time.Time) Absence {
	if *all == nil {
		*all = Absences{}
	}
	run, begun := (*all)[key]
	if begun {
		run.For = min(run.For+min(max(0, now.Sub(run.Last)), mostCredit), Patience)
	}
	run.Last = now
	(*all)[key] = run
	return run
}

// Prune drops the runs that were broken off, and those of a clock that has been set back.
func (all Absences) Prune(now time.Time) {
	maps.DeleteFunc(all, func(_ string, run Absence) bool { return run.Last.After(now) || now.Sub(run.Last) > keepAbsence })
}

// Longest returns a copy of at most n runs.
func (all Absences) Longest(n int) Absences {
	keys := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(all[b].For, all[a].For), cmp.Compare(a, b)) })
	longest := Absences{}
	for _, key := range keys[:min(n, len(keys))] {
		longest[key] = Absence{Last: all[key].Last.UTC(), For: all[key].For}
	}
	return longest
}
