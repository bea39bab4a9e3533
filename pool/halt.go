package pool

import (
	"context"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
)

// tagHalted holds the key of a halted trial, on a Uniform set or on one VM. It is written
// before the failed machines are deleted, so that a lost Status does not start them again.
const tagHalted = cloud.TagPrefix + "halted"

// haltTag is what tagHalted should be now, or "" if it should be absent.
func (p *pass) haltTag() string {
	if p.memo.Trial.Halted == "" {
		return ""
	}
	return p.memo.Trial.Key
}

func withHaltTag(tags cloud.Tags, value string) cloud.Tags {
	if value != "" {
		return tags.With(cloud.Tags{tagHalted: value})
	}
	return tags.Without(func(key string) bool { return strings.EqualFold(key, tagHalted) })
}

// haltIsStored reports whether Azure records that the spec's revision has halted.
func (p *pass) haltIsStored() bool {
	if p.cfg.Kind == KindUniform {
		return slices.ContainsFunc(p.mem.sets, func(set *scaleSet) bool { return set.Tags[tagHalted] == p.cfg.trialKey })
	}
	return p.count(func(m *member) bool { return m.vm.Tags[tagHalted] == p.cfg.trialKey && !m.vm.ProbedAt.IsZero() }) > 0
}

// awaitsHaltTag reports whether the evidence of a halt must stay for now.
func (p *pass) awaitsHaltTag() bool {
	storable := len(p.mem.sets) > 0
	if p.cfg.Kind != KindUniform {
		storable = p.haltKeeper() != nil
	}
	if p.haltTag() == "" || !storable || p.mem.holds[updating].wait.Overdue || p.haltIsStored() {
		return false
	}
	// Failed creates may keep a set busy, and only deleting them frees it.
	return p.memo.Progress.At.IsZero() || p.now.Sub(p.memo.Progress.At) < preemptAfter
}

// haltKeeper is the VM that is to carry the tag: a healthy one of another revision.
func (p *pass) haltKeeper() *member {
	for _, m := range p.members {
		if m.Available() && !m.vm.Missing && m.vm.Provisioning != cloud.Failed && !p.onTrial(m) && (m.Outdated == "") == p.rollingBack() {
			return m
		}
	}
	return nil
}

// storeHalt keeps tagHalted right on the pool's VMs, and reports whether it was.
func (s singles) storeHalt(ctx context.Context) bool {
	want, reason := s.haltTag(), "the revision that halted is no longer the spec's"
	wrong := s.those(func(m *member) bool {
		return m.vm.Tags[tagHalted] != "" && m.vm.Tags[tagHalted] != want && m.vm.Provisioning != cloud.Failed
	})
	if keeper := s.haltKeeper(); want != "" && keeper != nil && !s.haltIsStored() {
		wrong, reason = append(slices.DeleteFunc(wrong, func(m *member) bool { return m == keeper }), keeper), "it records that the rollout has halted"
	}
	s.tagVMs(ctx, wrong, reason, func(vm cloud.VM) (cloud.Tags, bool) { return withHaltTag(vm.Tags, want), vm.Tags[tagHalted] != want })
	if len(wrong) > 0 {
		s.wait(ReasonBusy, "tagging %s", some(namesOf(wrong)))
	}
	return len(wrong) == 0
}
