package pool_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/pool"
)

func securityGroup(r *pooltest.Rig, name string) cloud.ID {
	return cloud.NewID(r.Sim.Subscription(), "prod", "Microsoft.Network/applicationSecurityGroups", name)
}

// sharedItems lists what both the spec and others can give an agent pool.
func sharedItems(r *pooltest.Rig) []string {
	agents := aksPool(r)
	items := append(slices.Clone(agents.Settings.Taints), fmt.Sprint("secureBoot ", agents.Template.Security.SecureBoot), fmt.Sprint("vTPM ", agents.Template.Security.VTPM))
	for key, value := range agents.Settings.Labels {
		items = append(items, key+"="+value)
	}
	for _, id := range agents.Template.ApplicationSecurityGroupIDs {
		items = append(items, id.Name())
	}
	return slices.Sorted(slices.Values(items))
}

func othersAddItems(r *pooltest.Rig) {
	aksOutsiderEdits(r, func(agents *cloud.AgentPool) {
		agents.Template.Security.SecureBoot = true
		agents.Template.ApplicationSecurityGroupIDs = append(agents.Template.ApplicationSecurityGroupIDs, securityGroup(r, "their-group"))
		agents.Settings.Labels = maps.Clone(agents.Settings.Labels)
		agents.Settings.Labels["theirs"] = "1"
		agents.Settings.Taints = append(agents.Settings.Taints, "theirs:NoSchedule")
	})
	r.Sim.Advance(time.Hour)
	r.Crash()
}

func TestAgentPoolKeepsWhatOthersTurnedOnOrAdded(t *testing.T) {
	aksOnBothBackends(t, 2, func(t *testing.T, r *pooltest.Rig) {
		r.Spec.AKS.Labels = map[string]string{"ours": "1"}
		r.Converge()
		othersAddItems(r)
		vms := uidsOf(r)

		r.Spec.AKS.Labels["ours"] = "2"
		alike(r, "the plan", []pool.Change{{Field: "aks.labels", Effect: pool.InPlace, From: "ours=1,theirs=1", To: "ours=2,theirs=1"}}, r.Plan().Changes)
		r.Converge()
		want := []string{"ours=2", "secureBoot true", "their-group", "theirs:NoSchedule", "theirs=1", "vTPM false"}
		alike(r, "after a new label", want, sharedItems(r))
		alike(r, "the VMs", vms, uidsOf(r))
		r.StaysQuiet(time.Hour)

		r.Spec.Replicas, r.Spec.AKS.KubernetesVersion, r.Spec.Template.Tags = new(int32(3)), "1.33", cloud.Tags{"team": "a"}
		r.Converge()
		alike(r, "after growth, an upgrade and a new tag", want, sharedItems(r))
	})
}

func TestAgentPoolLosesWhatTheSpecNoLongerSets(t *testing.T) {
	for _, name := range []string{"recorded", "written before there was a record", "too many to record"} {
		t.Run(name, func(t *testing.T) {
			aksOnBothBackends(t, 2, func(t *testing.T, r *pooltest.Rig) {
				r.Spec.AKS.Labels, r.Spec.AKS.Taints = map[string]string{"stays": "1", "goes": "1"}, []string{"stays=1:NoSchedule", "goes:NoSchedule"}
				r.Spec.Template.Security.VTPM, r.Spec.Template.ApplicationSecurityGroupIDs = true, []cloud.ID{securityGroup(r, "our-group")}
				if name == "too many to record" {
					for i := range 60 {
						r.Spec.AKS.Labels[fmt.Sprint("goes", i)] = "1"
					}
				}
				r.Converge()
				if name == "written before there was a record" {
					aksOutsiderEdits(r, func(agents *cloud.AgentPool) {
						agents.Template.Tags = agents.Template.Tags.Without(func(key string) bool { return key == revision.TagLinks })
					})
				}
				othersAddItems(r)
				r.Converge()
				r.StaysQuiet(time.Hour)

				r.Spec.AKS.Labels, r.Spec.AKS.Taints = map[string]string{"stays": "1"}, []string{"stays=2:NoSchedule"}
				r.Spec.Template.Security.VTPM, r.Spec.Template.ApplicationSecurityGroupIDs = false, nil
				r.Converge()
				alike(r, "items", []string{"secureBoot true", "stays=1", "stays=2:NoSchedule", "their-group", "theirs:NoSchedule", "theirs=1", "vTPM false"}, sharedItems(r))
			})
		})
	}
}

func TestAgentPoolPlanShowsWhatAWritePutsBack(t *testing.T) {
	aksOnBothBackends(t, 2, func(t *testing.T, r *pooltest.Rig) {
		r.Spec.Template.Security.SecureBoot, r.Spec.Template.ApplicationSecurityGroupIDs = true, []cloud.ID{securityGroup(r, "ours")}
		r.Spec.AKS.OSSKU, r.Spec.AKS.Upgrade.MaxSurge = "Ubuntu", "1"
		r.Converge()
		aksOutsiderEdits(r, func(agents *cloud.AgentPool) {
			agents.Template.Security.SecureBoot, agents.Template.ApplicationSecurityGroupIDs = false, nil
			agents.Settings.OSSKU, agents.Settings.Upgrade.MaxSurge = "AzureLinux", "2"
		})
		r.Sim.Advance(time.Hour)
		r.Crash()
		alike(r, "changes while nothing is to be written", nil, r.Plan().Changes)

		r.Spec.AKS.Labels = map[string]string{"a": "1"}
		plan, effects := r.Plan(), map[string]pool.Effect{}
		for _, change := range plan.Changes {
			effects[change.Field] = change.Effect
		}
		alike(r, "effects", map[string]pool.Effect{
			"aks.labels": pool.InPlace, "aks.upgrade": pool.InPlace, "template.applicationSecurityGroupIDs": pool.InPlace,
			"aks.osSKU": pool.ReplacesNodes, "template.security": pool.ReplacesNodes,
		}, effects)
		alike(r, "nodes to replace", 2, plan.Forecast.Replace)
	})
}
