package pool_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

const (
	oldImage   = pooltest.ImageA
	newImage   = pooltest.ImageB
	thirdImage = pooltest.ImageC
)

type perImage = map[cloud.Image]int

// scene is a rig with the steps and checks that scenarios are written in.
type scene struct{ *pooltest.Rig }

// sceneKinds runs a scenario on a pool of each kind.
type sceneKinds []pool.Kind

var (
	onEveryKind = sceneKinds(pooltest.RolledKinds)
	onSingleVMs = sceneKinds{pool.KindFlexible, pool.KindMachines}
	onUniform   = sceneKinds{pool.KindUniform}
	onFlexible  = sceneKinds{pool.KindFlexible}
)

// absent starts from a pool that does not exist yet.
func (kinds sceneKinds) absent(t *testing.T, replicas int32, play func(s scene)) {
	t.Helper()
	kinds.switched(t, replicas, fake.Switches{}, play)
}

// switched is absent, in a world that takes the other reading of some facts about Azure.
func (kinds sceneKinds) switched(t *testing.T, replicas int32, switches fake.Switches, play func(s scene)) {
	t.Helper()
	// The scenes expect of every kind that a rollout brings new machines, which lists can miss.
	switches.UpgradesReplaceNodes = true
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			play(scene{pooltest.New(t, pooltest.Spec(kind, replicas), &fake.Options{Switches: switches})})
		})
	}
}

// running starts from a pool that is at rest on the old image.
func (kinds sceneKinds) running(t *testing.T, replicas int32, play func(s scene)) {
	t.Helper()
	kinds.absent(t, replicas, func(s scene) {
		s.settle()
		play(s)
	})
}

// settle converges, and lets the lists catch up.
func (s scene) settle() {
	s.T.Helper()
	s.Converge()
	s.For(time.Minute)
}

// overARM puts the Azure backend and the ARM simulator between the pool and the world.
func (s scene) overARM() {
	s.T.Helper()
	overARM(s.Rig)
}

// editedVMs is a backend that edits each VM that it reads.
type editedVMs struct {
	*fake.Cloud
	edit func(*cloud.VM)
}

func (s scene) editVMs(edit func(*cloud.VM)) {
	s.Backend = editedVMs{s.Sim, edit}
	s.Restart()
}

func (e editedVMs) one(vm cloud.VM, err error) (cloud.VM, error) {
	e.edit(&vm)
	return vm, err
}

func (e editedVMs) all(vms []cloud.VM, err error) ([]cloud.VM, error) {
	for i := range vms {
		e.edit(&vms[i])
	}
	return vms, err
}

func (e editedVMs) GetVM(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	return e.one(e.Cloud.GetVM(ctx, id))
}

func (e editedVMs) GetInstance(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	return e.one(e.Cloud.GetInstance(ctx, id))
}

func (e editedVMs) ListVMs(ctx context.Context, query cloud.VMQuery) ([]cloud.VM, error) {
	return e.all(e.Cloud.ListVMs(ctx, query))
}

func (e editedVMs) ListInstances(ctx context.Context, set cloud.ID) ([]cloud.VM, error) {
	return e.all(e.Cloud.ListInstances(ctx, set))
}

// neighbour returns another pool of the same Manager, which does not exist yet.
func (s scene) neighbour(name string) scene {
	other := *s.Rig
	other.Spec, other.Status = *s.Spec.DeepCopy(), pool.Status{}
	other.Spec.Name = name
	return scene{&other}
}

func (s scene) scale(replicas int32) { s.Spec.Replicas = &replicas }

// keepPrevious passes the present template as the previous one.
func (s scene) keepPrevious() { s.Spec.PreviousTemplate = s.Spec.Template.DeepCopy() }

// rollUntil changes the image, and reconciles until n VMs pass the test.
func (s scene) rollUntil(n int, test func(fake.VM) bool) {
	s.T.Helper()
	s.Spec.Template.Image = newImage
	s.Until("that far into the rollout", func() bool { return s.count(test) >= n })
}

func vmIsDraining(vm fake.VM) bool    { return vm.Draining && !vm.Deleting }
func vmIsReady(vm fake.VM) bool       { return vm.Ready }
func vmIsNew(vm fake.VM) bool         { return vm.Image == newImage }
func vmIsNewAndReady(vm fake.VM) bool { return vmIsNew(vm) && vm.Ready }

func (s scene) where(test func(fake.VM) bool) []fake.VM {
	return slices.DeleteFunc(s.VMs(), func(vm fake.VM) bool { return !test(vm) })
}

func (s scene) count(test func(fake.VM) bool) int { return len(s.where(test)) }

// latest returns what has become of a VM.
func (s scene) latest(vm fake.VM) fake.VM {
	all := s.Sim.AllVMs()
	return all[slices.IndexFunc(all, func(other fake.VM) bool { return other.UID == vm.UID })]
}

// set reads the pool's scale set.
func (s scene) set() cloud.ScaleSet {
	s.T.Helper()
	set, err := s.Sim.GetScaleSet(s.T.Context(), s.Status.Resource)
	s.ok(err)
	return set
}

