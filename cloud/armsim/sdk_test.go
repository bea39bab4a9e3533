package armsim_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v5"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

func (r *rig) compute() *armcompute.ClientFactory {
	return must(armcompute.NewClientFactory(subscription, r.Credential(), r.options))
}

func TestSDKRunsAUniformSet(t *testing.T) {
	eachTransport(t, &fake.Options{PageSize: 2}, func(t *testing.T, r *rig) {
		ctx, sets, vms := t.Context(), r.compute().NewVirtualMachineScaleSetsClient(), r.compute().NewVirtualMachineScaleSetVMsClient()
		made := must(await(r, must(sets.BeginCreateOrUpdate(ctx, "rg", "web", decode[armcompute.VirtualMachineScaleSet](setBody), nil))))
		equal(t, "state", *made.Properties.ProvisioningState, "Succeeded")

		grow := armcompute.VirtualMachineScaleSet{Location: made.Location, SKU: &armcompute.SKU{Name: made.SKU.Name, Capacity: new(int64(5))}}
		_, err := sets.BeginCreateOrUpdate(ctx, "rg", "web", grow, &armcompute.VirtualMachineScaleSetsClientBeginCreateOrUpdateOptions{IfMatch: new(`"0"`)})
		equal(t, "stale ETag", errorCode(err), "412 PreconditionFailed")
		must(await(r, must(sets.BeginCreateOrUpdate(ctx, "rg", "web", grow, &armcompute.VirtualMachineScaleSetsClientBeginCreateOrUpdateOptions{IfMatch: made.Etag}))))

		var ids []*string
		listed := pages(r, vms.NewListPager("rg", "web", &armcompute.VirtualMachineScaleSetVMsClientListOptions{Expand: new("instanceView")}))
		for _, page := range listed {
			for _, vm := range page.Value {
				ids = append(ids, vm.InstanceID)
				equal(t, "power", *vm.Properties.InstanceView.Statuses[1].Code, "PowerState/running")
				equal(t, "latest model", *vm.Properties.LatestModelApplied, true)
			}
		}
		equal(t, "pages and instances", []int{len(listed), len(ids)}, []int{3, 5})
		equal(t, "statuses", len(must(vms.GetInstanceView(ctx, "rg", "web", *ids[0], nil)).Statuses), 2)

		must(await(r, must(sets.BeginDeleteInstances(ctx, "rg", "web", armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: ids[:2]}, nil))))
		must(await(r, must(vms.BeginDelete(ctx, "rg", "web", *ids[2], nil))))
		_, err = vms.Get(ctx, "rg", "web", *ids[0], nil)
		equal(t, "deleted instance", errorCode(err), "404 NotFound")

		tagged := must(await(r, must(sets.BeginUpdate(ctx, "rg", "web", armcompute.VirtualMachineScaleSetUpdate{Tags: map[string]*string{"b": new("2")}}, nil))))
		equal(t, "tags", tagged.Tags, map[string]*string{"b": new("2")})
		equal(t, "capacity", *tagged.SKU.Capacity, 2)
		equal(t, "ID in the subscription's list", *pages(r, sets.NewListAllPager(nil))[0].Value[0].ID, strings.Replace(setID, "/rg/", "/RG/", 1))

		must(await(r, must(sets.BeginDelete(ctx, "rg", "web", nil))))
		equal(t, "sets left", len(pages(r, sets.NewListPager("rg", nil))[0].Value), 0)
	})
}

