package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

// A group whose machines use MaxModels models takes no further one, not even for a new join token. Only the
// last machine of a model frees it, and a stand-in for that needs the present token to be valid still. So a model
// is freed as soon as the limit is reached, and not only once Azure has refused.

const (
	// MaxModels is Azure's limit.
	MaxModels = 10
	// A join token is taken to outlast its rotation by tokenOutlasts, which is how long triesForAModel take.
	tokenOutlasts  = 5 * time.Minute
	triesForAModel = 6
	// scaleUpSpan is how far apart the machines of one scale-up may be dated.
	scaleUpSpan = 10 * time.Second

	freesAModel = "its model is one of ten, and Azure allows no more"
)

// Models is what is known of the models that a group's machines use.
type Models struct {
	// Births are when each was made, apart from the oldest. One that no read showed counts with the one before it.
	Births []time.Time `json:"births,omitempty"`
	// FreeingAfter is the birth of the newest machine or model when the limit was reached. Futile says that a
	// stand-in has brought a model of its own since, so that only older machines are replaced, and several at a time.
	FreeingAfter time.Time `json:"freeingAfter,omitzero"`
	Futile       bool      `json:"futile,omitempty"`
}

// NearLimit reports whether the next machine may bring the last model that Azure allows.
func (m Models) NearLimit() bool { return len(m.Births)+2 >= MaxModels }

func isForModels(h Hold) bool { return h.Problem == cloud.TooManyModels }

// cohorts splits a group's machines, oldest first, wherever apart says so of two births in a row.
func (d *Decision) cohorts(g *inventory.Group, apart func(earlier, later time.Time) bool) (all [][]*member) {
	dated := slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool { return m.group != g || m.vm.Created.IsZero() })
	slices.SortFunc(dated, byAge)
	for from, i := 0, 1; i <= len(dated); i++ {
		if i == len(dated) || apart(dated[i-1].Created, dated[i].Created) {
			all, from = append(all, dated[from:i]), i
		}
	}
	return all
}

// modelCohorts returns the machines of each known model, and keeps just the births that tell them apart.
func (d *Decision) modelCohorts(g *inventory.Group) [][]*member {
	known := &d.State.Models
	births := known.Births
	if born := g.ModelCreated.UTC(); !born.IsZero() && !slices.ContainsFunc(births, born.Equal) {
		births = append(slices.Clip(births), born)
	}
	var telling []time.Time
	cohorts := d.cohorts(g, func(earlier, later time.Time) bool {
		i := slices.IndexFunc(births, func(born time.Time) bool { return born.After(earlier) && !born.After(later) })
		if i >= 0 {
			telling = append(telling, births[i])
		}
		return i >= 0
	})
	// A list that lacks machines says nothing of their models.
	if !g.Disagrees && d.snap.Unseen == 0 || len(telling) > len(known.Births) {
		known.Births = telling
	}
	return cohorts
}

func (d *Decision) isAtModelLimit() bool { return len(d.State.Models.Births)+1 >= MaxModels }

// usesOneModel spares a pool at rest the sorting.
func (d *Decision) usesOneModel(g *inventory.Group) bool {
	before, after := false, false
	for _, m := range d.members {
		if m.group == g && !m.vm.Created.IsZero() {
			before, after = before || m.Created.Before(g.ModelCreated), after || !m.Created.Before(g.ModelCreated)
		}
	}
	return len(d.State.Models.Births) == 0 && (!before || !after)
}

