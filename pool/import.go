package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/revision"
)

// Imported is an existing scale set or agent pool as a spec.
type Imported struct {
	// Spec points at the resource without adopting it.
	Spec Spec
	// Notes list what the spec cannot express, and what would stop an adoption.
	Notes []string
}

// Import reads a scale set or an agent pool back into a spec. It writes nothing, and
// refuses nothing that Azure returns. A resource that is absent is [cloud.NotFound].
func (m *Manager) Import(ctx context.Context, id cloud.ID) (imported Imported, err error) {
	if _, err := cloud.ParseID(string(id)); err != nil {
		return Imported{}, &cloud.FieldError{Field: "id", Cause: err.Error()}
	}
	err = guard(func() (err error) {
		switch {
		case id.Is(cloud.TypeScaleSet):
			imported, err = m.importSet(ctx, id)
		case !id.Is(cloud.TypeAgentPool):
			err = &cloud.FieldError{Field: "id", Cause: fmt.Sprintf("is a %s, not a scale set or an agent pool", id.Type())}
		default:
			if err = m.supports(KindAKS); err == nil {
				imported, err = m.importAgentPool(ctx, id)
			}
		}
		return err
	})
	if err != nil {
		return Imported{}, err
	}

	spec := &imported.Spec
	spec.ResourceGroup, spec.Existing = id.Group(), &Existing{IDs: []cloud.ID{id}}
	*spec = spec.normalized()
	spec.Rollout = Rollout{}
	if faults, ok := errors.AsType[*multierror.Error](spec.Validate()); ok {
		for _, fault := range faults.Errors {
			imported.Notes = append(imported.Notes, "the spec needs an edit before use: "+fault.Error())
		}
	}
	return imported, nil
}

func (m *Manager) importSet(ctx context.Context, id cloud.ID) (Imported, error) {
	set, err := m.backend.GetScaleSet(ctx, id)
	if err != nil {
		return Imported{}, err
	}
	spec := Spec{Location: set.Location, Kind: Kind(set.Orchestration), Zones: set.Zones, FaultDomains: int32(set.FaultDomains)}
	spec.Owner, spec.Name = identify(id, set.Tags)
	if set.Template != nil {
		spec.Template = *set.Template
	}
	spec.Template.Tags = withoutOurs(set.Tags)
	if set.Capacity != nil {
		spec.Replicas = new(int32(*set.Capacity))
	}

	notes := unmodeled(set.Unmodeled)
	if set.Orchestration == cloud.Flexible {
		if err := m.importMembers(ctx, set, &spec); err != nil {
			return Imported{}, err
		}
		notes = append(notes, "new machines are made from the spec alone, so add what the old ones have and it lacks, such as bootstrap data")
	} else {
		notes = append(notes, "Azure does not show bootstrap data or passwords; the set keeps its own until the spec has others")
		budget, _ := spec.Budget(max(0, capacityOf(set)))
		notes = append(notes, prefixed("cannot be adopted as it is: ", setObjections(set, budget.Peak()))...)
	}
	if set.Overprovision {
		notes = append(notes, "overprovisioning is on; once adopted, the first write that scales or updates the set turns it off")
	}
	if spec.Template.Tags.Get(tagAutoscaler) == "true" && set.Orchestration == cloud.Uniform {
		spec.ExternalScaling = true
		notes = append(notes, "the set is tagged for cluster-autoscaler, so externalScaling is set")
	}
	return Imported{spec, append(notes, ownerNotes(id, set.Tags)...)}, nil
}

