package revision

import (
	"fmt"
	"slices"
	"strings"
)

// The agent pool fields that take more than a PUT to change.
const (
	PathVersion   = "aks.kubernetesVersion"
	PathNodeImage = "aks.nodeImageUpgrade"
)

// ReservedByAKS starts the labels and taints that AKS adds itself.
const ReservedByAKS = "kubernetes.azure.com/"

var agentPoolFields = []field{
	borrow("zones", Successor),
	borrow("template.size", Successor),
	borrow("template.os", Successor),
	borrow("template.osDisk.sizeGB", Successor),
	{path: "template.osDisk.ephemeral", uniform: Successor, value: func(s Shape) string { return flag(s.Template.OSDisk.Ephemeral != "", "true") }},
	borrow("template.subnetID", Successor),
	borrow("template.applicationSecurityGroupIDs", InPlace),
	borrow("template.publicIP", Successor),
	borrow("template.ultraSSD", Successor),
	borrow("template.spot", Successor),
	borrow("template.security", Replaces),
	{path: "template.security.encryptionAtHost", uniform: Successor, value: func(s Shape) string { return flag(s.Template.Security.EncryptionAtHost, "true") }},
	borrow("template.overrides (replacing)", Replaces),
	borrow("template.overrides", InPlace),
	{path: PathVersion, uniform: Replaces, value: func(s Shape) string { return s.Settings.KubernetesVersion }},
	{path: PathNodeImage, uniform: Replaces, value: func(s Shape) string { return s.NodeImageUpgrade }},
	{path: "aks.mode", uniform: InPlace, value: func(s Shape) string { return string(s.Settings.Mode) }},
	{path: "aks.labels", uniform: InPlace, value: labels},
	{path: "aks.taints", uniform: InPlace, value: func(s Shape) string { return notReserved(slices.Clone(s.Settings.Taints)) }},
	{path: "aks.maxPods", uniform: Successor, value: func(s Shape) string { return number(int(s.Settings.MaxPods)) }},
	{path: "aks.osSKU", uniform: Replaces, value: func(s Shape) string { return fold(s.Settings.OSSKU) }},
	{path: "aks.podSubnetID", uniform: Successor, value: func(s Shape) string { return s.Settings.PodSubnetID.Key() }},
	{path: "aks.autoscaling", uniform: InPlace, value: autoscaling},
	{path: "aks.upgrade", uniform: InPlace, value: upgrade},
}

// borrow returns a machine field with the effect that it has on an agent pool.
func borrow(path string, effect Effect) field {
	f := machineFields[slices.IndexFunc(machineFields, func(f field) bool { return f.path == path })]
	f.uniform = effect
	return f
}

func labels(s Shape) string {
	var pairs []string
	for key, value := range s.Settings.Labels {
		pairs = append(pairs, key+"="+value)
	}
	return notReserved(pairs)
}

func notReserved(items []string) string {
	items = slices.DeleteFunc(items, func(item string) bool { return strings.HasPrefix(item, ReservedByAKS) })
	slices.Sort(items)
	return strings.Join(items, ",")
}

func autoscaling(s Shape) string {
	if a := s.Settings.Autoscaling; a != nil {
		return fmt.Sprintf("%d to %d", a.Min, a.Max)
	}
	return ""
}

func upgrade(s Shape) string {
	u := s.Settings.Upgrade
	named := func(name, value string) string { return flag(value != "", name+"="+value) }
	return words(named("maxSurge", u.MaxSurge), named("maxUnavailable", u.MaxUnavailable),
		named("drainTimeoutMinutes", number(int(u.DrainTimeoutMinutes))), named("soakMinutes", number(int(u.SoakMinutes))))
}
