package cloudtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/azpool/azpool/cloud"
)

func (s *suite) newSet(orchestration cloud.Orchestration, capacity int) cloud.ScaleSet {
	set := cloud.ScaleSet{ID: s.id(cloud.TypeScaleSet, "set"), Location: s.Location, Orchestration: orchestration, Tags: s.tags()}
	if orchestration == cloud.Uniform {
		set.Capacity, set.Template = &capacity, new(s.template())
		set.Template.ComputerNamePrefix = s.prefix
	} else {
		set.FaultDomains = 1
	}
	cleanUp(s, s.Backend.GetScaleSet, s.Backend.DeleteScaleSet, set.ID)
	return set
}

func (s *suite) createSet(set cloud.ScaleSet) cloud.ScaleSet {
	s.Helper()
	s.write("create the set", bind(s, s.Backend.CreateScaleSet, set))
	return get(s, s.Backend.GetScaleSet, set.ID)
}

func (s *suite) update(current cloud.ScaleSet, change cloud.ScaleSetChange) func() (cloud.Operation, error) {
	return func() (cloud.Operation, error) { return s.Backend.UpdateScaleSet(s.ctx, current, change) }
}

func (s *suite) setListed(id cloud.ID) bool {
	_, ok := find(get(s, s.Backend.ListScaleSets, s.Group), id, func(set cloud.ScaleSet) cloud.ID { return set.ID })
	return ok
}

func absentScaleSet(s *suite) {
	id := s.id(cloud.TypeScaleSet, "absent")
	refused(s, "get", cloud.NotFound, bind(s, s.Backend.GetScaleSet, id))
	s.equal("the operation that deletes it", cloud.Operation(""), get(s, s.Backend.DeleteScaleSet, id))
	s.that(!s.setListed(id), "the list has a set that was never made")
	s.equal("the empty operation", cloud.Progress{Done: true}, get(s, s.Backend.Poll, ""))
}

func absentGroup(s *suite) {
	id := func(kind cloud.ResourceType) cloud.ID {
		return cloud.NewID(s.Backend.Subscription(), s.AbsentGroup, kind, s.prefix)
	}
	noGroup(s, "get a set", bind(s, s.Backend.GetScaleSet, id(cloud.TypeScaleSet)))
	noGroup(s, "list sets", bind(s, s.Backend.ListScaleSets, s.AbsentGroup))
	s.write("delete a set", bind(s, s.Backend.DeleteScaleSet, id(cloud.TypeScaleSet)))
	if has[cloud.Machines](s.Config) {
		noGroup(s, "get a VM", bind(s, s.machines().GetVM, id(cloud.TypeVM)))
		noGroup(s, "list VMs", bind(s, s.machines().ListVMs, cloud.VMQuery{Group: s.AbsentGroup}))
	}
	if has[cloud.Parts](s.Config) {
		noGroup(s, "get a NIC", bind(s, s.parts().GetPart, id(cloud.TypeNIC)))
		noGroup(s, "list NICs", func() ([]cloud.Part, error) { return s.parts().ListParts(s.ctx, s.AbsentGroup, cloud.TypeNIC) })
	}
}

func noGroup[T any](s *suite, what string, call func() (T, error)) {
	s.Helper()
	s.equal(what+": code", cloud.CodeGroupNotFound, refusal(s, what, cloud.NotFound, call).Code)
}

func malformedArguments(s *suite) {
	for _, id := range []cloud.ID{"", "workers", s.id(cloud.TypeDisk, "absent"), s.id(cloud.TypeScaleSet, "absent") + "/../other"} {
		refused(s, "get "+string(id), cloud.Invalid, bind(s, s.Backend.GetScaleSet, id))
		refused(s, "delete "+string(id), cloud.Invalid, bind(s, s.Backend.DeleteScaleSet, id))
	}
	refused(s, "list without a group", cloud.Invalid, bind(s, s.Backend.ListScaleSets, ""))
	refused(s, "poll what is no operation", cloud.Invalid, bind(s, s.Backend.Poll, "not an operation"))
}

func cancelledContext(s *suite) {
	set := s.newSet(cloud.Flexible, 0)
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	err := refusal(s, "create", cloud.UnknownOutcome, func() (cloud.Operation, error) { return s.Backend.CreateScaleSet(ctx, set) })
	s.that(errors.Is(err, context.Canceled), "the error hides its cause: %v", err)
	s.that(absent(s, s.Backend.GetScaleSet, set.ID), "a cancelled call made the set")
}

