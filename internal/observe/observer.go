// Package observe reads Azure and the Nodes into a pool's inventory, and makes snapshots of that. It has
// the ways of reading that the kinds share, and decides only what is worth reading.
package observe

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/backend"
	"github.com/azpool/azpool/internal/cached"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/request"
)

const (
	// BusyInterval is how often something is read that is changing by itself.
	BusyInterval = 20 * time.Second
	// RelistInterval is how long what seldom changes goes unread.
	RelistInterval = time.Hour
	// sharedFor is how long another pool's list serves as a fresh one.
	sharedFor = 20 * time.Second
	// freshFor is the same for a list that is to show the machines as they are now.
	freshFor = 5 * time.Second
	// clockStep is how far our clock may gain on Azure's before it is taken to have been set forward.
	clockStep = 30 * time.Second
	// pageSize is the items in one page of a list.
	pageSize = 100
)

// Shared are the lists that the pools of a Manager share. The zero value is ready, and safe for concurrent use.
type Shared struct {
	sets     cached.Reads[string, []cloud.ScaleSet]
	vms      cached.Reads[cloud.VMQuery, VMList]
	parts    cached.Reads[partQuery, PartList]
	Clusters cached.Reads[string, cloud.Cluster]
}

// Memory is what a Manager keeps of one pool's reads between passes.
type Memory struct {
	Inv      inventory.Inventory
	Backoffs request.Backoffs
	// Stale asks the next pass to read everything again. Rereading says that this is being done, which
	// failed reads may spread over several passes.
	Stale, Rereading bool
	// SetsAt is the time of the last list of sets, and SetsDue says that another must be read.
	SetsAt  time.Time
	SetsDue bool
	VMs     VMMemory
	// NodesEcho says that the Nodes cannot lead to a machine, since they claim a Node for every VM.
	NodesEcho bool

	lastPass time.Time
	deadline deadline
	// lead is how far our clock was last ahead of Azure's.
	lead *time.Duration
	// setsTried are the sets that have been looked for by name since SetsDue was set.
	setsTried []cloud.ID
	// nodesSearched says that the Nodes have shown no machine that the lists lacked.
	nodesSearched bool
	// searched are the names that the search by direct reads under way has been through.
	searched map[cloud.ID]bool
	// departed are the machines that have gone and that no decision has seen go.
	departed []*inventory.Machine
	// scratch is the argument of Nodes.Observe, kept for its memory.
	scratch []cloud.VM
}

// NewMemory returns that of a pool which has not been read.
func NewMemory(now time.Time) *Memory {
	return &Memory{Inv: inventory.New(now), Backoffs: request.Backoffs{Items: policy.Holds{}}, lastPass: now}
}

// Nodes is the part of a pool's Nodes that reading needs.
type Nodes interface {
	Observe(ctx context.Context, pool cloud.PoolRef, vms []cloud.VM) ([]cloud.Node, error)
}

// HostDrainer is Nodes whose drains are the host's own, and cannot be undone.
type HostDrainer interface {
	Draining(ctx context.Context, pool cloud.PoolRef) ([]string, error)
}

// Source is how a kind of pool is found.
type Source interface {
	// Read brings the pool's groups and machines up to date, as far as they are due.
	Read(ctx context.Context) error
	// Lister lists the pool's machines.
	Lister() Lister
	// Covers reports whether the pool deals with a resource that has these tags.
	Covers(tags cloud.Tags, id cloud.ID) bool
	// Numberings are those by which machines can be looked for that a list lacks.
	Numberings() []inventory.Numbering
	// Joined is told what each join with the Nodes has found.
	Joined(inventory.Joined)
}

// Lister is one way to list machines.
type Lister interface {
	// List reads every machine with its status, and Cost is the requests that takes.
	List(ctx context.Context) error
	Cost() int
	// At is the time of the oldest list that is in use.
	At() time.Time
}

