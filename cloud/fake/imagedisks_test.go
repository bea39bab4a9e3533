package fake_test

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
)

func TestDisksOfAnImageOutliveTheirVM(t *testing.T) {
	for image, name := range map[cloud.Image]string{
		"a:b:c:1.0.0": `^vm_lun_3_2_[0-9a-f]{32}$`,
		"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/images/i": `^vm_disk2_[0-9a-f]{32}$`,
	} {
		for _, overARM := range []bool{false, true} {
			sim, pool := fake.New(nil), cloud.PoolRef{Owner: "prod", Pool: "web"}
			var backend cloud.Machines = sim
			if overARM {
				server := armsim.New(sim, nil)
				backend = must(azure.New(sim.Subscription(), server.Credential(), &azure.Options{Client: server.ClientOptions(), Clock: sim.Clock()}))
			}
			sim.Inject(must(fake.ParseFault("image-disks=" + string(image) + "@3")))
			id := func(kind cloud.ResourceType, names ...string) cloud.ID {
				return cloud.NewID(sim.Subscription(), "prod", kind, names...)
			}
			vm := cloud.NewVM{ID: id(cloud.TypeVM, "vm"), Location: "westeurope", ComputerName: "vm", NIC: id(cloud.TypeNIC, "nic"), Template: cloud.Template{
				Size: "Standard_D2s_v5", Image: image, AdminUser: "azureuser", Tags: pool.Tags(),
				SSHPublicKeys: []string{"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID+PpNOcBbVV5q/iACqQldaPPsPXDpMrvBnGBzv0QhZP"},
				SubnetID:      id("Microsoft.Network/virtualNetworks/subnets", "prod", "nodes"), DataDisks: []cloud.DataDisk{{LUN: 1, SizeGB: 8}},
			}}
			must(sim.CreatePart(t.Context(), cloud.NewPart{ID: vm.NIC, Location: vm.Location, Template: vm.Template}))
			if _, err := backend.CreateVM(t.Context(), vm); !errors.Is(err, cloud.Invalid) {
				t.Errorf("a list of disks that lacks the image's gave %v", err)
			}

			vm.Template.DataDisks = nil
			must(backend.CreateVM(t.Context(), vm))
			sim.Advance(10 * time.Minute)
			disks := must(backend.GetVM(t.Context(), vm.ID)).DataDisks
			must(backend.DeleteVM(t.Context(), vm.ID))
			sim.Advance(10 * time.Minute)
			leaks := sim.Leaks(pool)
			if len(leaks) != 1 || !regexp.MustCompile(name).MatchString(leaks[0].Name()) {
				t.Fatalf("the leaks are %v, want one like %s", leaks, name)
			}
			if want := (cloud.AttachedDisk{ID: leaks[0], LUN: 3, MadeWithVM: true, FromImage: true}); len(disks) != 1 || disks[0] != want {
				t.Errorf("the VM showed %+v, want %+v", disks, want)
			}
		}
	}
}
