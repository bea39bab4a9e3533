package pool

import (
	"context"

	"github.com/azpool/azpool/cloud"
)

// NoDrain returns the Nodes of a fleet with nothing to drain. Machines are deleted with
// whatever runs on them, but a rollout still waits until their replacements are healthy.
//
// healthy is asked about each running VM on every pass, so it should be quick. If it is
// nil, a running VM is healthy once its guest agent is ready.
func NoDrain(healthy func(ctx context.Context, vm cloud.VM) bool) Nodes {
	if healthy == nil {
		healthy = func(_ context.Context, vm cloud.VM) bool { return vm.AgentReady }
	}
	return noDrain{healthy}
}

type noDrain struct {
	healthy func(ctx context.Context, vm cloud.VM) bool
}

func (n noDrain) Observe(ctx context.Context, _ cloud.PoolRef, vms []cloud.VM) ([]cloud.Node, error) {
	nodes := make([]cloud.Node, 0, len(vms))
	for _, vm := range vms {
		running := vm.Provisioning != cloud.Creating && vm.Power == cloud.PowerRunning
		nodes = append(nodes, cloud.Node{VM: vm.ID, Ready: running && n.healthy(ctx, vm), FromVM: true})
	}
	return nodes, nil
}

func (noDrain) Drain(context.Context, cloud.PoolRef, cloud.VM) (cloud.DrainProgress, error) {
	return cloud.DrainProgress{Done: true}, nil
}

func (noDrain) Release(context.Context, cloud.PoolRef, cloud.Node) error { return nil }

func (noDrain) Forget(context.Context, cloud.PoolRef, cloud.Node) error { return nil }
