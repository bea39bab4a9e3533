package pool_test

import (
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func (s scene) useWindows() {
	t := &s.Spec.Template
	t.OS, t.AdminPassword, t.SSHPublicKeys = cloud.Windows, "Correct-horse-1", nil
}

func TestSingleVMHasTheNameOfItsHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		windows bool
		prefix  string
	}{
		"Windows":                     {true, ""},
		"Windows with a prefix":       {true, "Win"},
		"Windows with a long prefix":  {true, "ninechars"},
		"Linux with a prefix":         {false, "node-"},
		"Linux with the longest kind": {false, strings.Repeat("n", 58)},
	} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.absent(t, 3, func(s scene) {
				if s.Spec.Template.ComputerNamePrefix, s.Spec.Template.PublicIP = c.prefix, true; c.windows {
					s.useWindows()
				}
				s.Converge()
				s.Spec.Template.Image = newImage
				s.Converge()
				for _, vm := range s.Sim.AllVMs() {
					s.equal("the Node's name", vm.NodeName, vm.Name)
					s.equal("the name has the prefix", strings.HasPrefix(vm.Name, strings.ToLower(c.prefix)), true)
				}
				s.Delete()
			})
		})
	}
}

func TestMachinesOfAnEarlierPrefixAreFoundThoughListsLag(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]string{"none": "", "another": "old"} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.switched(t, 4, fake.Switches{DisksUntagged: true, CascadeSkipped: true}, func(s scene) {
				s.Spec.Template.ComputerNamePrefix = before
				s.lagLists(time.Hour)
				s.settle()
				s.Spec.Template.ComputerNamePrefix = "new"
				s.Restart()
				s.Until("half way", func() bool { return s.Made() >= 6 })
				s.Restart()
				s.Converge()
				s.serves(4, 8)
				s.Delete()
			})
		})
	}
}

func TestDiskThatIsOnlyNamedLikeThoseOfAPoolWithoutAHashStays(t *testing.T) {
	t.Parallel()
	onMachines.absent(t, 1, func(s scene) {
		s.useWindows()
		s.Spec.Template.ComputerNamePrefix = "ninechars"
		s.settle()
		disk := s.id(cloud.TypeDisk, "ninechars-7-os")
		s.ok(s.Sim.Outsider().AttachDisk(s.VMs()[0].UID, disk))
		s.Delete()
		s.equal("disks left", s.resources(cloud.TypeDisk), []cloud.ID{disk})
	})
}

func TestAPoolThatLeavesWithoutStatusWaitsForTheMachinesOfAnEarlierPrefix(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(h hosted){"Delete": hosted.deleteAll, "Release": func(h hosted) { h.finish(h.ReleasePass) }} {
		t.Run(name, func(t *testing.T) {
			onSingleVMs.absent(t, 3, func(s scene) {
				s.Spec.Template.ComputerNamePrefix = "first"
				s.Converge()
				s.lagLists(time.Hour)
				s.Spec.Template.ComputerNamePrefix = "second"
				leave(losesStatus.takesOver(s))
				s.equal("resources with the pool's tags", len(s.Sim.Leaks(s.Ref())), 0)
			})
		})
	}
}

func TestMachinesOfAForgottenPrefixAreFoundThoughListsLag(t *testing.T) {
	t.Parallel()
	onSingleVMs.absent(t, 2, func(s scene) {
		s.Spec.Rollout.MaxSurge, s.Spec.Template.ComputerNamePrefix = "1", "first"
		s.Until("made", func() bool { return s.Made() == 2 })
		s.lagLists(20 * time.Minute)
		s.Sim.Advance(time.Second)
		s.Spec.Template.ComputerNamePrefix = "second"
		s.Crash()
		s.Converge()
		s.serves(2, 4)
	})
}

func TestDeleteOfAPoolWithAPrefixEndsWithoutAStallThoughStatusIsNeverStored(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int32{0, 2} {
		onSingleVMs.absent(t, replicas, func(s scene) {
			s.Spec.Template.ComputerNamePrefix = "web"
			s.settle()
			s.Restart()
			s.equal("done", s.isDoneWithin(90*time.Minute, func() pool.Result {
				s.equal("stalled", s.Status.Is(pool.Stalled), false)
				if replicas > 0 {
					s.Status = pool.Status{}
				}
				return s.DeletePass()
			}), true)
		})
	}
}
