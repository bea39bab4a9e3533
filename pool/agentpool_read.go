package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
	"github.com/azpool/azpool/rollout"
)

// agentPool drives an AKS agent pool. Its machines are read from the cluster's node
// resource group, and written to only through AKS.
type agentPool struct{ *pass }

const (
	// tagAgentPool, or else the older tagAgentPoolOld, names the pool of a set or VM.
	tagAgentPool    = "aks-managed-poolName"
	tagAgentPoolOld = "poolName"

	// busyInterval is how often a changing agent pool and its machines are read.
	busyInterval = 20 * time.Second
)

func agentPoolOf(tags cloud.Tags) string {
	return cmp.Or(tags.Get(tagAgentPool), tags.Get(tagAgentPoolOld))
}

func (a agentPool) id() cloud.ID {
	return cloud.NewID(a.backend.Subscription(), a.cfg.ResourceGroup, cloud.TypeAgentPool, a.cfg.AKS.Cluster, a.cfg.Name)
}

// cluster is shared by a cluster's pools. An absent one is the zero Cluster.
func (a agentPool) cluster(ctx context.Context) (cloud.Cluster, error) {
	id := a.id().Parent()
	cluster, _, err := a.clusters.Get(ctx, id.Key(), a.now.Add(-relistInterval), a.now, func() (cloud.Cluster, error) {
		cluster, err := a.agentPools.GetCluster(ctx, id)
		if err == nil && cluster.NodeGroup == "" {
			err = &cloud.Error{Kind: cloud.Conflict, Op: "get", Resource: id, Message: "the cluster has no node resource group yet", RetryAfter: busyInterval}
		}
		return cluster, err
	})
	if errors.Is(err, cloud.NotFound) && a.leaving() {
		return cloud.Cluster{}, nil
	}
	return cluster, err
}

func (a agentPool) read(ctx context.Context) error {
	mem := a.mem
	cluster, err := a.cluster(ctx)
	if err != nil {
		return err
	}
	every := idleInterval
	if mem.agentPoolBusy {
		every = busyInterval
	}
	if mem.setsDue || a.dueAt(mem.agentPoolAt.Add(every)) {
		if err := a.readAgentPool(ctx); err != nil {
			return err
		}
		if mem.agentPoolBusy {
			mem.setsDue, mem.vms.listedIn = mem.setsDue || len(mem.sets) == 0, 0
			for _, set := range mem.sets {
				set.listedIn = 0
			}
		}
	}
	if cluster.NodeGroup == "" {
		mem.setsDue = false
		return nil
	}

	a.group = cluster.NodeGroup
	if a.singleVMs() {
		mem.setsDue = false
		return singles(a).readVMs(ctx)
	}
	if err := a.readSets(ctx, idleInterval); err != nil {
		return err
	}
	return uniform(a).readInstances(ctx)
}

func (a agentPool) readAgentPool(ctx context.Context) error {
	mem := a.mem
	read, err := a.agentPools.GetAgentPool(ctx, a.id())
	switch {
	case errors.Is(err, cloud.NotFound):
		mem.agentPool = nil
	case err != nil:
		return err
	default:
		mem.agentPool, mem.agentPoolVMs = &read, read.SingleVMs
		mem.agentPoolBusy = mem.agentPoolBusy || !read.Provisioning.Settled()
	}
	mem.agentPoolAt, mem.agentPoolIn = a.now, mem.passes
	return nil
}

func (a agentPool) singleVMs() bool { return a.mem.agentPoolVMs }

// machineReader is how the pool's machines are listed.
func (a agentPool) machineReader() reader {
	if a.singleVMs() {
		return singles(a)
	}
	return uniform(a)
}

func (a agentPool) list(ctx context.Context) error { return a.machineReader().list(ctx) }
func (a agentPool) listCost() int                  { return a.machineReader().listCost() }
func (a agentPool) listedAt() time.Time            { return a.machineReader().listedAt() }
func (agentPool) pending() int                     { return 0 }

// evidence is empty: AKS knows which of its nodes are old.
func (agentPool) evidence(*inventory.Machine) rollout.Evidence { return rollout.Evidence{} }

// markUpgrading marks as outdated the nodes that an upgrade under way has not reached.
func (a agentPool) markUpgrading(agents *cloud.AgentPool) {
	if agents.Provisioning == cloud.Succeeded || agents.RunningVersion == "" {
		return
	}
	for _, m := range a.members {
		if m.node != nil && compareVersions(m.node.KubeletVersion, agents.RunningVersion) < 0 {
			m.Outdated = "kubelet is " + m.node.KubeletVersion + ", not " + agents.RunningVersion
		}
	}
}

// compareVersions compares as many leading numbers as both versions have.
func compareVersions(a, b string) int {
	numbers := func(version string) (all []int) {
		version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
		for part := range strings.SplitSeq(version, ".") {
			n, err := strconv.Atoi(part)
			if err != nil {
				break
			}
			all = append(all, n)
		}
		return all
	}
	x, y := numbers(a), numbers(b)
	n := min(len(x), len(y))
	return slices.Compare(x[:n], y[:n])
}

func shapeOfAgentPool(agents cloud.AgentPool) revision.Shape {
	return revision.Shape{Container: revision.AgentPool, Zones: agents.Zones, Template: template.Normalize(agents.Template), Settings: agents.Settings}
}
