package cloudtest

import (
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
)

type machineBackend interface {
	cloud.Machines
	cloud.Parts
}

func (s *suite) parts() cloud.Parts       { return s.Backend.(cloud.Parts) }
func (s *suite) machines() cloud.Machines { return s.Backend.(cloud.Machines) }

func (s *suite) newPart(kind cloud.ResourceType, name string) cloud.NewPart {
	part := cloud.NewPart{ID: s.id(kind, name), Location: s.Location, Tags: s.tags(), Template: s.template()}
	cleanUp(s, s.parts().GetPart, s.parts().DeletePart, part.ID)
	return part
}

func (s *suite) createPart(want cloud.NewPart) cloud.Part {
	s.Helper()
	s.write("create "+want.ID.Name(), bind(s, s.parts().CreatePart, want))
	part := get(s, s.parts().GetPart, want.ID)
	s.equal("ID", want.ID, part.ID)
	s.located(want.ID.Name(), part.Location)
	s.tagged(want.ID.Name(), want.Tags, part.Tags)
	s.partListed(want.ID)
	return part
}

func (s *suite) partListed(id cloud.ID) {
	s.Helper()
	s.eventually(id.Name()+" in the list", func() bool {
		list := must(s, "list parts", func() ([]cloud.Part, error) { return s.parts().ListParts(s.ctx, s.Group, id.Type()) })
		_, ok := find(list, id, func(part cloud.Part) cloud.ID { return part.ID })
		return ok
	})
}

func (s *suite) retag(id cloud.ID) cloud.Part {
	s.Helper()
	before, tags := get(s, s.parts().GetPart, id), s.tags().With(cloud.Tags{"added": "later"})
	s.write("tag "+id.Name(), func() (cloud.Operation, error) { return s.parts().TagPart(s.ctx, before, tags) })
	after := get(s, s.parts().GetPart, id)
	s.tagged(id.Name(), tags, after.Tags)
	s.write("untag "+id.Name(), func() (cloud.Operation, error) { return s.parts().TagPart(s.ctx, after, s.tags()) })
	s.equal("a tag that was left out", "", get(s, s.parts().GetPart, id).Tags.Get("added"))
	return before
}

// newVM makes the VM's NIC, and arranges for the VM and its disks to be cleaned up.
func (s *suite) newVM() cloud.NewVM {
	nic := s.createPart(s.newPart(cloud.TypeNIC, "vm-nic"))
	vm := cloud.NewVM{ID: s.id(cloud.TypeVM, "vm"), Location: s.Location, ComputerName: s.prefix, NIC: nic.ID, Template: s.template()}
	vm.Template.Tags = s.tags()
	for _, disk := range s.disksOf(vm.ID) {
		cleanUp(s, s.parts().GetPart, s.parts().DeletePart, disk)
	}
	cleanUp(s, s.machines().GetVM, s.machines().DeleteVM, vm.ID)
	return vm
}

// disksOf returns the IDs of the OS disk and of the data disk at LUN 0.
func (s *suite) disksOf(vm cloud.ID) []cloud.ID {
	return []cloud.ID{
		cloud.NewID(vm.Subscription(), s.Group, cloud.TypeDisk, cloud.OSDiskName(vm.Name())),
		cloud.NewID(vm.Subscription(), s.Group, cloud.TypeDisk, cloud.DataDiskName(vm.Name(), 0)),
	}
}

func (s *suite) vmListed(query cloud.VMQuery, id cloud.ID) (cloud.VM, bool) {
	return find(get(s, s.machines().ListVMs, query), id, func(vm cloud.VM) cloud.ID { return vm.ID })
}

func absentVM(s *suite) {
	id := s.id(cloud.TypeVM, "absent")
	refused(s, "get", cloud.NotFound, bind(s, s.machines().GetVM, id))
	s.equal("the operation that deletes it", cloud.Operation(""), get(s, s.machines().DeleteVM, id))
	refused(s, "delete what is no VM", cloud.Invalid, bind(s, s.machines().DeleteVM, s.id(cloud.TypeScaleSet, "absent")))
}