func uniformSet(s *suite) {
	want := s.newSet(cloud.Uniform, 0)
	want.Tags["dropped"] = "later"
	sent := maps.Clone(want.Tags)
	first := s.createSet(want)
	s.equal("the caller's tags after the call", sent, want.Tags)
	s.equal("ID", want.ID, first.ID)
	s.located("set", first.Location)
	s.equal("orchestration", cloud.Uniform, first.Orchestration)
	s.equal("provisioning", cloud.Succeeded, first.Provisioning)
	s.equal("capacity", new(0), first.Capacity)
	s.equal("upgrade mode", cloud.UpgradeManual, first.UpgradeMode)
	s.that(!first.Overprovision && !first.SinglePlacementGroup, "the set overprovisions or has a single placement group")
	s.tagged("set", sent, first.Tags)
	s.sameModel(*want.Template, first)
	s.collides("create again", bind(s, s.Backend.CreateScaleSet, want))
	s.eventually("the set in the list", func() bool { return s.setListed(want.ID) })

	want.Tags["changed"], first.Tags["changed"] = "by the caller", "by the caller"
	current := get(s, s.Backend.GetScaleSet, want.ID)
	s.equal("a tag put into an argument and a result", "", current.Tags.Get("changed"))

	tags := s.tags().With(cloud.Tags{"added": `a "quoted" value`})
	s.write("replace the tags", s.update(current, cloud.ScaleSetChange{Tags: tags}))
	current = get(s, s.Backend.GetScaleSet, want.ID)
	s.tagged("after a change of tags", tags.With(cloud.Tags{"dropped": ""}), current.Tags)
	s.equal("capacity after a change of tags", new(0), current.Capacity)
	s.sameModel(*want.Template, current)
	s.collides("update from a stale read", s.update(first, cloud.ScaleSetChange{Capacity: new(1)}))

	model := *want.Template
	model.IPForwarding, model.CustomData = true, ""
	s.write("change the template", s.update(current, cloud.ScaleSetChange{Capacity: new(0), Template: &model}))
	current = get(s, s.Backend.GetScaleSet, want.ID)
	s.sameModel(model, current)
	s.tagged("after a change of template", tags, current.Tags)

	s.unsetExtension(current, model)

	s.write("delete the set", bind(s, s.Backend.DeleteScaleSet, want.ID))
	s.that(absent(s, s.Backend.GetScaleSet, want.ID), "the set outlived its delete")
	s.eventually("the set to leave the list", func() bool { return !s.setListed(want.ID) })
}

// unsetExtension checks that what an override set stays until it is unset, on a backend that shows paths.
func (s *suite) unsetExtension(set cloud.ScaleSet, model cloud.Template) {
	const path = "properties.virtualmachineprofile.extensionprofile.extensions[script]"
	hasItAfter := func(what string, overrides []cloud.Override, unset ...string) bool {
		model.Overrides = overrides
		s.write(what, s.update(set, cloud.ScaleSetChange{Capacity: new(0), Template: &model, Unset: unset}))
		set = get(s, s.Backend.GetScaleSet, set.ID)
		return slices.Contains(set.Paths, path)
	}
	added := hasItAfter("add an extension", []cloud.Override{{Patch: []byte(`{"properties":{"virtualMachineProfile":{"extensionProfile":{"extensions":[
		{"name":"Script","properties":{"publisher":"Microsoft.Azure.Extensions","type":"CustomScript","typeHandlerVersion":"2.1"}}]}}}}`)}})
	if len(set.Paths) > 0 {
		s.that(added, "the extension is not among the paths")
		s.that(hasItAfter("leave the override out", nil), "an update lost an extension")
		s.that(!hasItAfter("unset the extension", nil, path), "the extension outlived Unset")
	}
}

func (s *suite) sameModel(want cloud.Template, set cloud.ScaleSet) {
	s.Helper()
	got := set.Template
	if got == nil {
		s.Fatal("the set has no template")
	}
	s.that(strings.EqualFold(want.Size, got.Size), "size: got %q, want %q", got.Size, want.Size)
	s.equal("image", want.Image, got.Image)
	s.equal("subnet", want.SubnetID, got.SubnetID)
	s.equal("admin user", want.AdminUser, got.AdminUser)
	s.equal("SSH keys", want.SSHPublicKeys, got.SSHPublicKeys)
	s.equal("IP forwarding", want.IPForwarding, got.IPForwarding)
	s.that(got.CustomData == "" && got.UserData == "" && got.AdminPassword == "", "a read shows a secret")
}

func flexibleSet(s *suite) {
	set := s.createSet(s.newSet(cloud.Flexible, 0))
	s.equal("orchestration", cloud.Flexible, set.Orchestration)
	s.equal("fault domains", 1, set.FaultDomains)
	s.that(set.Template == nil && set.Capacity == nil, "a set without a VM profile shows a template or a capacity")
	s.that(!set.SinglePlacementGroup, "the set has a single placement group")
	s.tagged("set", s.tags(), set.Tags)
	s.eventually("the set in the list", func() bool { return s.setListed(set.ID) })
}

func concurrentCreates(s *suite) {
	set := s.newSet(cloud.Flexible, 0)
	var ops [3]cloud.Operation
	var errs [3]error
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { ops[i], errs[i] = s.Backend.CreateScaleSet(s.ctx, set) })
	}
	group.Wait()
	accepted := 0
	for i, err := range errs {
		if errors.Is(err, cloud.Throttled) {
			ops[i], err = try(s, bind(s, s.Backend.CreateScaleSet, set))
		}
		if err == nil {
			accepted++
			s.await("the create", ops[i])
		}
		s.that(err == nil || errors.Is(err, cloud.Conflict), "a create that lost: got %v, want a conflict", err)
	}
	s.equal("accepted creates", 1, accepted)
}

