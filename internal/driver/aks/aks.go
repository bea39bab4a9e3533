// Package aks drives an AKS agent pool. Its machines are read from the cluster's node resource group, and
// written to only through AKS.
package aks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/driver"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/observe"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
	"github.com/azpool/azpool/internal/template"
)

const (
	// slowInterval is how often an agent pool is read whose operation is getting nowhere.
	slowInterval = time.Minute
	// longestRound is how long failed reads may be finished before the agent pool is read again.
	longestRound = 10 * time.Minute

	// These are the runs of reads that found no agent pool or none of its tags, under either name, and no cluster.
	keyAgentPool = "agent pool"
	keySuccessor = "second agent pool"
	keyCluster   = "cluster"
)

// Memory is what a Manager keeps of a pool's agent pools between passes. The zero value is ready.
type Memory struct {
	// slots are for the pool's own name and for its [SecondName].
	slots [2]slot
	// namesChangedAt is when a successor was last asked for, or an agent pool seemed to have gone. wroteIn numbers
	// the last pass that wrote.
	namesChangedAt time.Time
	wroteIn        int
	// changing says that an agent pool is expected to change.
	changing bool
	// unread says that the last pass could not read the pool.
	unread bool
}

type pool struct {
	driver.Base
	mem *Memory
	// cluster is zero if it is gone, and was read at clusterAt.
	cluster   cloud.Cluster
	clusterAt time.Time
}

// New returns the driver for one pass.
func New(o *observe.Observer, mem *Memory, cluster string) driver.Driver {
	o.CoversOthers = true
	if name := o.Config.Ref.Pool; mem.slots[0].id == "" {
		for i, name := range []string{name, SecondName(name)} {
			mem.slots[i].id = cloud.NewID(o.Azure.Subscription(), o.Config.ResourceGroup, cloud.TypeAgentPool, cluster, name)
		}
	}
	return &pool{Base: driver.Base{Observer: o}, mem: mem}
}

func (p *pool) Read(ctx context.Context) error {
	if err := p.readAgentPools(ctx); errors.Is(err, cloud.NotFound) {
		return p.withoutCluster(ctx, err)
	} else if err != nil {
		return err
	}
	// AKS replaces machines by itself, so a list can have the right count and the wrong ones.
	p.Group, p.MayLackMachines = p.cluster.NodeGroup, p.Config.Goal == policy.ToDelete && slices.ContainsFunc(p.held(), func(s *slot) bool { return !s.left })
	p.ExpireIfStale()
	return p.readMachines(ctx)
}

// readAgentPools begins with the cluster, which tells the names that are in use.
func (p *pool) readAgentPools(ctx context.Context) error {
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	for i := range p.mem.slots {
		if err := p.readIfDue(ctx, &p.mem.slots[i]); err != nil {
			return err
		}
	}
	// An agent pool may have gone with its cluster.
	return p.readCluster(ctx)
}

// readCluster shares the read among a cluster's pools. It reads more often while the cluster may be going or
// gone, since only then does anything in it matter besides the node resource group.
func (p *pool) readCluster(ctx context.Context) (err error) {
	id, maxAge := p.first().id.Parent(), observe.RelistInterval
	if len(p.held()) == 0 || p.Config.Leaving() {
		maxAge = observe.BusyInterval
	}
	notBefore := p.Now.Add(-maxAge)
	// It is the second witness to an agent pool that a read does not find.
	if asked := p.mem.namesChangedAt; asked.Before(p.Now) {
		notBefore = inventory.Latest(notBefore, asked.Add(time.Nanosecond))
	}
	p.cluster, p.clusterAt, err = p.Shared.Clusters.Get(ctx, id.Key(), notBefore, p.Now, func() (cloud.Cluster, error) {
		cluster, err := p.Azure.AgentPools.GetCluster(ctx, id)
		if err == nil && cluster.NodeGroup == "" {
			err = &cloud.Error{Kind: cloud.Conflict, Op: "get", Resource: id, Message: "the cluster has no node resource group yet", RetryAfter: observe.BusyInterval}
		}
		return cluster, err
	})
	if err == nil {
		delete(p.Inv.Absences, keyCluster)
	}
	return err
}

// withoutCluster is for a read that found none. Once that is believed, its machines have gone with it.
func (p *pool) withoutCluster(ctx context.Context, absent error) error {
	name := p.first().id.Parent().Name()
	if !p.Config.Leaving() {
		p.Block(policy.ReasonRefused, "the AKS cluster %s does not exist in the group %s", name, p.Config.ResourceGroup)
		return absent
	}
	run := p.Inv.Absences.Note(keyCluster, p.Now)
	p.NodesMayBeGone = run.Lasting()
	if !run.Lasting() || p.JoinNodes(ctx) && p.Inv.Any(func(m *inventory.Machine) bool { return m.Node != nil && m.Node.Ready }) {
		return request.Doubt{What: "the AKS cluster " + name + " is not found, which may be a false reading", Recheck: run.Recheck()}
	}
	p.first().agents, p.second().agents, p.Inv.Sets, p.cluster = nil, nil, nil, cloud.Cluster{}
	for _, m := range p.Inv.All() {
		p.Inv.Gone(m.ID, p.Now)
	}
	return nil
}