func absentParts(s *suite) {
	for _, kind := range []cloud.ResourceType{cloud.TypeNIC, cloud.TypePublicIP, cloud.TypeDisk, cloud.TypeAvailabilitySet} {
		refused(s, "get "+string(kind), cloud.NotFound, bind(s, s.parts().GetPart, s.id(kind, "absent")))
		s.equal("the operation that deletes an absent "+string(kind), cloud.Operation(""), get(s, s.parts().DeletePart, s.id(kind, "absent")))
	}
	refused(s, "delete what is no part", cloud.Invalid, bind(s, s.parts().DeletePart, s.id(cloud.TypeVM, "absent")))
}

func networkParts(s *suite) {
	wantIP := s.newPart(cloud.TypePublicIP, "ip")
	wantIP.DNSLabel = s.prefix
	ip := s.createPart(wantIP)
	s.that(len(ip.Addresses) == 1 && strings.HasPrefix(ip.DNSName, s.prefix+"."), "the public IP has the addresses %v and the name %q", ip.Addresses, ip.DNSName)
	s.collides("create the public IP again", bind(s, s.parts().CreatePart, wantIP))

	wantNIC := s.newPart(cloud.TypeNIC, "nic")
	wantNIC.PublicIP = ip.ID
	nic := s.createPart(wantNIC)
	s.equal("provisioning", cloud.Succeeded, nic.Provisioning)
	s.equal("subnet", s.SubnetID, nic.SubnetID)
	s.equal("public IPs", []cloud.ID{ip.ID}, nic.PublicIPs)
	s.that(len(nic.Addresses) == 1 && len(nic.UsedBy) == 0, "the new NIC has the addresses %v and the users %v", nic.Addresses, nic.UsedBy)
	s.collides("create the NIC again", bind(s, s.parts().CreatePart, wantNIC))

	users := get(s, s.parts().GetPart, ip.ID).UsedBy
	s.that(len(users) == 1 && users[0].Parent().Equal(nic.ID), "the public IP is used by %v, not by an IP configuration of the NIC", users)
	refused(s, "delete a public IP that is in use", cloud.Conflict, bind(s, s.parts().DeletePart, ip.ID))

	stale := s.retag(nic.ID)
	s.collides("tag from a stale read", func() (cloud.Operation, error) { return s.parts().TagPart(s.ctx, stale, s.tags()) })
	for _, id := range []cloud.ID{nic.ID, ip.ID} {
		s.write("delete "+id.Name(), bind(s, s.parts().DeletePart, id))
		s.that(absent(s, s.parts().GetPart, id), "%s outlived its delete", id.Name())
	}
}

func extensions(s *suite) {
	e := cloud.Extension{
		Name: "script", Publisher: "Microsoft.Azure.Extensions", Type: "CustomScript", Version: "2.1",
		ProtectedSettings: []byte(`{"commandToExecute":"true cloudtest-secret"}`),
	}
	put := func(vm cloud.ID, e cloud.Extension) func() (cloud.Operation, error) {
		return func() (cloud.Operation, error) {
			return s.Backend.(cloud.Extensions).PutExtension(s.ctx, vm, s.Location, e)
		}
	}
	want := s.newVM()
	refused(s, "extend an absent VM", cloud.NotFound, put(want.ID, e))
	refused(s, "extend what is no VM", cloud.Invalid, put(want.NIC, e))
	refused(s, "put an extension without a name", cloud.Invalid, put(want.ID, cloud.Extension{}))
	s.write("create the VM", bind(s, s.machines().CreateVM, want))

	// A policy may add others.
	shown := func() []cloud.VMExtension {
		return slices.DeleteFunc(get(s, s.machines().GetVM, want.ID).Extensions, func(other cloud.VMExtension) bool { return other.Name != e.Name })
	}
	op := must(s, "install the extension", put(want.ID, e))
	s.equal("extensions straight after the write", 1, len(shown()))
	s.await("install the extension", op)
	s.write("install it again", put(want.ID, e))
	s.equal("extensions", []cloud.VMExtension{{Name: e.Name, Provisioning: cloud.Succeeded}}, shown())
	s.tagged("the VM", want.Template.Tags, get(s, s.machines().GetVM, want.ID).Tags)
}