func (s scene) resources(kind cloud.ResourceType) []cloud.ID {
	return slices.DeleteFunc(s.Sim.Resources(), func(id cloud.ID) bool { return !id.Is(kind) })
}

func (s scene) id(kind cloud.ResourceType, names ...string) cloud.ID {
	return cloud.NewID(s.Sim.Subscription(), s.Spec.ResourceGroup, kind, names...)
}

// extent is the extremes that a pool reached.
type extent struct{ peak, fewestServing int }

// measure converges, and returns the extremes seen after each pass.
func (s scene) measure() extent {
	s.T.Helper()
	e := extent{fewestServing: len(s.VMs())}
	s.Until("done", func() bool {
		e.peak = max(e.peak, len(s.VMs()))
		e.fewestServing = min(e.fewestServing, s.count(func(vm fake.VM) bool { return vm.Ready && !vm.Draining && !vm.Deleting }))
		return s.Last.Done
	})
	return e
}

// requestsIn returns the requests that were made while do ran.
func (s scene) requestsIn(do func()) []fake.Event {
	from := len(s.Sim.Events())
	do()
	return slices.DeleteFunc(s.Sim.EventsFrom(from), func(e fake.Event) bool { return e.Kind != fake.EventRequest })
}

func (s scene) ok(err error) {
	s.T.Helper()
	succeeds(s.Rig, err)
}

func (s scene) equal(what string, got, want any) {
	s.T.Helper()
	alike(s.Rig, what, want, got)
}

func (s scene) within(what string, got, least, most int) {
	s.T.Helper()
	if got < least || got > most {
		s.T.Errorf("%s: %d, want %d to %d", what, got, least, most)
	}
}

func (s scene) says(text string, parts ...string) {
	s.T.Helper()
	mentions(s.Rig, text, parts...)
}

// reports checks a condition, and that its message holds each part.
func (s scene) reports(kind pool.ConditionType, status pool.ConditionStatus, reason pool.Reason, parts ...string) {
	s.T.Helper()
	c := s.Status.Condition(kind)
	if c.Status != status || c.Reason != reason {
		s.T.Errorf("%s is %s for %s (%s), want %s for %s", kind, c.Status, c.Reason, c.Message, status, reason)
		return
	}
	s.says(c.Message, parts...)
}

// untouched fails the test if any of the VMs was ever drained, restarted or deleted.
func (s scene) untouched(vms ...fake.VM) {
	s.T.Helper()
	events := s.Sim.Events()
	for _, vm := range vms {
		drained := slices.ContainsFunc(events, func(e fake.Event) bool { return e.Kind == fake.EventDraining && e.VM == vm.UID })
		if now := s.latest(vm); drained || now.Deleting || now.Gone || now.Restarts > 0 {
			s.T.Errorf("%s: drained=%t deleted=%t restarts=%d", vm.Name, drained, now.Deleting || now.Gone, now.Restarts)
		}
	}
}

func (s scene) gone(vms ...fake.VM) {
	s.T.Helper()
	for _, vm := range vms {
		if !s.latest(vm).Gone {
			s.T.Errorf("%s still exists", vm.Name)
		}
	}
}

// nodesAreClean fails the test unless there is one Node for each VM, with no mark on it.
func (s scene) nodesAreClean() {
	s.T.Helper()
	nodes := s.Sim.Nodes().All()
	s.equal("Nodes", len(nodes), len(s.Sim.VMs()))
	for _, node := range nodes {
		if !node.DrainStarted.IsZero() || node.Marks != (cloud.Marks{}) {
			s.T.Errorf("the Node %s is left with marks %+v and the drain time %v", node.Name, node.Marks, node.DrainStarted)
		}
	}
}

func (s scene) perZone() []int {
	return slices.Sorted(maps.Values(pooltest.CountBy(s.VMs(), func(vm fake.VM) string { return vm.Zone })))
}

// Limits on the requests of a pool that cannot move, in an hour. One at rest takes about 35.
const (
	idleRequests     = 120
	retryingRequests = 360
)

// staysStalled reconciles for two hours, in which Stalled must hold without a break.
func (s scene) staysStalled(reason pool.Reason, requestsAnHour int) {
	s.T.Helper()
	end := s.Sim.Now().Add(2 * time.Hour)
	requests := s.requestsIn(func() {
		s.Until("out of time", func() bool {
			if c := s.Status.Condition(pool.Stalled); c.Status != pool.True || c.Reason != reason {
				s.T.Fatalf("the stall for %s broke off with %v to go: %s", reason, end.Sub(s.Sim.Now()), s.Describe())
			}
			return !s.Sim.Now().Before(end)
		})
	})
	s.within("requests an hour while stalled", len(requests)/2, 0, requestsAnHour)
}

// eachSeed runs a scenario in that many worlds, which differ in their timing.
func eachSeed(t *testing.T, n uint64, spec pool.Spec, switches fake.Switches, play func(s scene, seed uint64)) {
	t.Helper()
	for seed := range n {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			play(scene{pooltest.New(t, *spec.DeepCopy(), &fake.Options{Seed: seed, Switches: switches})}, seed)
		})
	}
}
