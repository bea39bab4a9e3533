package simulation

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

// subject is one pool of a run.
type subject struct {
	spec pool.Spec
	// left says that the Delete or Release is done.
	deleting, releasing, left bool
	status                    pool.Status
	// history holds earlier statuses to rewind to.
	history []pool.Status
	last    pool.Result
	due     time.Time

	// handedOver are the leftovers that Release took the tags off.
	handedOver []cloud.ID
	// misleadAt is when direct reads are to go wrong while the pool leaves.
	misleadAt time.Time

	// reimaged says that the pool has had the strategy Reimage, and parks that it has had standbys.
	reimaged, parks bool
	// ranOutOfModels says that a set of the pool has been seen with ten.
	ranOutOfModels bool
	// scaled says that the pool is for an outside scaler.
	scaled bool
	// count is what the outside scaler wants, if there is one.
	count int
	// lastLoss is when something outside last took a machine out of service.
	lastLoss time.Time
	// deleted is the UID of the last one that someone else deleted.
	deleted string
	// removed are the UIDs of the machines that the spec named, and labelled of those that fail its Node test.
	removed, labelled []string
	// named are the VM names that Remove has held.
	named map[string]bool
	edits int
	// cached says that the scaler is cluster-autoscaler, with its caches.
	cached bool
}

func (s *subject) ref() cloud.PoolRef { return cloud.PoolRef{Owner: s.spec.Owner, Pool: s.spec.Name} }

// given is the spec as the pool gets it. Single VMs under a scaler take no count.
func (s *subject) given() pool.Spec {
	spec := s.spec
	if spec.ExternalScaling && spec.Kind != pool.KindUniform {
		spec.Replicas = nil
	}
	return spec
}

func (r *run) newSubject(owner, name string) *subject {
	kind := pick(r, pool.KindUniform, pool.KindUniform, pool.KindUniform, pool.KindFlexible, pool.KindFlexible, pool.KindMachines, pool.KindMachines, pool.KindAKS)
	spec := pooltest.Spec(kind, r.size())
	spec.Owner, spec.Name, spec.ResourceGroup = owner, name, "Prod"
	if r.chance(0.3) {
		spec.Zones = nil
	}
	if r.chance(0.2) {
		spec.Template.Spot = &cloud.Spot{EvictionPolicy: pick(r, cloud.EvictDelete, cloud.EvictDeallocate), MaxPrice: pick(r, "", "0.1")}
	}
	spec.Rollout.DrainTimeout = pool.Duration(drainTimeout.String())
	s := &subject{spec: spec, due: r.sim.Now(), named: map[string]bool{}}
	if kind == pool.KindAKS {
		s.spec.AKS.Cluster = fmt.Sprint("aks", len(r.subjects))
		r.sim.AddCluster(spec.ResourceGroup, s.spec.AKS.Cluster, spec.Location, "1.33.5")
		r.castAgentPool(s)
		return s
	}

	t, roll := &s.spec.Template, &s.spec.Rollout
	t.CustomData, t.BootstrapRevision, t.PublicIP = cloud.Secret(secret+"-0-"+owner+name), "1", r.chance(0.15)
	if r.chance(0.2) {
		t.DataDisks = []cloud.DataDisk{{LUN: 0, SizeGB: 64, Type: "Premium_LRS", Caching: cloud.CachingNone}}
	}
	if kind != pool.KindUniform && r.seed%13 == 0 {
		t.ComputerNamePrefix = "node1"
	}
	if kind != pool.KindUniform && r.chance(0.2) {
		t.FallbackSizes = []string{"Standard_E4s_v5"}
	}
	roll.MaxSurge = pick[rollout.Amount](r, "", "", "1", "2", "50%", "100%", "0")
	roll.MaxUnavailable = pick[rollout.Amount](r, "", "", "", "1", "30%")
	if roll.MaxSurge == "0" {
		roll.MaxUnavailable = pick[rollout.Amount](r, "1", "2", "40%")
	}
	roll.Step, roll.Canary, roll.Order = pick[int32](r, 0, 0, 0, 2), pick[int32](r, 0, 0, 0, 1, 2), pick(r, rollout.Oldest, rollout.Newest)
	roll.Soak, roll.ReadyTimeout, s.spec.Repair.After, roll.AllowSuccessor = "1m", pool.Duration(readyTimeout.String()), pool.Duration(repairAfter.String()), true
	if roll.ForceAfterDrainTimeout = r.chance(0.15); r.chance(0.1) {
		roll.Windows = []pool.Window{{Start: "*/20 * * * *", Duration: "10m"}}
	}
	if s.scaled = r.chance(0.25) && t.Spot == nil && (roll.MaxUnavailable == "" || kind == pool.KindUniform || *spec.Replicas > 4 && r.chance(0.5)); s.scaled && kind == pool.KindUniform {
		s.spec.ExternalScaling, s.count, s.cached = true, int(*spec.Replicas), r.chance(0.5)
		t.Tags = cloud.Tags{"cluster-autoscaler-enabled": "true"}
	}
	r.addFeatures(s)
	return s
}

