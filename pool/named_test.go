package pool_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

func TestNameThatIsGivenAgainMeansItsNewMachine(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindUniform, pool.KindAKS}.switched(t, 3, fake.Switches{InstanceIDsReused: true}, func(s scene) {
		s.settle()
		s.removeAndGrowBack(func(vm fake.VM) string { return vm.Name })
		heir := s.VMs()[2]
		s.equal("the new machine's name", heir.Name, s.Spec.Remove[0])
		s.Spec.Remove = nil
		s.For(time.Hour)
		s.Spec.Remove = []string{heir.Name}
		s.For(time.Hour)
		s.gone(heir)
	})
}

func TestNameIsHeededThoughRemoveIsLong(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindUniform, pool.KindAKS}.running(t, 3, func(s scene) {
		for i := range 20 {
			newest := s.VMs()[2]
			s.Spec.Remove = append(s.Spec.Remove, newest.Name)
			s.settle()
			if !s.latest(newest).Gone {
				s.T.Fatalf("name %d is ignored: %s; Degraded is %v", i+1, s.Describe(), s.Status.Condition(pool.Degraded))
			}
		}
	})
}

func TestNamesThatTheFirstReleaseDatedLeaveRoomForANewOne(t *testing.T) {
	t.Parallel()
	sceneKinds{pool.KindUniform, pool.KindAKS}.running(t, 3, func(s scene) {
		var memo map[string]any
		s.ok(json.Unmarshal([]byte(s.Status.Memo), &memo))
		named := map[string]time.Time{}
		for i := range 15 {
			name := fmt.Sprint("long-gone-", i)
			s.Spec.Remove, named[name] = append(s.Spec.Remove, name), s.Sim.Now().AddDate(0, 0, -1-i)
		}
		memo["named"] = named
		text, err := json.Marshal(memo)
		s.ok(err)
		s.Status.Memo = string(text)
		s.Restart()
		s.retag()
		s.settle()

		bad := s.VMs()[0]
		s.Spec.Remove = append(s.Spec.Remove, bad.Name)
		s.For(time.Hour)
		s.gone(bad)
	})
}

func TestRemovingAScalersJoiningMachineIsNoFailure(t *testing.T) {
	t.Parallel()
	onUniform.running(t, 2, func(s scene) {
		s.handToScaler()
		s.Spec.Template.Image = newImage
		s.Until("a new one is listed", func() bool { return len(s.Last.Members) == 3 })
		s.Spec.Remove = []string{s.where(vmIsNew)[0].UID}
		s.Until("done", func() bool {
			s.equal("degraded for failed machines", s.Status.Condition(pool.Degraded).Reason == pool.ReasonMachinesFailed, false)
			return s.Last.Done
		})
	})
}
