package simulation

import (
	"slices"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

const (
	siegeImage  cloud.Image = "Canonical:ubuntu-24_04-lts:server:24.04.202611010"
	customImage cloud.Image = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/images/providers/Microsoft.Compute/images/ours"
	siegeSize               = "Standard_F4s_v2"
	// tokenOverlap is how long a token stays valid once the spec has the next.
	tokenOverlap = 10 * time.Minute
)

// besiege gets one or two things stuck for good in a pool that was at rest, and then has it lose machines and
// grow. The checker holds it to its count throughout.
func (r *run) besiege(s *subject) {
	if s.spec.Kind == pool.KindAKS {
		return
	}
	// It takes a machine to show that the template works.
	if r.converge(); len(r.vms(s)) == 0 && !s.spec.ExternalScaling {
		r.grow(s, 1)
	}
	if r.catchUp(); len(r.vms(s)) == 0 {
		return
	}
	s.spec = *s.spec.DeepCopy()
	s.spec.PreviousTemplate = nil
	began, was := r.sim.Now(), s.spec.Template
	for range 1 + r.random.IntN(2) {
		r.chapter()
		r.obstruct(s)
	}
	for range 1 + r.random.IntN(3) {
		r.chapter()
		r.runFor(pick(r, time.Minute, 10*time.Minute, 30*time.Minute))
		if r.chance(0.5) {
			r.rotateToken(s)
			r.runFor(pick(r, time.Minute, tokenOverlap+time.Minute))
		}
		r.deplete(s)
		r.awaitCount(s)
	}
	if i := slices.IndexFunc(r.sim.AllVMs(), func(vm fake.VM) bool { return vm.TokenExpired && vm.CreatedAt.After(began) }); i >= 0 {
		r.fail(s, "expired token", "%s", r.sim.AllVMs()[i].Name)
	}

	r.chapter()
	if s.spec.Rollout.AllowSuccessor = true; r.chance(0.5) {
		s.spec.Template.Image, s.spec.Template.Size, s.spec.Template.OSDisk = was.Image, was.Size, was.OSDisk
	}
	r.calm()
	r.converge()
	r.checkEndState()
}

func (r *run) obstruct(s *subject) {
	what := r.tell("bad image", "bad image", "missing image", "no successor", "other kind of image", "full size", "hung delete", "hung delete",
		"hung create", "lock", "stuck drain", "reserved quota", "deadline", "models")
	r.say("siege %s/%s: %s", s.spec.Owner, s.spec.Name, what)
	t, vm := &s.spec.Template, r.oneOf(r.vms(s))
	s.due, r.mayHalt = r.sim.Now(), true
	switch what {
	case "bad image":
		r.sim.Inject(fake.BadImage(siegeImage))
		t.Image = siegeImage
	case "missing image":
		r.sim.Inject(fake.MissingImage(siegeImage))
		t.Image = siegeImage
	case "no successor":
		s.spec.Rollout.AllowSuccessor, t.OSDisk.Type = false, "Standard_LRS"
	case "other kind of image":
		s.spec.Rollout.AllowSuccessor, t.Image = r.chance(0.5), customImage
	case "full size":
		r.sim.Inject(fake.SizeFull(siegeSize))
		t.Size = siegeSize
	case "hung delete":
		r.sim.Inject(fake.HangDeletes(1))
		t.Image = pick(r, t.Image, pooltest.ImageA, pooltest.ImageB)
	case "hung create":
		r.sim.Inject(fake.HangCreates(1))
	case "lock":
		r.sim.Inject(fake.Lock(vm.UID))
		t.Image = pick(r, t.Image, pooltest.ImageA, pooltest.ImageB)
	case "stuck drain":
		r.sim.Inject(fake.StuckDrain(1))
		t.Image = pick(r, t.Image, pooltest.ImageA, pooltest.ImageB)
	case "reserved quota":
		r.sim.Inject(fake.ReservedQuota())
	case "deadline":
		// It allows the longest list, with its status, and a few requests more.
		const latency = 2 * time.Second
		r.sim.Inject(fake.SlowRequests(latency))
		r.deadline = latency * time.Duration(6+4*(1+len(r.sim.VMs())/r.pageSize))
	case "models":
		r.useUpModels(s)
	}
}

func (r *run) rotateToken(s *subject) {
	// Where each tag makes a model, the record of each surge does, and no stand-in frees one.
	if !r.switches.TagsFlipLatestModel || !s.spec.ExternalScaling || s.spec.Kind != pool.KindUniform {
		r.sim.ExpireToken(s.spec.Template.CustomData, tokenOverlap)
	}
	r.editHarmlessly(s)
	r.say("edit %s/%s: token", s.spec.Owner, s.spec.Name)
}

// useUpModels gives a small Uniform set a token and a machine, again and again.
func (r *run) useUpModels(s *subject) {
	for i := 0; i < 11 && s.spec.Kind == pool.KindUniform && len(r.vms(s)) < 20 && !r.overWire; i++ {
		r.rotateToken(s)
		r.runFor(time.Minute)
		r.grow(s, 1)
		r.runFor(tokenOverlap)
	}
}

func (r *run) grow(s *subject, by int32) {
	if !s.spec.ExternalScaling {
		s.spec.Replicas, s.due = new(*s.spec.Replicas+by), r.sim.Now()
	} else if s.spec.Kind == pool.KindUniform && len(r.vms(s)) > 0 {
		r.scaleFromOutside(s, s.status.Resource)
	}
}

// deplete leaves the pool short.
func (r *run) deplete(s *subject) {
	what := r.tell("grow", "grow", "lose", "lose", "lose many", "unready")
	serving := slices.DeleteFunc(r.vms(s), func(vm fake.VM) bool { return !r.serves(vm) })
	vm := r.oneOf(serving)
	if r.chance(0.3) {
		r.restart()
		r.say("restart")
	}
	r.say("strike %s/%s: %s %s", s.spec.Owner, s.spec.Name, what, vm.Name)
	switch {
	case what == "unready" && len(serving) > 2:
		r.sim.Inject(fake.Unready(vm.UID, 0))
		r.noteUnseen(s)
	case what == "grow" || what == "unready" || vm.UID == "" || s.spec.ExternalScaling:
		r.grow(s, 1+r.random.Int32N(4))
	case what == "lose many" && vm.Spot:
		for _, evicted := range serving[r.random.IntN(len(serving)):] {
			r.sim.Inject(fake.EvictVM(evicted.UID))
		}
		s.lastLoss = r.sim.Now()
	default:
		_ = r.sim.Outsider().DeleteVM(vm.UID)
		s.lastLoss, s.deleted = r.sim.Now().Add(vm.DeleteTime), vm.UID
	}
}

func (r *run) serves(vm fake.VM) bool {
	return vm.Ready && !vm.Draining && !vm.Deleting || r.noDrain && vm.Running && !vm.Deleting && vm.Image == siegeImage
}

// awaitCount runs until the pool has it, or for long enough that the checker has had its say.
func (r *run) awaitCount(s *subject) {
	for end := r.sim.Now().Add(2 * recoverWithin); r.sim.Now().Before(end); {
		r.runFor(3 * time.Minute)
		if c := s.status.Counts; c.Ready >= c.Desired {
			return
		}
	}
}