// interval is how often the agent pool is read.
func (p *pool) interval() time.Duration {
	switch since := p.State.Progress.At; {
	case !p.mem.changing:
		return policy.IdleInterval
	case p.State.Backoff.Failures > 1 || !since.IsZero() && p.Now.Sub(since) > p.Config.Patience():
		return slowInterval
	}
	return observe.BusyInterval
}

func (p *pool) Snapshot() *inventory.Snapshot {
	inv, held := &p.Inv, p.held()
	if len(held) == 1 && !p.owns(held[0]) && p.Config.Leaving() {
		agents := held[0].agents
		inv.Foreign[agents.ID.Key()] = agents.ID
		p.NoteCandidate(agents.ID, agents.Template.Tags)
	}
	s := p.Observer.Snapshot(inventory.Abilities{NeedsGroup: true, RollsItself: true})
	s.HostGone = p.cluster.NodeGroup == ""
	if next := p.free(); next != nil {
		s.NextGroup = next.id.Name()
	} else if len(held) == 1 && !p.Config.Leaving() {
		s.Foreign = []string{p.other(held[0]).id.Name()}
	}
	for _, set := range inv.Sets {
		s.Unseen += inv.Hidden(set)
	}
	if len(held) == 0 {
		if location := p.cluster.Location; location != "" && template.NormalizeLocation(location) != p.Config.Location {
			s.Misfit = &cloud.FieldError{Field: "location", Cause: "the cluster is in " + location}
		}
		return s
	}

	for _, slot := range held {
		p.addGroup(s, slot)
	}
	// Of two, the policy picks the one that fits.
	s.Current = s.Groups[0]
	return s
}

// free returns the slot in which an agent pool would be made, or nil.
func (p *pool) free() *slot {
	if p.first().agents == nil {
		return p.first()
	} else if p.second().agents == nil {
		return p.second()
	}
	return nil
}

func (p *pool) addGroup(s *inventory.Snapshot, slot *slot) {
	agents, sets := slot.agents, p.setsOf(slot)
	g := &inventory.Group{
		ID: slot.id, Noun: "agent pool", Tags: agents.Template.Tags, Shape: slot.shape, Count: agents.Count, State: agents.Provisioning, Hidden: p.hiddenIn(slot),
		WrittenAt: slot.writtenAt, CrossChecked: len(sets) > 0, Version: agents.RunningVersion, ImageVersion: agents.NodeImageVersion, Stopped: agents.Stopped,
	}
	for _, set := range sets {
		g.Location, g.Disagrees = set.Location, g.Disagrees || !set.Disagrees.IsZero() && !p.Inv.ShortForGood(set)
	}
	if !p.owns(slot) {
		g.Objections = append(driver.TagObjections(agents.ID, g.Tags, p.Blueprint.Template.Tags), driver.AgentPoolObjections(*agents)...)
	}
	s.Groups = append(s.Groups, g)
	// Machines that AKS deallocated in place of deleting them are not part of the pool's count.
	s.Members = slices.DeleteFunc(s.Members, func(m inventory.Member) bool {
		return agents.KeepsDeallocated && m.Power == cloud.PowerDeallocated && p.slotOf(m.Machine) == slot
	})
	for i := range s.Members {
		m := &s.Members[i]
		if j := slices.IndexFunc(sets, m.In); j >= 0 {
			model := sets[j].Template
			m.Group, m.OldImage = g, model != nil && model.Image != "" && m.Image != "" && !m.Image.Equal(model.Image)
		} else if m.Group == nil && p.slotOf(m.Machine) == slot {
			// The name of an agent pool's image ends in the version that it has in AKS's gallery.
			_, version, inGallery := strings.Cut(strings.ToLower(string(m.Image)), "/versions/")
			m.Group, m.OldImage = g, inGallery && agents.NodeImageVersion != "" && !strings.HasSuffix(strings.ToLower(agents.NodeImageVersion), "-"+version)
		}
	}
}

// Close has a pool that is changing, or is expected to, read more often.
func (p *pool) Close(c *policy.Conclusion, hints *inventory.Hints) {
	// The backing sets are AKS's, which knows their names.
	hints.Sets = nil
	if p.mem.unread = c.Counts == nil; p.mem.unread {
		return
	}
	expectsChange := c.Moving || slices.ContainsFunc(c.Waits, func(w policy.Wait) bool { return !w.Overdue })
	if p.mem.changing = expectsChange && !c.Done && !p.Config.Frozen(); p.mem.changing {
		readAt := inventory.Latest(p.first().readAt, p.second().readAt)
		if p.mem.wroteIn == p.Inv.Pass {
			readAt = time.Time{}
		}
		c.DueOrRequeue(readAt.Add(p.interval()))
	}
}