func TestSDKRunsAFlexibleMemberWithItsParts(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, r *rig) {
		ctx, vms := t.Context(), r.compute().NewVirtualMachinesClient()
		ips := must(armnetwork.NewPublicIPAddressesClient(subscription, r.Credential(), r.options))
		nics := must(armnetwork.NewInterfacesClient(subscription, r.Credential(), r.options))
		r.settle(http.MethodPut, setID, `{"location":"eastus","properties":{"orchestrationMode":"Flexible","platformFaultDomainCount":1}}`)

		ip := must(await(r, must(ips.BeginCreateOrUpdate(ctx, "rg", "ip", decode[armnetwork.PublicIPAddress](
			`{"location":"eastus","sku":{"name":"Standard"},"properties":{"publicIPAllocationMethod":"Static","dnsSettings":{"domainNameLabel":"web"}}}`), nil))))
		equal(t, "DNS name", *ip.Properties.DNSSettings.Fqdn, "web.eastus.cloudapp.azure.com")
		nic := decode[armnetwork.Interface](nicBody)
		nic.Properties.IPConfigurations[0].Properties.PublicIPAddress = &armnetwork.PublicIPAddress{ID: ip.ID}
		must(await(r, must(nics.BeginCreateOrUpdate(ctx, "rg", "nic", nic, nil))))
		equal(t, "NIC tags", *must(nics.UpdateTags(ctx, "rg", "nic", armnetwork.TagsObject{Tags: map[string]*string{"a": new("1")}}, nil)).Tags["a"], "1")

		vm := decode[armcompute.VirtualMachine](vmBody)
		vm.Properties.VirtualMachineScaleSet = &armcompute.SubResource{ID: new(setID)}
		made := must(await(r, must(vms.BeginCreateOrUpdate(ctx, "rg", "vm", vm, nil))))
		must(await(r, must(vms.BeginUpdate(ctx, "rg", "vm", armcompute.VirtualMachineUpdate{Tags: map[string]*string{"b": new("2")}}, nil))))

		member := pages(r, vms.NewListPager("rg", &armcompute.VirtualMachinesClientListOptions{
			Filter: new("'virtualMachineScaleSet/id' eq '" + setID + "'"), Expand: new(armcompute.ExpandTypeForListVMsInstanceView),
		}))[0].Value[0]
		equal(t, "member", []string{cloud.ID(*member.ID).Group(), *member.Tags["b"], *member.Properties.InstanceView.Statuses[1].Code},
			[]string{"RG", "2", "PowerState/running"})
		status := pages(r, vms.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: new("true")}))[0].Value[0]
		equal(t, "status only", status.Properties.InstanceView != nil && status.Tags == nil, true)
		r.expect(r.send(http.MethodGet, setID+"/virtualMachines", ""), 200, fields{"value.0.id": setID + "/virtualMachines/vm", "value.0.zones.0": "null"})
		r.expect(r.send(http.MethodGet, setID+"/virtualMachines?api-version=1&$expand=instanceView", ""), 400, fields{"error.code": "BadRequest"})

		_, err := nics.BeginDelete(ctx, "rg", "nic", nil)
		equal(t, "NIC of a VM", errorCode(err), "400 NicInUse")
		must(await(r, must(vms.BeginDelete(ctx, "rg", "vm", nil))))

		// Nothing asked for the delete option Delete, so every part is still there.
		disks, disk := r.compute().NewDisksClient(), *made.Properties.StorageProfile.OSDisk.Name
		equal(t, "disk", *must(disks.Get(ctx, "rg", disk, nil)).Properties.DiskState, armcompute.DiskStateUnattached)
		equal(t, "resources", len(r.sim.Resources()), 4)
		must(await(r, must(disks.BeginDelete(ctx, "rg", disk, nil))))
		must(await(r, must(nics.BeginDelete(ctx, "rg", "nic", nil))))
		must(await(r, must(ips.BeginDelete(ctx, "rg", "ip", nil))))
		equal(t, "resources", r.sim.Resources(), []cloud.ID{setID})
	})
}

func TestSDKRunsAvailabilitySetsAndDisks(t *testing.T) {
	r := newRig(t, nil)
	ctx, sets, disks := t.Context(), r.compute().NewAvailabilitySetsClient(), r.compute().NewDisksClient()
	must(sets.CreateOrUpdate(ctx, "rg", "spread", decode[armcompute.AvailabilitySet](
		`{"location":"East US","sku":{"name":"Aligned"},"properties":{"platformFaultDomainCount":2}}`), nil))
	set := must(sets.Update(ctx, "rg", "spread", armcompute.AvailabilitySetUpdate{Tags: map[string]*string{"a": new("1")}}, nil))
	equal(t, "set", []any{*set.Location, *set.Tags["a"], *set.Properties.PlatformFaultDomainCount}, []any{"eastus", "1", int32(2)})
	must(sets.Delete(ctx, "rg", "spread", nil))

	must(await(r, must(disks.BeginCreateOrUpdate(ctx, "rg", "data", decode[armcompute.Disk](
		`{"location":"eastus","properties":{"diskSizeGB":8,"creationData":{"createOption":"Empty"}}}`), nil))))
	disk := must(await(r, must(disks.BeginUpdate(ctx, "rg", "data", armcompute.DiskUpdate{Tags: map[string]*string{"a": new("1")}}, nil))))
	equal(t, "disk", []any{*disk.Tags["a"], *disk.Properties.DiskSizeBytes}, []any{"1", int64(8 << 30)})
}