// Observer reads for one pass.
type Observer struct {
	*request.Sender
	*Memory
	Azure  *backend.Backend
	Shared *Shared
	Nodes  Nodes
	Source Source

	Config *policy.Config
	// Target is what machines are judged against, and Blueprint what new ones are made from.
	Target, Blueprint *policy.Blueprint
	// State is the policy's, and Hints and Prior are from the last Status. Reading changes none of them.
	State policy.State
	Hints inventory.Hints
	Prior policy.Prior
	// Group is the resource group of the pool's machines.
	Group string
	// Rehearsal says that the pass is a plan, which reads afresh.
	Rehearsal bool
	// MayLackMachines has the Nodes searched again. NodesMayBeGone has their failure taken for there being none.
	MayLackMachines, NodesMayBeGone bool
	// CoversOthers says that the pool's machines do not have its tags.
	CoversOthers bool

	// searchedNodes says that this pass has asked the Nodes about machines that the lists may lack, and found none.
	searchedNodes bool
	// reads counts the replies about sets, and machineReads those about machines.
	reads, machineReads int
	// probes counts the direct reads of machines that got through.
	probes int
}

// Observe reads Azure and the Nodes, and reports whether that gave a picture of the pool.
func (o *Observer) Observe(ctx context.Context) bool {
	o.Inv.Pass++
	if o.lastPass = o.Now; o.Inv.Pass == 1 {
		o.Inv.Absences, o.Inv.Uncounted = maps.Clone(o.Hints.Absent), maps.Clone(o.Hints.Uncounted)
		o.Inv.FoundAtRest = o.Prior.Read && o.State.Progress.At.IsZero()
	}
	if o.Inv.Absences.Prune(o.Now); o.WaitsFor(request.Reads) {
		return false
	}
	if !o.Succeeded(ctx, o.Source.Read(ctx)) || !o.JoinNodes(ctx) {
		return false
	}

	if suspects, doubts := o.suspects(), o.doubts(); len(suspects)+len(doubts) > 0 {
		err := o.examine(ctx, suspects)
		if err == nil {
			err = o.settleDoubts(ctx)
		}
		// Without a VM's status there is no telling whether it serves.
		if !o.Inv.NoNodes || !slices.ContainsFunc(suspects, neverExamined) {
			err = o.Optional(ctx, err)
		}
		if !o.Succeeded(ctx, err) || !o.JoinNodes(ctx) {
			return false
		}
		if len(o.doubts()) > 0 {
			o.RequeueWithin(policy.NodeInterval)
		}
	}
	return o.TrustsClock()
}

// ExpireIfStale has everything read again if that was asked for. A Source calls it before it reads sets or machines.
func (o *Observer) ExpireIfStale() {
	if !o.Stale {
		return
	}
	o.Stale, o.Rereading, o.SetsDue, o.setsTried, o.VMs.ListedIn = false, true, true, nil, 0
	for _, set := range o.Inv.Sets {
		set.ReadIn, set.ListedIn = 0, 0
	}
}

// Close ends a pass that began with readsBefore as its hold on reads, and returns what Status is to keep.
func (o *Observer) Close(observed, done bool, readsBefore request.Hold) inventory.Hints {
	hints := o.Hints
	// A first pass that failed half way may already have dated machines.
	if observed || o.lead == nil {
		o.lead = new(o.Now.Sub(o.Clocks().Azure))
	}
	if observed {
		// Reads come late in a pass too, so only a whole pass without a failed one ends their back-off.
		if h := &o.Holds[request.Reads]; h.Failures == readsBefore.Failures && !o.Now.Before(h.Until) && o.deadline.unfinishedSince.IsZero() {
			*h, o.Rereading = request.Hold{}, false
		}
		if len(o.Inv.Uncounted) > 0 && !o.Inv.Any(func(m *inventory.Machine) bool { return m.Provisioning == cloud.Failed }) {
			o.Inv.Uncounted = nil
		}
		hints.Sets = o.Inv.SetNames()
	}
	if done && !o.Inv.Any(func(m *inventory.Machine) bool { return m.Unreadable != "" }) {
		o.Inv.Absences = nil
	}
	hints.Absent, hints.Uncounted = o.Inv.Absences.Longest(maxStoredAbsences), o.Inv.Uncounted
	return hints
}