// addFeatures gives some pools standbys, and has some reimaged. It draws from a stream of its own.
func (r *run) addFeatures(s *subject) {
	story := r.random
	defer func() { r.random = story }()
	r.random = rand.New(rand.NewPCG(r.seed, uint64(len(r.subjects))+1))
	switch spec := &s.spec; {
	case !r.chance(*features):
	case spec.Kind == pool.KindUniform && !r.noDrain:
		spec.Rollout.Strategy, s.reimaged = pool.Reimage, true
	case spec.Kind != pool.KindUniform && !s.scaled && spec.Template.Spot == nil:
		spec.Standby, spec.StandbyMaxAge = pick[int32](r, 1, 1, 2, 3, 5), pick[pool.Duration](r, "", "", "", "20h")
		s.parks = true
	}
}

func (s *subject) reimages() bool { return s.spec.Rollout.Strategy == pool.Reimage }

// size stays within eight pages. Small pages stand for large pools, whose lists must fit in Azure's buckets.
// Over HTTP, where a seed costs ten times as much, it stays within a dozen.
func (r *run) size() int32 {
	if r.overWire {
		return min(r.anySize(), 12)
	}
	return min(r.anySize(), int32(8*r.pageSize))
}

func (r *run) anySize() int32 {
	switch at := r.random.Float64(); {
	case at < 0.005:
		return 101 + r.random.Int32N(30)
	case at < 0.05:
		return 21 + r.random.Int32N(30)
	case at < 0.3:
		return 7 + r.random.Int32N(14)
	}
	return 1 + r.random.Int32N(6)
}

func (r *run) vms(s *subject) []fake.VM {
	return slices.DeleteFunc(r.sim.VMs(), func(vm fake.VM) bool { return vm.Pool != s.ref() })
}

// expect tells the checker a pool's budget.
func (r *run) expect(s *subject) {
	replicas, lost := int(*s.spec.Replicas), 0
	if s.spec.ExternalScaling {
		replicas, lost = s.count, r.scalersLosses(s)
	}
	budget := budgetOf(s.spec.Rollout, replicas)
	if s.deleting {
		budget.Replicas = 0
	}
	if s.spec.Rollout.ForceAfterDrainTimeout {
		budget.ForceAfter = drainTimeout
	}
	budget.Pool, budget.NoDrain, budget.Adopt = s.ref(), r.noDrain, s.spec.Existing != nil
	budget.MaxUnavailable, budget.Standby = budget.MaxUnavailable+lost, int(s.spec.Standby)
	// False readings and a controller that keeps dying may cost any time. AKS repairs its own nodes.
	if !r.faultsRequests && r.sim.Now().After(r.listsLagUntil) && !s.spec.Paused && !s.releasing && s.spec.Kind != pool.KindAKS {
		budget.RecoverWithin = recoverWithin
	}
	r.sim.Expect(budget)
}

const (
	drainTimeout, readyTimeout, repairAfter = 6 * time.Minute, 6 * time.Minute, 3 * time.Minute
	// recoverWithin is the time that the manual states.
	recoverWithin = 2*readyTimeout + repairAfter + drainTimeout + 25*time.Minute
)

// budgetOf follows the manual, and shares no code with the library.
func budgetOf(roll pool.Rollout, replicas int) fake.Budget {
	resolve := func(amount rollout.Amount, round func(float64) float64) int {
		digits, percent := strings.CutSuffix(string(amount), "%")
		n, _ := strconv.Atoi(digits)
		if percent {
			return int(round(float64(n*replicas) / 100))
		}
		return n
	}
	b := fake.Budget{Replicas: replicas, MaxSurge: resolve(cmp.Or(roll.MaxSurge, "25%"), math.Ceil), MaxUnavailable: resolve(roll.MaxUnavailable, math.Floor)}
	if b.MaxSurge+b.MaxUnavailable == 0 {
		b.MaxUnavailable = min(1, replicas)
	}
	return b
}

