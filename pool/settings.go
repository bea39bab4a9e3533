package pool

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
	"github.com/azpool/azpool/rollout"
)

const (
	defaultMaxSurge     rollout.Amount = "25%"
	defaultMaxUnhealthy rollout.Amount = "40%"

	defaultSoak         = 5 * time.Minute
	defaultReadyTimeout = 15 * time.Minute
	defaultDrainTimeout = 15 * time.Minute
	defaultRepairAfter  = 10 * time.Minute
)

// Budget resolves the spec's surge and unavailability for that many replicas. If both
// round to zero, one machine may be unavailable, as in a Deployment.
func (s Spec) Budget(replicas int) (rollout.Budget, error) {
	surge, err := cmp.Or(s.Rollout.MaxSurge, defaultMaxSurge).RoundUp(replicas)
	if err != nil {
		return rollout.Budget{}, &cloud.FieldError{Field: "rollout.maxSurge", Cause: err.Error()}
	}
	unavailable, err := s.Rollout.MaxUnavailable.RoundDown(replicas)
	if err != nil {
		return rollout.Budget{}, &cloud.FieldError{Field: "rollout.maxUnavailable", Cause: err.Error()}
	}
	if surge == 0 && unavailable == 0 && replicas > 0 {
		unavailable = 1
	}
	return rollout.Budget{Replicas: replicas, MaxSurge: surge, MaxUnavailable: unavailable}, nil
}

// LogValue implements [slog.LogValuer], so that no handler shows a secret.
func (s Spec) LogValue() slog.Value {
	type plain Spec
	if s.Template = s.Template.Redacted(); s.PreviousTemplate != nil {
		s.PreviousTemplate = new(s.PreviousTemplate.Redacted())
	}
	return slog.AnyValue(plain(s))
}

// normalized returns a copy, sharing nothing with s, in which equal meanings are spelled alike.
func (s Spec) normalized() Spec {
	s = *s.DeepCopy()
	s.Location = template.NormalizeLocation(s.Location)
	s.Kind = spell(cmp.Or(s.Kind, KindUniform), KindUniform, KindFlexible, KindMachines, KindAKS)
	s.Rollout.Order = spell(cmp.Or(s.Rollout.Order, rollout.Oldest), rollout.Oldest, rollout.Newest)
	for i, zone := range s.Zones {
		s.Zones[i] = strings.TrimSpace(zone)
	}
	slices.Sort(s.Zones)
	s.Template = template.Normalize(s.Template)
	if s.PreviousTemplate != nil {
		*s.PreviousTemplate = template.Normalize(*s.PreviousTemplate)
	}
	if s.AKS != nil {
		s.AKS.Mode = spell(cmp.Or(s.AKS.Mode, cloud.ModeUser), cloud.ModeUser, cloud.ModeSystem)
		s.AKS.KubernetesVersion = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s.AKS.KubernetesVersion)), "v")
	}
	return s
}

// spell returns the choice that value is in another letter case, or else value.
func spell[S ~string](value S, choices ...S) S {
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(string(value)), string(choice)) {
			return choice
		}
	}
	return value
}

// settings is a valid, normalized spec with all that derives from it.
type settings struct {
	Spec
	ref cloud.PoolRef
	// intent changes when the caller asks for something else, which restarts deadlines.
	intent string
	// trialKey changes when a halted revision is to be tried again.
	trialKey string

	wanted blueprint
	// previous is nil unless it differs from wanted in revision.
	previous *blueprint

	soak, readyTimeout, drainTimeout, repairAfter time.Duration

	windows []schedule
	// named and protected are Remove and Protect in lower case.
	named, protected map[string]bool
}

// blueprint is what a pool's machines are made from.
type blueprint struct {
	revision.Shape
	revision.Stamp
}

func newSettings(s Spec) *settings {
	cfg := &settings{
		Spec:         s,
		ref:          cloud.PoolRef{Owner: s.Owner, Pool: s.Name},
		wanted:       s.blueprint(s.Template),
		soak:         s.Rollout.Soak.or(defaultSoak),
		readyTimeout: s.Rollout.ReadyTimeout.or(defaultReadyTimeout),
		drainTimeout: s.Rollout.DrainTimeout.or(defaultDrainTimeout),
		repairAfter:  s.Repair.After.or(defaultRepairAfter),
		named:        lowerSet(s.Remove),
		protected:    lowerSet(s.Protect),
	}
	if s.PreviousTemplate != nil && s.Kind != KindAKS {
		if previous := s.blueprint(*s.PreviousTemplate); previous.Revision != cfg.wanted.Revision {
			cfg.previous = &previous
		}
	}
	for _, w := range s.Rollout.Windows {
		if parsed, err := w.parse(); err == nil {
			cfg.windows = append(cfg.windows, parsed)
		}
	}
	asked, _ := json.Marshal([]any{s.Replicas, s.Rollout, s.Repair, s.AKS, s.Remove, s.Protect, s.Existing, s.Template.FallbackSizes})
	cfg.intent = names.Hash(8, cfg.wanted.Revision, string(asked))
	cfg.trialKey = names.Hash(8, cfg.wanted.Revision, s.Rollout.Retry)
	return cfg
}

func (s Spec) blueprint(t cloud.Template) blueprint {
	shape := revision.Shape{Container: revision.Container(s.Kind), Zones: s.Zones, FaultDomains: int(s.FaultDomains), Template: t}
	if s.AKS != nil {
		shape.Settings, shape.NodeImageUpgrade = s.AKS.AgentPoolSettings, s.AKS.NodeImageUpgrade
	}
	return blueprint{shape, revision.Of(shape)}
}

// home names where the pool lives. Flexible and Machines pools can roll into each other.
func (s Spec) home() string {
	kind := s.Kind
	if kind == KindFlexible {
		kind = KindMachines
	}
	home := []string{strings.ToLower(s.ResourceGroup), s.Owner, s.Name, string(kind)}
	if s.AKS != nil {
		home = append(home, strings.ToLower(s.AKS.Cluster))
	}
	return strings.Join(home, "/")
}

// observeOnly reports whether the spec points at resources without taking them over.
func (s Spec) observeOnly() bool { return s.Existing != nil && !s.Existing.Adopt }

// points reports whether the spec names that resource as existing.
func (s Spec) points(id cloud.ID) bool {
	return s.Existing != nil && id != "" && slices.ContainsFunc(s.Existing.IDs, id.Equal)
}

// or returns a valid duration's value, or else fallback.
func (d Duration) or(fallback time.Duration) time.Duration {
	if value, err := time.ParseDuration(string(d)); err == nil && value >= 0 {
		return value
	}
	return fallback
}

func lowerSet(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[strings.ToLower(strings.TrimSpace(item))] = true
	}
	return set
}