func singleVM(s *suite) {
	want := s.newVM()
	want.Template.DataDisks = []cloud.DataDisk{{LUN: 0, SizeGB: 4}}
	disks := s.disksOf(want.ID)
	op := must(s, "create the VM", bind(s, s.machines().CreateVM, want))
	s.equal("a read straight after the create", want.ID, get(s, s.machines().GetVM, want.ID).ID)
	s.await("create the VM", op)

	vm := get(s, s.machines().GetVM, want.ID)
	s.runningVM(vm)
	s.equal("provisioning", cloud.Succeeded, vm.Provisioning)
	s.equal("host name", want.ComputerName, vm.ComputerName)
	s.equal("NICs", []cloud.ID{want.NIC}, vm.NICs)
	s.equal("OS disk", disks[0], vm.OSDiskID)
	s.equal("data disks", []cloud.AttachedDisk{{ID: disks[1], MadeWithVM: true, DeletedWithVM: true}}, vm.DataDisks)
	s.tagged("VM", s.tags(), vm.Tags)
	s.collides("create again", bind(s, s.machines().CreateVM, want))
	s.eventually("the VM in the list, running", func() bool {
		listed, ok := s.vmListed(cloud.VMQuery{Group: s.Group, WithStatus: true}, want.ID)
		return ok && listed.UID == vm.UID && listed.Power == cloud.PowerRunning
	})

	parts := slices.Concat(disks, []cloud.ID{want.NIC})
	for _, id := range parts {
		part := get(s, s.parts().GetPart, id)
		s.equal("the user of "+id.Name(), []cloud.ID{want.ID}, part.UsedBy)
		s.that(!id.Is(cloud.TypeDisk) || !part.Created.IsZero(), "%s has no creation time", id.Name())
		refused(s, "delete "+id.Name()+" while in use", cloud.Conflict, bind(s, s.parts().DeletePart, id))
	}
	s.partListed(disks[0])
	s.retag(disks[1])

	vm, tags := get(s, s.machines().GetVM, want.ID), s.tags().With(cloud.Tags{"added": "later"})
	tag := func() (cloud.Operation, error) { return s.machines().TagVM(s.ctx, vm, tags) }
	s.write("tag the VM", tag)
	s.tagged("VM", tags, get(s, s.machines().GetVM, want.ID).Tags)
	s.collides("tag from a stale read", tag)
	vm, tags = get(s, s.machines().GetVM, want.ID), s.tags()
	s.write("untag the VM", tag)
	s.equal("a tag that was left out", "", get(s, s.machines().GetVM, want.ID).Tags.Get("added"))

	s.write("delete the VM", bind(s, s.machines().DeleteVM, want.ID))
	s.that(absent(s, s.machines().GetVM, want.ID), "the VM outlived its delete")
	for _, id := range parts {
		s.eventually(id.Name()+" to go with its VM", func() bool { return absent(s, s.parts().GetPart, id) })
	}
}

func namedDisks(s *suite) {
	osDisk, dataDisk := s.id(cloud.TypeDisk, "boot"), s.id(cloud.TypeDisk, "scratch")
	cleanUp(s, s.parts().GetPart, s.parts().DeletePart, osDisk)
	cleanUp(s, s.parts().GetPart, s.parts().DeletePart, dataDisk)
	want := s.newVM()
	want.Template.DataDisks = []cloud.DataDisk{{LUN: 0, SizeGB: 4}}
	want.OSDiskName, want.DataDiskNames = osDisk.Name(), map[int32]string{0: dataDisk.Name()}
	s.write("create the VM", bind(s, s.machines().CreateVM, want))

	vm := get(s, s.machines().GetVM, want.ID)
	s.equal("OS disk", osDisk, vm.OSDiskID)
	s.equal("data disks", []cloud.AttachedDisk{{ID: dataDisk, MadeWithVM: true, DeletedWithVM: true}}, vm.DataDisks)
	image, _ := vm.Image.Parse() // Only a marketplace image is sure to show its version.
	s.that(image.Version == "" || vm.ImageVersion != "" && vm.ImageVersion != "latest", "the image %s has the exact version %q", vm.Image, vm.ImageVersion)
}

