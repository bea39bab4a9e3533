package machine_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/machine"
)

var everyPart = []string{"web-1", "web-1-nic", "web-1-ip", "web-1-os", "web-1-data-0", "prod_web-as"}

var awkwardSwitches = map[string]fake.Switches{
	"default":             {},
	"late cascade":        {CascadeLags: true, DisksUntagged: true},
	"skipped cascade":     {CascadeSkipped: true},
	"untagged disks left": {CascadeSkipped: true, DisksUntagged: true},
}

func newFullRig(t *testing.T, switches fake.Switches) *rig {
	r := newRig(t, switches)
	r.spec.Zone, r.spec.Template.PublicIP, r.spec.Template.DataDisks = "", true, []cloud.DataDisk{{SizeGB: 8}}
	return r
}

type mishap struct {
	fault func(n int) fake.Fault
	crash bool
}

func reject(n int) fake.Fault {
	return fake.FailRequests(fake.Nth(n), http.StatusInternalServerError, "InternalServerError")
}
func lose(n int) fake.Fault     { return fake.LoseReplies(fake.Nth(n)) }
func throttle(n int) fake.Fault { return fake.ThrottleRequests(fake.Nth(n), time.Minute) }

var mishaps = map[string]mishap{
	"rejection": {reject, false}, "throttle": {throttle, false}, "lost reply": {lose, false},
	"crash before": {reject, true}, "crash after": {lose, true},
}

// strike runs a verb up to the pass with its nth request, and reports whether it
// has that many.
func (r *rig) strike(do verb, m mishap, n int) bool {
	start := r.azure.Counts().Requests
	r.azure.Inject(m.fault(n))
	defer r.azure.ClearFaults()
	for {
		result, err := r.step(do)
		r.that(!machine.IsTerminal(err), "terminal: %v", err)
		if r.azure.Counts().Requests-start >= n {
			if m.crash {
				r.crash()
			}
			return true
		}
		if result.Done {
			return false
		}
		r.azure.Advance(result.RequeueAfter)
	}
}

func atEveryRequest(t *testing.T, scenario func(r *rig, m mishap, n int) (struck bool)) {
	for world, switches := range awkwardSwitches {
		for name, m := range mishaps {
			n := 0
			for struck := true; struck && !t.Failed(); {
				n++
				t.Run(fmt.Sprintf("%s/%s/%d", world, name, n), func(t *testing.T) {
					struck = false
					struck = scenario(newFullRig(t, switches), m, n)
				})
			}
			if n < 6 && !t.Failed() {
				t.Errorf("%s, %s: only %d requests", world, name, n)
			}
		}
	}
}

func TestFaultAtEachRequestOfACreateGivesOneMachine(t *testing.T) {
	atEveryRequest(t, func(r *rig, m mishap, n int) bool {
		struck := r.strike(create, m, n)
		r.finish(create)
		r.holds(everyPart...)
		r.equal("VMs ever made", 1, len(r.azure.AllVMs()))
		return struck
	})
}

func TestFaultAtEachRequestOfAnAbandonedCreateLeavesNothing(t *testing.T) {
	atEveryRequest(t, func(r *rig, m mishap, n int) bool {
		struck := r.strike(create, m, n)
		r.finish(remove)
		r.holds()
		r.azure.Advance(time.Hour)
		r.holds()
		return struck
	})
}

func TestFaultAtEachRequestOfAReplacementGivesOneMachine(t *testing.T) {
	atEveryRequest(t, func(r *rig, m mishap, n int) bool {
		r.azure.Inject(fake.FailCreates(1, "OSProvisioningTimedOut"))
		struck := r.strike(create, m, n)
		r.finish(create)
		r.azure.Advance(time.Hour)
		r.holds(everyPart...)
		r.ok(r.refresh())
		r.equal("state", machine.StateRunning, r.status.State)
		return struck
	})
}

func TestFaultAtEachRequestOfADeleteLeavesNothing(t *testing.T) {
	atEveryRequest(t, func(r *rig, m mishap, n int) bool {
		r.must(create)
		struck := r.strike(remove, m, n)
		r.finish(remove)
		r.holds()
		return struck
	})
}

func TestMachineSurvivesAStormOfFaults(t *testing.T) {
	for seed := range uint64(120) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newFullRig(t, fake.Switches{})
			r.azure = fake.New(&fake.Options{Seed: seed, Switches: fake.RandomSwitches(seed)})
			r.backend = r.azure
			if seed%4 == 1 { // Go through the Azure SDK.
				server := armsim.New(r.azure, nil)
				backend, err := azure.New(subscription, server.Credential(), &azure.Options{Client: server.ClientOptions(), Clock: r.azure.Clock()})
				r.ok(err)
				r.backend = backend
			}
			r.crash()
			r.azure.Inject(fake.Throttle(0.05), fake.ServerError(0.05), fake.LostReply(0.05), fake.StaleList(0.5), fake.UpperCase(), fake.PolicyTags())
			r.finish(create)
			r.holds(everyPart...)
			r.finish(remove)
			r.holds()
		})
	}
}

func TestOneManagerRunsManyMachinesAtOnce(t *testing.T) {
	r := newRig(t, fake.Switches{})
	for do, resources := range []int{60, 0} {
		var group sync.WaitGroup
		for i := range 20 {
			one := r.another(fmt.Sprint("web-", i))
			group.Go(func() {
				for result := (machine.Result{}); !result.Done; r.azure.Advance(result.RequeueAfter) {
					var err error
					if result, err = []verb{create, remove}[do](one.manager, t.Context(), one.spec, result.Status); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
		r.equal("resources", resources, len(r.azure.Resources()))
	}
}
