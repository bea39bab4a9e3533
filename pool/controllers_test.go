package pool_test

import (
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

var (
	onAKS         = sceneKinds{pool.KindAKS}
	onMachines    = sceneKinds{pool.KindMachines}
	onEveryAndAKS = slices.Concat(onEveryKind, onAKS)
)

// controller is what the process that runs a pool remembers once a scenario's trouble begins.
type controller string

const (
	runsOn       controller = "running on"
	restarts     controller = "restarted"
	losesStatus  controller = "Status lost"
	keepsNothing controller = "a Manager for each pass"
)

func eachController(t *testing.T, test func(t *testing.T, c controller)) {
	t.Helper()
	for _, c := range []controller{runsOn, restarts, losesStatus, keepsNothing} {
		t.Run(string(c), func(t *testing.T) { test(t, c) })
	}
}

// hosted is a scene whose passes a controller runs. It fails on a pass that waits in silence.
type hosted struct {
	scene
	controller controller
}

func (c controller) takesOver(s scene) hosted {
	switch c {
	case restarts:
		s.Restart()
	case losesStatus:
		s.Crash()
	}
	return hosted{s, c}
}

func (h hosted) repeat(pass func() pool.Result, what string, stop func() bool) {
	h.T.Helper()
	deadline := h.Sim.Now().Add(150 * time.Minute)
	h.Repeat(func() pool.Result {
		if h.controller == keepsNothing {
			h.Restart()
		}
		if result := pass(); !result.Done && h.Err == nil && len(result.Actions)+len(result.Waits) == 0 {
			h.T.Fatalf("not done, with no action and no wait: %s", h.Describe())
		}
		// Such a process reads everything each time, so it is run as a periodic job is.
		if h.controller == keepsNothing && h.Last.RequeueAfter > 0 {
			h.Last.RequeueAfter = max(h.Last.RequeueAfter, 20*time.Second)
		}
		if h.Sim.Now().After(deadline) {
			h.T.Fatalf("never %s: %s", what, h.Describe())
		}
		return h.Last
	}, what, stop)
}

func (h hosted) finish(pass func() pool.Result) {
	h.T.Helper()
	h.repeat(pass, "done", func() bool { return h.Last.Done })
}

// reconcileFor is [pooltest.Rig.For], and then goes on until the pool is done.
func (h hosted) reconcileFor(d time.Duration) {
	h.T.Helper()
	end := h.Sim.Now().Add(d)
	h.repeat(h.Pass, "done", func() bool { return h.Last.Done && !h.Sim.Now().Before(end) })
}

// deleteAll fails the test if anything of the pool is left once Delete is done.
func (h hosted) deleteAll() {
	h.T.Helper()
	h.finish(h.DeletePass)
	if leaks := h.Sim.Leaks(h.Ref()); len(leaks) > 0 {
		h.T.Errorf("done, but %d resources are left, such as %s", len(leaks), leaks[0].Name())
	}
	if !h.NoDrain {
		h.everyNodeHasAVM()
	}
}

func (s scene) everyNodeHasAVM() {
	s.T.Helper()
	if nodes, vms := len(s.Sim.Nodes().All()), len(s.Sim.VMs()); nodes > vms {
		s.T.Errorf("%d Nodes are left for %d VMs", nodes, vms)
	}
}

// serves fails the test unless the pool is n Ready VMs, each with its Node, out of all that it made.
func (s scene) serves(n, made int) {
	s.T.Helper()
	joined := func(vm fake.VM) bool {
		if s.NoDrain {
			return vm.Running
		}
		return vm.Ready && !vm.Draining && slices.ContainsFunc(s.Sim.Nodes().All(), func(node cloud.Node) bool { return node.VM.Equal(vm.ID) })
	}
	if vms, serving := len(s.VMs()), s.count(joined); vms != n || serving != n || s.Made() != made {
		s.T.Errorf("%d VMs, of which %d serve, and %d were made; want %d, and %d made", vms, serving, s.Made(), n, made)
	}
}

// upgrade makes a change that replaces every node, on any kind of pool.
func (s scene) upgrade() {
	if s.Spec.AKS != nil {
		s.Spec.AKS.KubernetesVersion = "1.33"
		return
	}
	s.Spec.Template.Image = newImage
}

func (s scene) retag() { s.Spec.Template.Tags = cloud.Tags{"team": "web"} }

func (s scene) lagLists(age time.Duration) { s.Sim.Inject(fake.StaleLists(fake.Reads(), age)) }

// readsOf selects the direct reads of some types of resource.
func readsOf(types ...cloud.ResourceType) fake.Requests {
	return fake.Requests{Match: func(r fake.Request) bool {
		return !r.IsWrite() && r.Page == 0 && slices.ContainsFunc(types, cloud.ID(r.Path).Is)
	}}
}

func (s scene) deleteFor(d time.Duration) {
	s.T.Helper()
	end := s.Sim.Now().Add(d)
	s.Repeat(s.DeletePass, "out of time", func() bool { return s.Last.Done || s.Sim.Now().After(end) })
}

func (s scene) isNotDoneOverLeftovers() {
	s.T.Helper()
	if leaks := s.Sim.Leaks(s.Ref()); s.Last.Done && len(leaks) > 0 {
		s.T.Errorf("done, but %d resources are left, such as %s; waits: %v", len(leaks), leaks[0].Name(), s.Last.Waits)
	}
}