func instances(s *suite) {
	backend := s.Backend.(cloud.Instances)
	refused(s, "list in an absent set", cloud.NotFound, bind(s, backend.ListInstances, s.id(cloud.TypeScaleSet, "absent")))

	want := s.newSet(cloud.Uniform, 1)
	want.Zones = slices.Clone(s.Zones)
	set := s.createSet(want)
	s.equal("zones", slices.Sorted(slices.Values(s.Zones)), slices.Sorted(slices.Values(set.Zones)))
	tags := s.tags().With(cloud.Tags{"written": "with the capacity"})
	s.write("grow", s.update(set, cloud.ScaleSetChange{Capacity: new(2), Tags: tags}))
	s.tagged("after a change of capacity", tags, get(s, s.Backend.GetScaleSet, set.ID).Tags)
	var list []cloud.VM
	s.eventually("two instances that are Succeeded and running, with AgentReady", func() bool {
		list = get(s, backend.ListInstances, set.ID)
		return len(list) == 2 && !slices.ContainsFunc(list, func(vm cloud.VM) bool {
			return vm.Provisioning != cloud.Succeeded || vm.Power != cloud.PowerRunning || !vm.AgentReady
		})
	})
	victim, survivor := list[0], list[1]
	s.datedAround(set.ReadAt, victim.Created, survivor.Created)
	s.that(victim.UID != survivor.UID, "two instances share the UID %q", victim.UID)
	for _, vm := range append(list, get(s, backend.GetInstance, victim.ID)) {
		s.runningVM(vm)
		s.that(vm.ID.Is(cloud.TypeInstance) && vm.ID.Parent().Equal(set.ID), "%s is not an instance of the set", vm.ID)
		s.equal("the instance's set", set.ID, vm.ScaleSetID)
		s.equal("name", set.ID.Name()+"_"+vm.ID.Name(), vm.Name)
		s.that(strings.HasPrefix(vm.ComputerName, s.prefix), "the host name %q lacks the prefix", vm.ComputerName)
		s.that(len(s.Zones) == 0 || slices.Contains(s.Zones, vm.Zone), "the zone %q is not one of the set's", vm.Zone)
	}

	remove := func(ids ...cloud.ID) func() (cloud.Operation, error) {
		return func() (cloud.Operation, error) { return backend.DeleteInstances(s.ctx, set.ID, ids) }
	}
	refused(s, "delete no instances", cloud.Invalid, remove())
	refused(s, "delete another set's instance", cloud.Invalid, remove(s.id(cloud.TypeScaleSet, "absent")+"/virtualMachines/"+cloud.ID(survivor.ID.Name())))
	s.write("delete one instance", remove(victim.ID))
	s.that(absent(s, backend.GetInstance, victim.ID), "the instance outlived its delete")
	s.write("delete in an absent set", func() (cloud.Operation, error) {
		absent := s.id(cloud.TypeScaleSet, "absent")
		return backend.DeleteInstances(s.ctx, absent, []cloud.ID{absent + "/virtualMachines/0"})
	})
	s.equal("capacity after the delete", new(1), get(s, s.Backend.GetScaleSet, set.ID).Capacity)
	s.equal("the other instance", survivor.UID, get(s, backend.GetInstance, survivor.ID).UID)

	want.Template.IPForwarding, tags = true, s.tags().With(cloud.Tags{"written": "with the template"})
	change := cloud.ScaleSetChange{Capacity: new(1), Tags: tags, Template: want.Template}
	s.write("change the template", s.update(get(s, s.Backend.GetScaleSet, set.ID), change))
	s.tagged("after a change of template", tags, get(s, s.Backend.GetScaleSet, set.ID).Tags)
	outdated := get(s, backend.GetInstance, survivor.ID)
	s.that(outdated.UID == survivor.UID && !outdated.LatestModel, "a new template replaced an instance, or left its LatestModel true")
}

// datedAround requires that a read's time, if it has one, parts the instance that was made
// before it from the one made after it. That is how a pool tells an instance's revision.
func (s *suite) datedAround(readAt, a, b time.Time) {
	s.Helper()
	const rounding = 2 * time.Second
	if a.After(b) {
		a, b = b, a
	}
	s.that(readAt.IsZero() || a.Before(readAt.Add(rounding)) && b.After(readAt.Add(-rounding)),
		"ReadAt is %v, which is not between the creation times %v and %v", readAt, a, b)
}

func (s *suite) runningVM(vm cloud.VM) {
	s.Helper()
	s.that(vm.UID != "" && !vm.Created.IsZero(), "%s lacks a UID or a creation time", vm.Name)
	s.that(strings.EqualFold(vm.Size, s.Size), "size: got %q, want %q", vm.Size, s.Size)
	s.equal("image", s.Image, vm.Image)
	s.located(vm.Name, vm.Location)
	s.that(!vm.Spot && !vm.Protected && vm.FailureCode == "", "%s is shown as spot, protected or failed", vm.Name)
	s.equal("power", cloud.PowerRunning, vm.Power)
}
