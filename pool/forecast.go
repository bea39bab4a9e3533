package pool

import (
	"cmp"
	"context"
	"slices"

	"github.com/azpool/azpool/internal/forecast"
	"github.com/azpool/azpool/rollout"
)

// predict prices the way to the spec.
func (p *pass) predict(ctx context.Context) Forecast {
	f := Forecast{Why: map[string]int{}}
	budget := p.budget
	replacesAll := p.cfg.Kind == KindAKS && slices.ContainsFunc(p.changes, func(c Change) bool { return c.Effect == ReplacesNodes })
	keep, due := 0, 0
	for _, m := range p.those(always) {
		why := cmp.Or(m.Dead, m.Broken, m.Outdated)
		switch {
		case m.Named:
			why = "named for removal"
		case replacesAll:
			why = "AKS upgrades it"
		case m.Protected:
			why = ""
		}
		if why == "" {
			keep++
		} else {
			due, f.Why[why] = due+1, f.Why[why]+1
		}
	}
	f.Replace = min(due, max(0, budget.Replicas-keep))
	f.Add, f.Remove = max(0, budget.Replicas-keep-due), max(0, keep+due-budget.Replicas)
	// Part of a surge under way is already there.
	if underWay := min(f.Remove, keep, due-f.Replace); underWay > 0 {
		f.Remove, f.Replace = f.Remove-underWay, f.Replace+underWay
	}

	job := forecast.Job{
		Add: f.Add, Replace: f.Replace, Remove: f.Remove, Size: budget.Replicas, Step: int(p.cfg.Rollout.Step),
		Batched: p.cfg.Kind == KindUniform, PublicIP: p.target.Template.PublicIP, NoDrain: p.mem.fromVM,
	}
	if p.cfg.Kind == KindAKS {
		job.Managed = true
		budget.MaxSurge, _ = rollout.Amount(cmp.Or(p.cfg.AKS.Upgrade.MaxSurge, "10%")).RoundUp(budget.Replicas)
	} else if p.memo.Trial.Key != "" && !p.memo.Trial.Proven && p.canaries() > 0 {
		job.Canaries, job.Soak = p.canaries(), p.cfg.soak
	}

	have := len(p.members)
	surge := min(budget.MaxSurge, f.Replace)
	f.PeakVMs = max(have, min(budget.Replicas+surge, have+max(0, budget.Replicas-keep)))
	if cores, quota, known := p.market.Headroom(ctx, p.cfg.Location, p.target.Template); known {
		f.Cores = &CoreForecast{Quota: quota.Name, Peak: f.PeakVMs * cores, Extra: (f.PeakVMs - have) * cores, Free: quota.Limit - quota.Used}
		if fit := max(0, f.Cores.Free/max(1, cores)-f.Add); fit < surge && !job.Managed {
			f.PeakVMs, surge = max(have, budget.Replicas+fit), fit
		}
	}
	job.Slots = surge + budget.MaxUnavailable
	// With fewer slots than zones, Azure seldom hits an exactly even split.
	zones := len(p.cfg.Zones)
	job.Rebalance = job.Batched && zones > 1 && budget.Replicas%zones == 0 && job.Slots < min(zones, f.Replace)
	f.Duration, f.Requests = job.Estimate()
	if f.Replace > 0 && job.Batched && slices.ContainsFunc(p.mem.sets, func(set *scaleSet) bool { return set.Tags.Get(tagAutoscaler) == "true" }) {
		f.Duration += autoscalerLag
	}
	return f
}
