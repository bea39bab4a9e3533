//go:build controlplane

package kube_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/azpool/azpool/cloud"
)

func TestADrainDoesNotWaitOnAMachineThatIsOff(t *testing.T) {
	s := newSite(t, atOnce)
	s.join("a")
	s.deploy("slow", 1, func(p *corev1.PodTemplateSpec) { p.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	s.deploy("db", 1)
	s.protect("db", 1)
	s.drainsTo("is terminating")
	powered := func(power cloud.PowerState) string {
		vm := s.vm("a")
		vm.Power = power
		return s.step(vm)
	}
	equal(t, "a Ready Node outranks the power state", true, strings.Contains(powered(cloud.PowerDeallocated), "is terminating"))

	s.edit(unreachable)
	s.observed("a")
	for _, power := range []cloud.PowerState{"", cloud.PowerRunning, cloud.PowerStopping} {
		equal(t, "waits while the power state is "+string(power), true, strings.Contains(powered(power), "is terminating"))
	}
	for _, power := range []cloud.PowerState{cloud.PowerDeallocated, cloud.PowerStopped} {
		equal(t, "the drain of a VM that is "+string(power), "done", powered(power))
	}
}