func TestSDKReadsTheCatalogue(t *testing.T) {
	r := newRig(t, nil)
	r.sim.SetSize(cloud.Size{Name: "Standard_X", Family: "x", Cores: 4, Zones: []string{"1", "3"}})
	r.sim.SetQuota(cloud.QuotaCores, 40)
	r.settle(http.MethodPut, setID, setBody)
	got := map[string]any{}
	skus := r.compute().NewResourceSKUsClient().NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq 'eastus'")})
	for _, sku := range pages(r, skus)[0].Value {
		if *sku.Name == "Standard_X" {
			got["zones"], got["closed"] = len(sku.LocationInfo[0].Zones), *sku.Restrictions[0].RestrictionInfo.Zones[0]
		}
	}
	for _, usage := range pages(r, r.compute().NewUsageClient().NewListPager("eastus", nil))[0].Value {
		if *usage.Name.Value == cloud.QuotaCores {
			got["used"], got["limit"] = int(*usage.CurrentValue), int(*usage.Limit)
		}
	}
	equal(t, "catalogue", got, map[string]any{"zones": 3, "closed": "2", "used": 6, "limit": 40})
}

func TestSDKRunsAnAgentPool(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, r *rig) {
		r.sim.AddCluster("rg", "aks", "eastus", "1.33.5")
		ctx, clients := t.Context(), must(armcontainerservice.NewClientFactory(subscription, r.Credential(), r.options))
		pools, want := clients.NewAgentPoolsClient(), decode[armcontainerservice.AgentPool](poolBody)
		_, err := pools.Get(ctx, "rg", "aks", "work", nil)
		equal(t, "absent pool", errorCode(err), "404 NotFound")

		creating := must(pools.BeginCreateOrUpdate(ctx, "rg", "aks", "work", want, nil))
		r.expect(r.send(http.MethodPut, poolID, poolBody), 409, fields{"code": "OperationNotAllowed", "error.code": ""})
		made := must(await(r, creating))
		equal(t, "pool", []string{*made.Properties.CurrentOrchestratorVersion, *made.Properties.KubeletConfig.CPUManagerPolicy}, []string{"1.33.5", "static"})
		listed := pages(r, pools.NewListPager("rg", "aks", nil))
		equal(t, "page sizes", []int{len(listed[0].Value), len(listed[1].Value)}, []int{2, 0})
		equal(t, "profiles", len(must(clients.NewManagedClustersClient().Get(ctx, "rg", "aks", nil)).Properties.AgentPoolProfiles), 2)

		machine := pages(r, clients.NewMachinesClient().NewListPager("rg", "aks", "work", nil))[0].Value[0]
		must(await(r, must(pools.BeginDeleteMachines(ctx, "rg", "aks", "work",
			armcontainerservice.AgentPoolDeleteMachinesParameter{MachineNames: []*string{machine.Name}}, nil))))
		equal(t, "count", *must(pools.Get(ctx, "rg", "aks", "work", nil)).Properties.Count, 1)
		must(await(r, must(pools.BeginUpgradeNodeImageVersion(ctx, "rg", "aks", "work", nil))))

		must(pools.BeginCreateOrUpdate(ctx, "rg", "aks", "work", want, nil))
		must(await(r, must(pools.BeginAbortLatestOperation(ctx, "rg", "aks", "work", nil))))
		equal(t, "state", *must(pools.Get(ctx, "rg", "aks", "work", nil)).Properties.ProvisioningState, "Canceled")
		must(await(r, must(pools.BeginDelete(ctx, "rg", "aks", "work", nil))))
		r.expect(r.send(http.MethodGet, poolID, ""), 404, fields{"subcode": "GetAgentPool_NotFound"})
	})
}

func TestALostReplyIsATransportErrorAfterTheWrite(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, r *rig) {
		r.sim.Inject(fake.LoseReplies(fake.Writes()))
		sets := r.compute().NewVirtualMachineScaleSetsClient()
		_, err := sets.BeginCreateOrUpdate(t.Context(), "rg", "web", decode[armcompute.VirtualMachineScaleSet](setBody), nil)
		if err == nil || errorCode(err) != "no ARM error" {
			t.Errorf("got %v, want a transport error", err)
		}
		must(sets.Get(t.Context(), "rg", "web", nil))
	})
}

func TestSDKConditionsReachAnAgentPool(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, r *rig) {
		r.sim.AddCluster("rg", "aks", "eastus", "1.33.5")
		pools := must(armcontainerservice.NewAgentPoolsClient(subscription, r.Credential(), r.options))
		pool := must(pools.Get(t.Context(), "rg", "aks", "system", nil)).AgentPool
		_, err := pools.BeginCreateOrUpdate(t.Context(), "rg", "aks", "system", pool, &armcontainerservice.AgentPoolsClientBeginCreateOrUpdateOptions{IfMatch: new("stale")})
		equal(t, "stale ETag", errorCode(err), "412 PreconditionFailed")
	})
}
