package policy

import (
	"fmt"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/rollout"
)

// A managed group also upgrades its machines unasked, within windows of its own. Any write resumes an upgrade
// that has failed, so the pool must tell its own from those, and without Status.

// evictedPatience is how long an operation may run on beside an evicted machine, for which it may be waiting.
const evictedPatience = 15 * time.Minute

// upgradeIsOurs reports whether a machine is short of the spec's version, or has an image that the pool asked to have replaced.
func (d *Decision) upgradeIsOurs(g *inventory.Group) bool {
	record, asked := revision.ReadUpgrade(g.Tags), d.diff(g).newImage && d.State.NodeImage == Clip(d.target.NodeImageUpgrade)
	return d.count(func(m *member) bool {
		behind := m.vm.Node != nil && compareVersions(m.vm.Node.KubeletVersion, d.target.Settings.KubernetesVersion) < 0
		return behind || m.snapshot.OldImage && (asked || record.Replaces(m.vm.Image))
	}) > 0
}

// keepsAReplacedImage reports whether a direct read shows a machine with an image that the pool asked to have replaced.
func (d *Decision) keepsAReplacedImage(g *inventory.Group) bool {
	record := revision.ReadUpgrade(g.Tags)
	return d.count(func(m *member) bool {
		return m.snapshot.OldImage && !m.vm.Missing && record.Replaces(m.vm.Image) && d.knows(Need{Fact: MachineRead, Machine: m.vm})
	}) > 0
}

// leavesFailedUpgrade reports, and says, that the group has only a failed upgrade wrong with it, which is not the pool's to resume.
func (d *Decision) leavesFailedUpgrade(g *inventory.Group) bool {
	if g.State == cloud.Succeeded || d.count(isDue) == 0 || d.count(isUnwanted) > 0 || d.upgradeIsOurs(g) {
		return false
	}
	// The count may show the surge.
	if extra := d.recordedCount(g) - d.budget.Replicas; d.ownsCount() && (extra < 0 || extra > ownSurge(g, d.budget.Replicas)) {
		return false
	}
	why := fmt.Sprintf("the %s is %s after an upgrade that azpool did not begin, with %s left; remove the cause, then wait for AKS's next try or change aks.nodeImageUpgrade",
		g.Noun, g.State, Several(d.count(isDue), "node"))
	d.Block(ReasonAzureError, "%s", why)
	d.Trouble(ReasonAzureError, "%s", why)
	return true
}

// ownSurge is the most machines that a group adds to its count in an upgrade.
func ownSurge(g *inventory.Group, count int) int {
	surge, _ := rollout.Amount(g.Shape.Settings.Upgrade.MaxSurge).RoundUp(count)
	return max(1, surge)
}

// countBeforeUpgrade is the count of a group that shows one. That may include the surge of an unfinished
// upgrade, which each retry would then add to an outside scaler's count.
func (d *Decision) countBeforeUpgrade(g *inventory.Group) int {
	if count := revision.ReadUpgrade(g.Tags).Count; count > 0 && d.cfg.ExternalScaling && d.count(isDue) > 0 && d.upgradeIsOurs(g) {
		return min(count, *g.Count)
	}
	return *g.Count
}

// withUpgradeRecord returns the tags for a write that begins or resumes an upgrade, in which the machines that
// pass the test are to lose their image.
func (d *Decision) withUpgradeRecord(g *inventory.Group, tags cloud.Tags, losesImage func(*member) bool) cloud.Tags {
	record := revision.ReadUpgrade(g.Tags)
	if record.Count = 0; d.cfg.ExternalScaling {
		record.Count = d.standingCount(g)
	}
	for _, m := range d.filter(losesImage) {
		record = record.Replacing(m.vm.Image)
	}
	return record.In(tags)
}

// freesFromDead aborts an operation that evicted or failed machines may hold up for ever, and reports whether it does. The
// write that makes up for them resumes it.
func (d *Decision) freesFromDead(g *inventory.Group) bool {
	since := g.WrittenAt
	if op := d.State.Operation; op != nil {
		since = latest(since, op.Started)
	}
	stuck := d.filter(func(m *member) bool {
		return m.group == g && m.Dead != "" && d.DueOrRequeue(latest(since, m.vm.Since).Add(evictedPatience))
	})
	if len(stuck) > 0 {
		d.add(Step{Verb: AbortGroup, Group: g, Reason: "its operation may be waiting for " + FirstFew(namesOf(stuck))})
	}
	return len(stuck) > 0
}

// resume writes a failed group as it is, for a spec whose settings it cannot take.
func (d *Decision) resume(g *inventory.Group) {
	if reason := "the last operation ended " + string(g.State); d.ownsCount() && g.Shape.Settings.Autoscaling == nil && d.count(isUnwanted) == 0 {
		d.resize(g, reason, d.budget.Replicas, 0)
	} else {
		d.write(g, Step{Reason: reason, Tags: g.Tags})
	}
}
