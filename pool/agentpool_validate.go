package pool

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/revision"
	"github.com/azpool/azpool/internal/template"
	"github.com/azpool/azpool/rollout"
)

var (
	clusterName   = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?$`)
	agentPoolName = regexp.MustCompile(`^[a-z][a-z0-9]{0,11}$`)
	kubeVersion   = regexp.MustCompile(`^\d{1,3}\.\d{1,3}(\.\d{1,3})?$`)
	labelKey      = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)
	labelValue    = regexp.MustCompile(`^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$`)
	taint         = regexp.MustCompile(`^([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)$`)
)

const maxLabels = 200

func (s Spec) checkAgentPool(f *faults) {
	windows := s.Template.OS == cloud.Windows
	if !agentPoolName.MatchString(s.Name) || windows && len(s.Name) > 6 {
		f.add("name", "an agent pool's name is up to 12 lower-case letters and digits (6 for Windows), a letter first")
	}

	// Our timeouts apply to named removals and to Delete. AKS does the rest.
	r := s.Rollout
	for field, set := range map[string]bool{
		"rollout.maxSurge": r.MaxSurge != "", "rollout.maxUnavailable": r.MaxUnavailable != "",
		"rollout.step": r.Step != 0, "rollout.order": r.Order != rollout.Oldest, "rollout.canary": r.Canary != 0, "rollout.soak": r.Soak != "",
		"rollout.retry": r.Retry != "", "rollout.windows": len(r.Windows) > 0, "rollout.allowSuccessor": r.AllowSuccessor,
		"rollout.acknowledgedPrincipal": r.AcknowledgedPrincipal != "", "repair": !reflect.ValueOf(s.Repair).IsZero(), "protect": len(s.Protect) > 0,
	} {
		if set {
			f.add(field, "does not apply to an agent pool, whose nodes AKS replaces and repairs; see aks.upgrade")
		}
	}
	f.duration("rollout.readyTimeout", r.ReadyTimeout, 0)
	if s.AKS != nil {
		s.checkAgentPoolSettings(f, windows)
		s.checkUpgradeSettings(f)
		s.checkLabelsAndTaints(f)
	}
	// The map above has no order.
	slices.SortStableFunc(*f, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
}

func (s Spec) checkAgentPoolSettings(f *faults, windows bool) {
	a, spot := s.AKS, s.Template.Spot != nil
	if a.KubernetesVersion != "" && !kubeVersion.MatchString(a.KubernetesVersion) {
		f.add("aks.kubernetesVersion", "%.40q is not major.minor or major.minor.patch", a.KubernetesVersion)
	}
	switch a.Mode {
	case cloud.ModeUser:
	case cloud.ModeSystem:
		if windows || spot {
			f.add("aks.mode", "a System pool is Linux and not spot")
		}
		if s.Replicas != nil && *s.Replicas == 0 {
			f.add("replicas", "a System pool has at least 1")
		}
		if a.Autoscaling != nil && a.Autoscaling.Min == 0 {
			f.add("aks.autoscaling.min", "a System pool has at least 1")
		}
	default:
		f.add("aks.mode", "%.40q is not User or System", a.Mode)
	}
	if a.MaxPods != 0 && (a.MaxPods < 10 || a.MaxPods > 250) {
		f.add("aks.maxPods", "%d is not from 10 to 250", a.MaxPods)
	}
	var ids template.Faults
	ids.ID("aks.podSubnetID", a.PodSubnetID, "Microsoft.Network/virtualNetworks/subnets")
	*f = append(*f, ids.Errors...)

	if auto := a.Autoscaling; auto != nil {
		f.count("aks.autoscaling.max", auto.Max, maxReplicas)
		f.count("aks.autoscaling.min", auto.Min, max(0, int(auto.Max)))
		if s.ExternalScaling {
			f.add("externalScaling", "cannot be set with aks.autoscaling, which owns the count")
		}
	}
}

func (s Spec) checkUpgradeSettings(f *faults) {
	a, u := s.AKS, s.AKS.Upgrade
	f.amount("aks.upgrade.maxSurge", rollout.Amount(u.MaxSurge))
	if unavailable, _ := f.amount("aks.upgrade.maxUnavailable", rollout.Amount(u.MaxUnavailable)); unavailable && a.Mode == cloud.ModeSystem {
		f.add("aks.upgrade.maxUnavailable", "must be 0 for a System pool")
	}
	if s.Template.Spot != nil && u.MaxSurge != "" {
		f.add("aks.upgrade.maxSurge", "AKS refuses it for a spot pool")
	}
	f.count("aks.upgrade.drainTimeoutMinutes", u.DrainTimeoutMinutes, 24*60)
	f.count("aks.upgrade.soakMinutes", u.SoakMinutes, 30)
}

func (s Spec) checkLabelsAndTaints(f *faults) {
	a := s.AKS
	switch {
	case len(a.Labels) > maxLabels:
		f.add("aks.labels", "has more than %d entries", maxLabels)
		return
	case len(a.Taints) > maxLabels:
		f.add("aks.taints", "has more than %d entries", maxLabels)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(a.Labels)) {
		if !labelKey.MatchString(key) || !labelValue.MatchString(a.Labels[key]) || revision.Reserved(key) {
			f.add(fmt.Sprintf("aks.labels[%.80s]", key), "is not a Kubernetes label outside %s", revision.ReservedByAKS)
		}
	}
	for i, text := range a.Taints {
		if parts := taint.FindStringSubmatch(text); parts == nil || !labelKey.MatchString(parts[1]) || !labelValue.MatchString(parts[2]) {
			f.add(fmt.Sprintf("aks.taints[%d]", i), "%.80q is not key=value:NoSchedule, PreferNoSchedule or NoExecute", text)
		}
	}
}