// importMembers takes from a Flexible set's VMs what a set without a profile cannot tell.
func (m *Manager) importMembers(ctx context.Context, set cloud.ScaleSet, spec *Spec) error {
	if m.machines == nil || set.Template != nil && set.Capacity != nil {
		return nil
	}
	vms, err := m.machines.ListVMs(ctx, cloud.VMQuery{Group: set.ID.Group(), ScaleSetID: set.ID})
	if err != nil {
		return err
	}
	if spec.Replicas = new(int32(len(vms))); len(vms) == 0 || set.Template != nil {
		return nil
	}
	newest := slices.MaxFunc(vms, func(a, b cloud.VM) int { return a.Created.Compare(b.Created) })
	spec.Template.Size, spec.Template.Image = newest.Size, newest.Image
	if newest.Spot {
		spec.Template.Spot = &cloud.Spot{}
	}
	if m.parts == nil || len(newest.NICs) == 0 {
		return nil
	}
	nic, err := m.parts.GetPart(ctx, newest.NICs[0])
	spec.Template.SubnetID, spec.Template.BackendPoolIDs, spec.Template.PublicIP = nic.SubnetID, nic.BackendPoolIDs, len(nic.PublicIPs) > 0
	return err
}

func (m *Manager) importAgentPool(ctx context.Context, id cloud.ID) (Imported, error) {
	agents, err := m.agentPools.GetAgentPool(ctx, id)
	if err != nil {
		return Imported{}, err
	}
	notes := append(unmodeled(agents.Unmodeled), ownerNotes(id, agents.Template.Tags)...)
	cluster, err := m.agentPools.GetCluster(ctx, id.Parent())
	if err != nil {
		notes = append(notes, "the cluster, which tells the location, could not be read: "+err.Error())
	}

	settings := *agents.Settings.DeepCopy()
	reserved := func(text string) bool { return strings.HasPrefix(text, revision.ReservedByAKS) }
	maps.DeleteFunc(settings.Labels, func(key, _ string) bool { return reserved(key) })
	settings.Taints = slices.DeleteFunc(settings.Taints, reserved)
	if agents.Template.Spot != nil {
		settings.Upgrade.MaxSurge = ""
	}
	spec := Spec{
		Name: strings.ToLower(id.Name()), Owner: cmp.Or(agents.Template.Tags.Get(cloud.TagOwner), id.Parent().Name()), Location: cluster.Location,
		Kind: KindAKS, Zones: agents.Zones, Template: agents.Template, AKS: &AKS{Cluster: id.Parent().Name(), AgentPoolSettings: settings},
	}
	spec.Template.Tags = withoutOurs(agents.Template.Tags)
	if agents.Count != nil {
		spec.Replicas = new(int32(*agents.Count))
	}
	return Imported{spec, notes}, nil
}

// identify names the owner and the pool after the tags of the system that made the set.
func identify(id cloud.ID, tags cloud.Tags) (owner, pool string) {
	owner = cmp.Or(tags.Get(cloud.TagOwner), tags.Get("KubernetesCluster"), tags.Get("cluster-autoscaler-name"))
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		for _, prefix := range []string{"sigs.k8s.io_cluster-api-provider-azure_cluster_", "kubernetes.io_cluster_", "kubernetes.io_cluster.", "kubernetes.io-cluster-"} {
			if cluster, found := strings.CutPrefix(key, prefix); found {
				owner = cmp.Or(owner, cluster)
			}
		}
	}
	pool = cmp.Or(tags.Get(cloud.TagPool), tags.Get("kops.k8s.io_instancegroup"), tags.Get("machineset.azure.extensions.gardener.cloud.worker-name"), id.Name())
	if !poolName.MatchString(pool) {
		pool = names.Fit(pool, "._", 64)
	}
	return cmp.Or(owner, id.Group()), pool
}

func ownerNotes(id cloud.ID, tags cloud.Tags) []string {
	if owner := tags.Get(cloud.TagOwner); owner != "" {
		return []string{fmt.Sprintf("it already belongs to the azpool pool %s/%s, whose own spec may hold more than this one", owner, tags.Get(cloud.TagPool))}
	}
	return prefixed("cannot be adopted as it is: ", tagObjections(id, tags, nil))
}

func unmodeled(paths []string) []string {
	return prefixed("the spec cannot express, and updates keep: ", paths)
}

func prefixed(prefix string, texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, prefix+text)
	}
	return all
}
