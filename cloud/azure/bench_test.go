package azure

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v5"
)

// instanceShape has the fields of a listed instance with its instance view.
const instanceShape = `{"name":"web_#","id":"$C/virtualMachineScaleSets/web/virtualMachines/#","type":"Microsoft.Compute/virtualMachineScaleSets/virtualMachines",
"location":"westeurope","tags":{"azpool-owner":"prod","azpool-pool":"web"},"instanceId":"#","sku":{"name":"Standard_D4s_v5","tier":"Standard"},"zones":["1"],"etag":"\"2\"",
"properties":{"latestModelApplied":true,"modelDefinitionApplied":"VirtualMachineScaleSet","provisioningState":"Succeeded","timeCreated":"2026-01-01T08:00:00.1234567+00:00",
"networkProfileConfiguration":{"networkInterfaceConfigurations":[{"name":"primary","properties":{"primary":true,"disableTcpStateTracking":false,
"networkSecurityGroup":{"id":"$N/networkSecurityGroups/nodes"},"dnsSettings":{"dnsServers":[]},"enableIPForwarding":false,
"ipConfigurations":[{"name":"primary","properties":{"subnet":{"id":"$N/virtualNetworks/prod/subnets/nodes"},"privateIPAddressVersion":"IPv4",
"loadBalancerBackendAddressPools":[{"id":"$N/loadBalancers/prod/backendAddressPools/nodes"}]}}]}}]},
"hardwareProfile":{"vmSize":"Standard_D4s_v5"},"vmId":"aaaaaaaa-bbbb-cccc-dddd-eeeeeeee#",
"storageProfile":{"imageReference":{"publisher":"Canonical","offer":"ubuntu-24_04-lts","sku":"server","version":"latest","exactVersion":"24.04.202601010"},
"osDisk":{"osType":"Linux","name":"web_web_#_OsDisk_1_0123456789abcdef0123456789abcdef","createOption":"FromImage","caching":"ReadWrite",
"managedDisk":{"storageAccountType":"Premium_LRS","id":"$C/disks/web_web_#_OsDisk_1_0123456789abcdef0123456789abcdef"},"diskSizeGB":30},"dataDisks":[],"diskControllerType":"SCSI"},
"osProfile":{"computerName":"web00#","adminUsername":"core","linuxConfiguration":{"disablePasswordAuthentication":true,"provisionVMAgent":true,
"ssh":{"publicKeys":[{"path":"/home/core/.ssh/authorized_keys","keyData":"ssh-ed25519 $K"}]}},"secrets":[],"allowExtensionOperations":true,"requireGuestProvisionSignal":true},
"securityProfile":{"uefiSettings":{"secureBootEnabled":true,"vTpmEnabled":true},"securityType":"TrustedLaunch"},
"networkProfile":{"networkInterfaces":[{"id":"$C/virtualMachineScaleSets/web/virtualMachines/#/networkInterfaces/primary"}]},
"instanceView":{"placementGroupId":"aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee","platformUpdateDomain":1,"platformFaultDomain":1,"computerName":"web00#","osName":"ubuntu","osVersion":"24.04",
"vmAgent":{"vmAgentVersion":"2.12.0.2","statuses":[{"code":"ProvisioningState/succeeded","level":"Info","displayStatus":"Ready","message":"Guest Agent is running","time":"2026-01-01T09:00:00+00:00"}],"extensionHandlers":[]},
"disks":[{"name":"web_web_#_OsDisk_1_0123456789abcdef0123456789abcdef","statuses":[$S]}],"hyperVGeneration":"V2",
"statuses":[$S,{"code":"PowerState/running","level":"Info","displayStatus":"VM running"}]}}}`

func instancePage(count int) []byte {
	const providers = "/subscriptions/" + subscription + "/resourceGroups/rapid/providers/"
	shape := strings.NewReplacer("\n", "", "$C", providers+"Microsoft.Compute", "$N", providers+"Microsoft.Network", "$K", strings.Repeat("A", 68),
		"$S", `{"code":"ProvisioningState/succeeded","level":"Info","displayStatus":"Provisioning succeeded","time":"2026-01-01T08:01:00.1234567+00:00"}`).Replace(instanceShape)
	entries := make([]string, count)
	for i := range entries {
		entries[i] = strings.ReplaceAll(shape, "#", fmt.Sprint(1000+i))
	}
	return []byte(`{"value":[` + strings.Join(entries, ",") + `]}`)
}

func BenchmarkListInstances(b *testing.B) {
	const count = 1000
	page := instancePage(count)
	options := over(transportFunc(func(req *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Request: req, ContentLength: int64(len(page)), Body: io.NopCloser(bytes.NewReader(page))}, nil
	}))
	run := func(name string, list func() int) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(page)))
			for b.Loop() {
				if got := list(); got != count {
					b.Fatalf("listed %d instances", got)
				}
			}
		})
	}

	clock := newRig(b)
	ours := must(New(subscription, credential{}, &Options{Client: options, Clock: clock}))
	run("azpool", func() int {
		clock.advance(time.Minute)
		return len(must(ours.ListInstances(b.Context(), setID)))
	})
	theirs := must(armcompute.NewVirtualMachineScaleSetVMsClient(subscription, credential{}, options))
	run("armcompute", func() (listed int) {
		for pager := theirs.NewListPager("rapid", "web", nil); pager.More(); {
			listed += len(must(pager.NextPage(b.Context())).Value)
		}
		return listed
	})
}
