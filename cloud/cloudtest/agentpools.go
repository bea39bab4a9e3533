package cloudtest

import (
	"context"
	"strings"

	"github.com/azpool/azpool/cloud"
)

func agentPool(s *suite) {
	backend := s.Backend.(cloud.AgentPools)
	cluster := get(s, backend.GetCluster, s.ClusterID)
	s.equal("cluster", s.ClusterID, cluster.ID)
	s.that(cluster.NodeGroup != "" && cluster.Version != "", "the cluster has the node group %q and the version %q", cluster.NodeGroup, cluster.Version)

	id := s.ClusterID + "/agentPools/" + cloud.ID(s.prefix)
	remove := func(ctx context.Context, id cloud.ID) (cloud.Operation, error) {
		return backend.ActOnAgentPool(ctx, id, cloud.AgentPoolAction{Verb: cloud.DeleteAgentPool})
	}
	put := func(current *cloud.AgentPool, want cloud.AgentPool) func() (cloud.Operation, error) {
		return func() (cloud.Operation, error) { return backend.PutAgentPool(s.ctx, current, want) }
	}
	refused(s, "get an absent pool", cloud.NotFound, bind(s, backend.GetAgentPool, id))
	s.write("delete an absent pool", bind(s, remove, id))

	want := cloud.AgentPool{
		ID: id, Count: new(1),
		Template: cloud.Template{Size: s.Size, Tags: s.tags()},
		Settings: cloud.AgentPoolSettings{Mode: cloud.ModeUser, Labels: map[string]string{"stage": "first"}},
	}
	cleanUp(s, backend.GetAgentPool, remove, id)
	s.write("create the pool", put(nil, want))
	first := get(s, backend.GetAgentPool, id)
	s.equal("count", new(1), first.Count)
	s.equal("provisioning", cloud.Succeeded, first.Provisioning)
	s.equal("label", "first", first.Settings.Labels["stage"])
	s.that(first.RunningVersion != "", "the pool has no running version")
	s.tagged("pool", s.tags(), first.Template.Tags)
	s.collides("create again", put(nil, want))

	want.Count, want.Template.Size, want.Settings.Labels = new(2), "", map[string]string{"other": "second"}
	s.write("update the pool", put(&first, want))
	second := get(s, backend.GetAgentPool, id)
	s.equal("count", new(2), second.Count)
	s.equal("labels", want.Settings.Labels, second.Settings.Labels)
	s.that(strings.EqualFold(second.Template.Size, s.Size), "a size left unset became %q", second.Template.Size)
	s.collides("update from a stale read", put(&first, want))

	s.write("delete the pool", bind(s, remove, id))
	s.that(absent(s, backend.GetAgentPool, id), "the pool outlived its delete")
}