// scalersLosses counts the machines that failed to start. Replacing those is an outside
// scaler's job, and the simulated one does not.
func (r *run) scalersLosses(s *subject) (n int) {
	for _, vm := range r.sim.AllVMs() {
		if vm.Pool == s.ref() && vm.ReadyAt.IsZero() && (vm.Failed || vm.Deleting || vm.Gone) {
			n++
		}
	}
	return n
}

// edit makes one change to a spec, as its owner might at any moment.
func (r *run) edit(s *subject) {
	s.spec, s.due = *s.spec.DeepCopy(), r.sim.Now()
	s.edits++
	spec, t := &s.spec, &s.spec.Template
	what := r.tell("image", "image", "image", "image", "scale", "scale", "hidden", "identity", "successor", "harmless", "pause", "remove", "protect")
	if spec.Kind != pool.KindAKS && r.chance(0.4) && (what == "image" || what == "hidden") {
		spec.PreviousTemplate = t.DeepCopy()
	}

	switch vm := r.oneOf(r.vms(s)); {
	case what == "harmless":
		r.editHarmlessly(s)
	case what == "pause":
		spec.Paused = !spec.Paused
	case what == "remove" && vm.UID != "":
		// Only a UID is sure to mean a machine that the pool has yet to see.
		name := vm.UID
		if r.chance(0.5) && s.last.Done && vm.Ready && !vm.Deleting && s.lastLoss.IsZero() && !s.named[vm.Name] {
			name, s.named[vm.Name] = vm.Name, true
		}
		spec.Remove, s.removed = append(spec.Remove, name), append(s.removed, vm.UID)
	case what == "protect" && vm.UID != "" && spec.Kind != pool.KindAKS:
		spec.Protect = append(spec.Protect, vm.UID)
	case what == "scale" && !spec.ExternalScaling:
		if spec.Replicas = new(r.size() - pick[int32](r, 0, 0, 1)); spec.Standby > 0 && s.edits%3 == 0 {
			spec.Standby = *spec.Replicas % 4
		}
		if spec.AKS != nil && spec.AKS.Mode == cloud.ModeSystem {
			*spec.Replicas = max(1, *spec.Replicas)
		}
	case spec.Kind == pool.KindAKS:
		r.editAgentPool(s, what)
	case what == "hidden":
		if t.BootstrapRevision = pick(r, "1", "2", "3"); t.ComputerNamePrefix != "" {
			t.ComputerNamePrefix = "node" + t.BootstrapRevision
		}
	case what == "identity":
		t.Identity.UserAssignedIDs = []cloud.ID{cloud.NewID(r.sim.Subscription(), "ids", "Microsoft.ManagedIdentity/userAssignedIdentities", pick(r, "a", "b"))}
	case what == "successor" && spec.Kind == pool.KindFlexible && spec.Zones == nil:
		spec.FaultDomains = pick[int32](r, 1, 2, 3)
	case what == "successor" && s.reimages():
		// A reimage cannot carry this, so it takes the other strategy, whatever is under way.
		spec.Rollout.Strategy, t.OSDisk.Type = pool.Replace, pick(r, "", "Premium_LRS", "StandardSSD_LRS")
	case what == "successor":
		t.OSDisk.Type = pick(r, "", "Premium_LRS", "StandardSSD_LRS")
	default:
		t.Image = pick(r, pooltest.ImageA, pooltest.ImageB, pooltest.ImageC)
	}
	r.say("edit %s/%s: %s; replicas %d, image %s, paused %t", spec.Owner, spec.Name, what, *spec.Replicas, t.Image, spec.Paused)
}

// editHarmlessly makes changes that must replace no node.
func (r *run) editHarmlessly(s *subject) {
	s.spec, s.due = *s.spec.DeepCopy(), r.sim.Now()
	s.edits++
	t := &s.spec.Template
	t.Tags = t.Tags.With(cloud.Tags{"edit": fmt.Sprint(s.edits)})
	if s.spec.Kind != pool.KindAKS {
		t.CustomData = cloud.Secret(fmt.Sprint(secret, "-", s.edits, "-", s.spec.Owner, s.spec.Name))
	}
}