// maxStoredAbsences keeps Status small while a whole pool is missing.
const maxStoredAbsences = 16

// Clocks returns the time of the pass.
func (o *Observer) Clocks() inventory.Clocks { return clocks(o.Azure, o.Now) }

func clocks(azure *backend.Backend, now time.Time) inventory.Clocks {
	c := inventory.Clocks{Ours: now, Azure: now, AzureKnown: azure.ServerClock != nil}
	if c.AzureKnown {
		if server := azure.ServerClock.ServerTime(); !server.IsZero() {
			c.Azure = server.Add(now.Sub(azure.Clock.Now()))
		}
	}
	return c
}

// ClockWasSet reports whether our clock has been set since the memory began, which makes its times useless.
func (m *Memory) ClockWasSet(azure *backend.Backend, now time.Time) bool {
	return now.Before(m.lastPass) || m.lead != nil && now.Sub(clocks(azure, now).Azure)-*m.lead > clockStep
}

// TrustsClock says so if it does not. A clock that was set forward may show only once Azure has replied.
func (o *Observer) TrustsClock() bool {
	set := o.ClockWasSet(o.Azure, o.Now)
	if set {
		o.Wait(policy.ReasonInconsistentReads, "the controller's clock has been set; reading everything again")
		o.RequeueWithin(policy.AtOnce)
	}
	return !set
}

// SharedSince is the oldest list of another pool's that serves as a fresh one, given the pool's own last.
func (o *Observer) SharedSince(last time.Time) time.Time {
	oldest := o.Now.Add(-sharedFor)
	if o.Rehearsal {
		oldest = o.Now.Add(time.Microsecond)
	} else if o.Config.Leaving() {
		oldest = o.Now
	}
	if since := o.deadline.unfinishedSince; !since.IsZero() && since.Before(oldest) && o.Now.Sub(since) < inventory.Patience {
		oldest = since
	}
	return inventory.Latest(oldest, last.Add(time.Nanosecond))
}

// OwnedOrPointedAt is what a pool covers as a rule: its own resources, and those that the spec points at.
// Nothing that is not yet its own is ever written to, except to adopt it.
func (o *Observer) OwnedOrPointedAt(tags cloud.Tags, id cloud.ID) bool {
	return o.Config.Ref.Owns(tags) || !o.Config.Leaving() && o.Config.Points(id) && (!o.Config.MayBeAbsent || o.Config.IsAdoptable(tags) && !o.ownsASetBesides(id))
}

func (o *Observer) ownsASetBesides(id cloud.ID) bool {
	other := func(set cloud.ScaleSet) bool { return o.Config.Ref.Owns(set.Tags) && !set.ID.Equal(id) }
	return slices.ContainsFunc(o.Inv.ListedSets, other) || slices.ContainsFunc(o.Inv.Sets, func(set *inventory.Set) bool { return other(set.ScaleSet) })
}

// NoteCandidate takes in a direct read of a group that the spec may point at.
func (o *Observer) NoteCandidate(id cloud.ID, tags cloud.Tags) {
	if o.Config.Points(id) {
		o.Inv.Adoptable = o.Config.IsAdoptable(tags)
	}
}

// ID returns that of a resource in the group of the pool's machines.
func (o *Observer) ID(kind cloud.ResourceType, name string) cloud.ID {
	return cloud.NewID(o.Azure.Subscription(), o.Group, kind, name)
}

// Pages is the requests that a list of n items takes.
func Pages(n int) int { return max(1, (n+pageSize-1)/pageSize) }