func reusedName(s *suite) {
	var lives [2]cloud.VM
	for i := range lives {
		want := s.newVM()
		s.write("create the VM", bind(s, s.machines().CreateVM, want))
		lives[i] = get(s, s.machines().GetVM, want.ID)
		s.write("delete the VM", bind(s, s.machines().DeleteVM, want.ID))
		s.eventually("the NIC and the disk to go with their VM", func() bool {
			return absent(s, s.parts().GetPart, want.NIC) && absent(s, s.parts().GetPart, lives[i].OSDiskID)
		})
	}
	s.that(lives[0].UID != lives[1].UID, "two VMs of one name share the UID %q", lives[0].UID)
	s.that(!lives[1].Created.Before(lives[0].Created), "the second VM is dated before the first")
}

func availabilitySet(s *suite) {
	wantSet := s.newPart(cloud.TypeAvailabilitySet, "as")
	wantSet.FaultDomains = 2
	set := s.createPart(wantSet)
	s.equal("fault domains", 2, set.FaultDomains)

	want := s.newVM()
	want.Template.AvailabilitySetID = set.ID
	s.write("create the VM", bind(s, s.machines().CreateVM, want))
	s.equal("the VM's set", set.ID, get(s, s.machines().GetVM, want.ID).AvailabilitySetID)
	s.equal("members", []cloud.ID{want.ID}, get(s, s.parts().GetPart, set.ID).UsedBy)
	refused(s, "delete the occupied set", cloud.Conflict, bind(s, s.parts().DeletePart, set.ID))

	s.write("delete the VM", bind(s, s.machines().DeleteVM, want.ID))
	s.write("delete the set", bind(s, s.parts().DeletePart, set.ID))
	s.that(absent(s, s.parts().GetPart, set.ID), "the set outlived its delete")
}

func flexibleMember(s *suite) {
	set := s.createSet(s.newSet(cloud.Flexible, 0))
	query := cloud.VMQuery{Group: s.Group, ScaleSetID: set.ID, WithStatus: true}
	s.equal("members of the new set", 0, len(get(s, s.machines().ListVMs, query)))

	want := s.newVM()
	want.ScaleSetID = set.ID
	s.write("create the member", bind(s, s.machines().CreateVM, want))
	var member cloud.VM
	s.eventually("the member in the list, under its VM's ID, running", func() bool {
		member, _ = s.vmListed(query, want.ID)
		return member.Power == cloud.PowerRunning
	})
	s.runningVM(member)
	s.equal("the member's set", set.ID, member.ScaleSetID)
	s.tagged("member", s.tags(), member.Tags)
	query.ScaleSetID = s.id(cloud.TypeScaleSet, "absent")
	s.equal("members of another set", 0, len(get(s, s.machines().ListVMs, query)))
	refused(s, "delete the occupied set", cloud.Conflict, bind(s, s.Backend.DeleteScaleSet, set.ID))

	s.write("delete the member", bind(s, s.machines().DeleteVM, want.ID))
	s.write("delete the set", bind(s, s.Backend.DeleteScaleSet, set.ID))
	s.that(absent(s, s.Backend.GetScaleSet, set.ID), "the set outlived its delete")
}

func furtherNICAndKeptDisk(s *suite) {
	second := s.newPart(cloud.TypeNIC, "vm-nic-1")
	second.Template.SecondaryIPs = 1
	s.equal("addresses", 2, len(s.createPart(second).Addresses))
	want := s.newVM()
	want.ExtraNICs, want.Template.DataDisks = []cloud.ID{second.ID}, []cloud.DataDisk{{SizeGB: 4, Keep: true}}
	s.write("create", bind(s, s.machines().CreateVM, want))
	vm := get(s, s.machines().GetVM, want.ID)
	s.equal("NICs", []cloud.ID{want.NIC, second.ID}, vm.NICs)
	s.that(len(vm.DataDisks) == 1 && !vm.DataDisks[0].DeletedWithVM, "the disk is not set to outlive the VM")
	s.write("delete", bind(s, s.machines().DeleteVM, want.ID))
	s.that(!absent(s, s.parts().GetPart, s.disksOf(want.ID)[1]), "the disk went with the VM")
}
