package pool

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/rollout"
)

const (
	// tagLedger holds a ledger, on a Uniform set or on each VM that a surge made.
	tagLedger = cloud.TagPrefix + "surge"

	// tagAutoscaler is how cluster-autoscaler discovers a set. It matches with case.
	tagAutoscaler = "cluster-autoscaler-enabled"
	// tagAutoscalerOff says that we turned that tag from true to false, and when.
	tagAutoscalerOff = cloud.TagPrefix + "autoscaler-off"
	// autoscalerLag is two of its refreshes. Until then it may write a capacity from its cache.
	autoscalerLag = 2 * time.Minute
)

// ledger tells our surge from an outside scaler's changes. It is written in the request
// that makes the surge, so it outlives a crash.
type ledger struct {
	// baseline is the scaler's count at the time.
	baseline int
	// Machines born later than after are new since, and added of them are ours.
	after time.Time
	added int
}

// firstLedger is that of a set which was made empty and is owed its first machines.
func firstLedger(count int) ledger { return ledger{baseline: count, after: time.Unix(0, 0)} }

func (l ledger) String() string {
	return fmt.Sprintf("%d,%d,%d", l.baseline, l.after.UnixNano(), l.added)
}

func parseLedger(text string) (l ledger, ok bool) {
	var nanos int64
	if _, err := fmt.Sscanf(text, "%d,%d,%d", &l.baseline, &nanos, &l.added); err != nil || l.baseline < 0 || l.added < 0 {
		return ledger{}, false
	}
	l.after = time.Unix(0, nanos)
	return l, true
}

// ledgerTag is the tag for a write that adds machines which will not carry it themselves.
func (p *pass) ledgerTag(added int) cloud.Tags {
	if !p.cfg.ExternalScaling {
		return nil
	}
	return cloud.Tags{tagLedger: p.newLedger(added).String()}
}

func (p *pass) newLedger(added int) ledger {
	// It must outrank the last ledger, though the machine that dated that may be gone.
	after := latest(time.Unix(0, 0), p.mem.ledger.after.Add(time.Nanosecond))
	for _, m := range p.members {
		after = latest(after, m.vm.Created)
	}
	for _, set := range p.mem.sets {
		added += set.unlisted + uniform{p}.hidden(set)
	}
	return ledger{p.budget.Replicas, after, added}
}

// ledger returns the latest one.
func (p *pass) ledger() (newest ledger, found bool) {
	consider := func(tags cloud.Tags) {
		if text := tags.Get(tagLedger); text != "" {
			// Two sets' ledgers can date from the same machine. The later one has added more.
			if l, ok := parseLedger(text); ok && (!found || cmp.Or(l.after.Compare(newest.after), cmp.Compare(l.added, newest.added)) >= 0) {
				newest, found = l, true
			}
		}
	}
	if p.cfg.Kind == KindUniform {
		for _, set := range p.mem.sets {
			consider(set.Tags)
		}
		return newest, found
	}
	for _, m := range p.members {
		consider(m.vm.Tags)
	}
	return newest, found
}

// baseline is the count that an outside scaler wants. What it adds during a surge counts.
// What it removes counts too, unless that is a surge machine which is not yet in use.
func (p *pass) baseline(pending int) int {
	live := p.count(always) + pending
	l, surging := p.ledger()
	if l != p.mem.ledger {
		p.mem.ledger, p.mem.scaledIn = l, 0
	}
	if !surging {
		return live
	}
	if live == 0 && l == firstLedger(l.baseline) {
		return l.baseline
	}
	born := pending
	for _, m := range p.members {
		if m.vm.Created.After(l.after) && (p.cfg.Kind == KindUniform || m.vm.Tags.Get(tagLedger) == "") {
			born++
		}
	}
	return max(0, min(live, l.baseline+max(0, born-l.added)-p.mem.scaledIn))
}

// ledgerIsBehind reports whether the scaler has added machines since a set's ledger. It is
// then written anew, or each new machine that we delete would cancel one of them.
func (p *pass) ledgerIsBehind(set *scaleSet) bool {
	l, found := parseLedger(set.Tags[tagLedger])
	return found && p.cfg.ExternalScaling && l == p.mem.ledger && p.budget.Replicas > l.baseline
}

// noteScaledIn counts an old machine that went without our draining it.
func (p *pass) noteScaledIn(m *inventory.Machine) {
	trial := p.memo.Trial
	if p.cfg.ExternalScaling && trial.Key != "" && !m.Born().After(trial.After) && m.DrainStarted.IsZero() && m.Untouched {
		p.mem.scaledIn++
	}
}

// needsAutoscalerAway reports whether the pool is replacing or removing all its machines.
func (p *pass) needsAutoscalerAway() bool {
	if p.goal == toDelete {
		return p.count(always) > 0
	}
	// A blocked drain may last for days, and the cluster must be able to grow meanwhile.
	blocked := p.count(func(m *member) bool { return isDue(m) && m.Drain == rollout.Blocked })
	replacing := p.count(isDue) > blocked || p.rebalancing() || p.memo.Trial.Key != "" && p.count(always)-blocked > p.budget.Replicas
	return replacing && (p.stage == rollout.Rolling || p.stage == rollout.Canary)
}

// mindAutoscaler returns tags with the discovery tag turned off, if it has to be.
func (p *pass) mindAutoscaler(tags cloud.Tags) cloud.Tags {
	if tags.Get(tagAutoscaler) != "true" || !p.needsAutoscalerAway() {
		return tags
	}
	return setValue(tags, tagAutoscaler, "false").With(cloud.Tags{tagAutoscalerOff: strconv.FormatInt(p.azureNow().Unix(), 10)})
}

// restoreAutoscaler returns tags as they were before mindAutoscaler.
func restoreAutoscaler(tags cloud.Tags) cloud.Tags {
	if _, off := tags.Lookup(tagAutoscalerOff); !off {
		return tags
	}
	if tags.Get(tagAutoscaler) == "false" {
		tags = setValue(tags, tagAutoscaler, "true")
	}
	return tags.Without(func(key string) bool { return strings.EqualFold(key, tagAutoscalerOff) })
}

// setValue keeps the key's letter case.
func setValue(tags cloud.Tags, key, value string) cloud.Tags {
	changed := tags.With(nil)
	for k := range changed {
		if strings.EqualFold(k, key) {
			changed[k] = value
		}
	}
	return changed
}

// autoscalerIsAway reports whether cluster-autoscaler has had time to let go of the sets.
func (p *pass) autoscalerIsAway() bool {
	if !p.needsAutoscalerAway() || p.goal == toPlan {
		return true
	}
	for _, set := range p.mem.sets {
		seconds, err := strconv.ParseInt(set.Tags.Get(tagAutoscalerOff), 10, 64)
		since := time.Unix(seconds, 0)
		switch {
		case set.Tags.Get(tagAutoscaler) == "true":
			since = p.now
		case err != nil:
			continue
		default:
			since = p.autoscalerOffSince(set, since)
		}
		if until := since.Add(autoscalerLag); !p.dueAt(until) {
			p.wait(ReasonAutoscaler, "giving cluster-autoscaler %v to let go of %s", autoscalerLag, set.ID.Name())
			p.moving = true
			return false
		}
	}
	return true
}

// autoscalerOffSince converts the time in a set's tag, once.
func (p *pass) autoscalerOffSince(set *scaleSet, stamp time.Time) time.Time {
	if !set.offStamp.Equal(stamp) {
		set.offStamp, set.offSince = stamp, p.past(stamp)
	}
	return set.offSince
}