// freeModels has the fewest machines replaced that take a group below the limit.
func (d *Decision) freeModels(g *inventory.Group) {
	known, refusal := &d.State.Models, d.holdOn(ModelOf(g.ID, d.blueprint))
	refused := isForModels(refusal) && (!d.holdsModel(g) || d.identitiesAreSpent(g))
	stale := d.timeWithoutModel(g) > tokenOutlasts
	var cohorts [][]*member
	if refused || !d.usesOneModel(g) {
		cohorts = d.modelCohorts(g)
	}
	// The present model is the one that fails, and its machines' going frees it.
	if refused && d.in.Detour != nil && d.modelDiffers(g, d.blueprint) && !d.isServing(d.target) &&
		d.count(func(m *member) bool { return m.Outdated == "" && !m.Ready && !d.isStuck(m) }) > 0 {
		return
	}
	if !refused && len(cohorts) < MaxModels {
		// On a detour, the model that Azure refuses is the target's.
		if d.in.Detour == nil || !isForModels(d.holdOn(ModelOf(g.ID, d.target))) {
			known.FreeingAfter, known.Futile, d.State.Witnessed.NoModelToFree = time.Time{}, false, false
		}
		return
	}
	// The limit lets no new template through, so a later model came of the tags that record a surge or keep a scaler away.
	known.Futile = known.Futile || (d.cfg.ExternalScaling || isAutoscaled(g)) && !known.FreeingAfter.IsZero() && g.ModelCreated.After(known.FreeingAfter)
	if !refused && known.Futile || len(cohorts) == 0 {
		return
	}
	newest := cohorts[len(cohorts)-1]
	known.FreeingAfter = cmp.Or(known.FreeingAfter, latest(newest[len(newest)-1].Created, g.ModelCreated).UTC())

	owed := len(cohorts) - MaxModels + 1
	if known.Futile {
		owed++
	}
	// A machine has gone since Azure last refused, so the next try comes first.
	awaitsTry := owed <= 0 && refusal.Until.IsZero()
	if owed <= 0 {
		// Status was lost, or others have made models. The machines of one scale-up at least share theirs.
		owed, cohorts = 1, d.cohorts(g, func(earlier, later time.Time) bool { return later.Sub(earlier) > scaleUpSpan })
	}
	// Until Azure refuses, a rollout only takes those first that are to go anyway.
	onlyDue := !refused && d.stage <= rollout.Canary && d.count(isDue) > 0
	cohorts = slices.DeleteFunc(cohorts, func(cohort []*member) bool {
		return slices.ContainsFunc(cohort, func(m *member) bool {
			current := !m.Created.Before(cmp.Or(g.ModelCreated, known.FreeingAfter))
			return m.Protected || current || onlyDue && !isDue(m) || known.Futile && (m.Created.After(known.FreeingAfter) || d.budget.MaxSurge+d.budget.MaxUnavailable < 2)
		})
	})
	// Stand-ins may find no slot, or fail for the very token that cannot be renewed.
	failsOnIt := stale && d.in.Detour == nil && d.targetIsFailing() && d.State.Backoff.Reason == ReasonMachinesFailed
	needsMachines := failsOnIt || d.cfg.ExternalScaling || d.lacks() > 0 || d.count(isAvailable) < d.budget.Replicas
	overdue := refused && (refusal.Failures >= triesForAModel || stale && d.cfg.AllowSuccessor) && needsMachines &&
		(d.State.backoff(d.in.Detour != nil).Failures >= failuresForDetour || d.snap.Unseen == 0 && !slices.ContainsFunc(d.members, d.mayYetFreeAModel))
	if overdue || len(cohorts) == 0 && refused && !awaitsTry && d.count(isLive) == len(d.members) {
		if d.State.Witnessed.NoModelToFree = true; !d.cfg.AllowSuccessor {
			d.Block(ReasonNeedsSuccessor, "%s, and none can be freed; raise rollout.maxSurge, or set rollout.allowSuccessor to move the nodes to a new set", refusal.Wait.Message)
		} else if d.snap.NextGroup == "" && (len(d.snap.Groups) > 1 || d.cfg.nameIsTaken(d.snap.Groups)) && d.in.State.Witnessed.NoModelToFree && d.in.Detour == nil &&
			!slices.ContainsFunc(d.snap.Groups, d.holdsTheOnlyName) {
			if leftBehind := d.holdersOfTheOtherName(g); len(leftBehind) > 0 {
				d.condemnForModel(leftBehind)
				return
			}
			d.Block(ReasonNeedsSuccessor, "%s, none can be freed, and a successor has no name that is free; give scaleSetName a new one", refusal.Wait.Message)
		}
	}
	d.condemnCohorts(cohorts, owed, awaitsTry)
}

// timeWithoutModel keeps and returns the time for which a group has lacked the present bootstrap data, as it may behind a hung delete.
func (d *Decision) timeWithoutModel(g *inventory.Group) time.Duration {
	since := &d.State.Witnessed.ModelDue
	if *since = cmp.Or(*since, d.Now); d.holdsModel(g) {
		*since = time.Time{}
	}
	return d.Now.Sub(cmp.Or(*since, d.Now))
}

// makesDoWithModel reports whether machines may be made from a group's present model, since Azure takes no other.
func (d *Decision) makesDoWithModel(g *inventory.Group) bool {
	// On a detour that model is the one which fails, and it is freed when its machines have gone.
	fails := d.in.Detour != nil && d.modelDiffers(g, d.blueprint)
	if d.State.Witnessed.NoModelToFree {
		return d.holderOf(d.blueprint) != nil && (!fails || d.isServing(d.target))
	}
	// Without a surge there are no stand-ins, and nothing is made from data that may have expired while there is another way.
	return d.budget.MaxSurge > 0 && !fails && !d.modelIsAboutToBeFreed(g)
}

// modelIsAboutToBeFreed reports whether a machine that may free one can be deleted now, or given the group's present model.
func (d *Decision) modelIsAboutToBeFreed(g *inventory.Group) bool {
	upgrades := d.holdOn(UpgradeOf(g.ID)).Failures == 0 && d.count(func(m *member) bool {
		return m.group == g && hasRebuildAhead(m) && m.Drain == rollout.Drained && !m.vm.LatestModel && m.vm.Actions == 0 && m.vm.Provisioning.Settled()
	}) > 0
	return upgrades || slices.ContainsFunc(d.deletable(d.askPlanner(nil)), func(t Target) bool {
		m := d.named(t.Name)
		return m.Broken == freesAModel && !d.isStuck(m) && m.vm.PreemptedAt.IsZero()
	})
}

// condemnCohorts takes those that have begun to go first, then the smallest. One that is stuck does not count.
func (d *Decision) condemnCohorts(cohorts [][]*member, owed int, onlyBegun bool) {
	has := func(cohort []*member, test func(*member) bool) int {
		if slices.ContainsFunc(cohort, test) {
			return 1
		}
		return 0
	}
	going := func(m *member) bool { return m.Deleting || m.Drain != rollout.NotDraining }
	deferred := func(m *member) bool { return m.Deferred }
	slices.SortStableFunc(cohorts, func(a, b []*member) int {
		return cmp.Or(has(b, going)-has(a, going), has(a, deferred)-has(b, deferred), len(a)-len(b), has(b, isDue)-has(a, isDue))
	})
	for _, cohort := range cohorts {
		if has(cohort, d.isStuck) > 0 {
			d.condemnForModel(cohort)
		} else if owed > 0 && (!onlyBegun || has(cohort, going) > 0) {
			d.condemnForModel(cohort)
			owed--
		}
	}
}

// mayYetFreeAModel leaves out a rebuild that is only tried again, with the data that it failed on.
func (d *Decision) mayYetFreeAModel(m *member) bool {
	aboutToGo := m.Drain == rollout.Drained && !d.isStuck(m)
	return (aboutToGo || d.isUnderWay(m)) && (!isRebuilding(m) || m.vm.Rebuild.Failed == 0)
}
