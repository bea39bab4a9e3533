package armsim_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

const (
	get, put, patch, post, remove = http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete

	primaryNIC  = profile + "networkProfile.networkInterfaceConfigurations.1.properties."
	backendPath = primaryNIC + "ipConfigurations.0.properties.loadBalancerBackendAddressPools.0.id"
	latestPath  = "value.0.properties.latestModelApplied"
)

// foreign are settings that the typed model lacks, or that others may own.
var foreign = fields{
	"properties.scaleInPolicy.rules.0":                               "OldestVM",
	profile + "licenseType":                                          "RHEL_BYOS",
	profile + "extensionProfile.extensions.0.name":                   "agent",
	profile + "networkProfile.networkInterfaceConfigurations.0.name": "second",

	backendPath: backendID, "identity.type": "UserAssigned",
}

func withSet(t testing.TB) *rig {
	r := newRig(t, &fake.Options{NoRateLimits: true})
	r.settle(put, setID, setBody)
	return r
}

func TestAReadHasDefaultsAndNoSecrets(t *testing.T) {
	r := withSet(t)
	r.settle(put, nicID, nicBody)
	r.settle(put, vmID, vmBody)
	r.expect(r.send(get, setID, ""), 200, fields{
		"sku.tier": "Standard", profile + "storageProfile.osDisk.caching": "None", primaryNIC + "enableIPForwarding": "false",
	})
	r.expect(r.send(get, vmID, ""), 200, fields{
		"properties.storageProfile.osDisk.caching": "ReadWrite", "properties.storageProfile.osDisk.deleteOption": "Detach",
	})
	for _, path := range []string{setID, setID + "/virtualMachines", vmID, providers + "Microsoft.Compute/virtualMachines"} {
		if body := r.settle(get, path, "").body; strings.Contains(body, "marker") || strings.Contains(body, "bWFya2Vy") {
			t.Errorf("GET %s shows a secret: %s", path, body)
		}
	}
	r.expect(r.send(get, setID+"?api-version=1&$expand=userData", ""), 200, fields{profile + "userData": "bWFya2Vy", profile + "osProfile.customData": ""})
}

func TestWritesThatLeaveTheModelAlone(t *testing.T) {
	for name, write := range map[string]func(*rig){
		"a PUT of the sku": func(r *rig) {
			r.settle(put, setID, `{"location":"eastus","sku":{"name":"Standard_D2s_v5","capacity":4}}`)
		},
		"a PUT of what was read": func(r *rig) { r.settle(put, setID, r.send(get, setID, "").body) },
		"the same PUT again":     func(r *rig) { r.settle(put, setID, setBody) },
		"a PATCH of the tags":    func(r *rig) { r.settle(patch, setID, `{"tags":{"b":"2"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			r := withSet(t)
			write(r)
			r.expect(r.send(get, setID, ""), 200, foreign)
			r.expect(r.send(get, setID+"/virtualMachines", ""), 200, fields{latestPath: "true"})
		})
	}
}

func TestAWriteThatChangesNothingKeepsTheETag(t *testing.T) {
	r := withSet(t)
	read := r.send(get, setID, "")
	for _, body := range []string{setBody, read.body, `{"location":"eastus","sku":{"capacity":3}}`} {
		equal(t, "ETag", r.settle(put, setID, body).header.Get("ETag"), read.header.Get("ETag"))
	}
	changed := r.settle(patch, setID, `{"properties":{"scaleInPolicy":null}}`)
	r.expect(changed, 200, fields{"properties.scaleInPolicy.rules.0": ""})
	equal(t, "ETag is new", changed.header.Get("ETag") != read.header.Get("ETag"), true)
}

func TestAPatchMergesAndOutdatesInstances(t *testing.T) {
	for path, change := range map[string]string{
		"storageProfile.imageReference.version": `{"storageProfile":{"imageReference":{"version":"2"}}}`,
		"osProfile.futureSetting":               `{"osProfile":{"futureSetting":"2"}}`,
	} {
		r := withSet(t)
		r.expect(r.send(get, setID+"/virtualMachines", ""), 200, fields{latestPath: "true"})
		r.expect(r.settle(patch, setID, `{"properties":{"virtualMachineProfile":`+change+`}}`), 200, fields{profile + path: "2"})
		r.expect(r.send(get, setID, ""), 200, foreign)
		r.expect(r.send(get, setID+"/virtualMachines", ""), 200, fields{latestPath: "false", "value.0.properties.storageProfile.imageReference.version": "1"})

		r.settle(post, setID+"/manualupgrade", `{"instanceIds":["*"]}`)
		r.expect(r.send(get, setID+"/virtualMachines", ""), 200, fields{latestPath: "true", "value.0.properties." + path: "2"})
	}
}

func TestAPutOfAProfileLosesWhatItOmits(t *testing.T) {
	r := newRig(t, nil)
	r.sim.Expect(fake.Budget{Pool: cloud.PoolRef{Owner: "o", Pool: "p"}, Replicas: 3, MaxSurge: 1})
	body := strings.Replace(setBody, `"a":"1"`, `"azpool-owner":"o","azpool-pool":"p"`, 1)
	r.send(put, setID, body, "If-None-Match", "*")
	r.sim.Advance(10 * time.Minute)
	outsider := r.sim.Outsider()
	for _, err := range []error{
		outsider.AddExtension(setID, "scanner"), outsider.AddBackendPool(setID, backendID+"2"), outsider.AddIdentity(setID, identityID+"2"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	added := []string{`"name":"scanner"`, backendID + "2", identityID + "2"}
	read := r.send(get, setID, "")
	kept := r.send(put, setID, read.body, "If-Match", read.header.Get("ETag")).body
	equal(t, "violations after a careful PUT", r.sim.Violations(), nil)
	lost := r.send(put, setID, body, "If-Match", read.header.Get("ETag")).body
	for _, text := range added {
		equal(t, text+" after a careful and a careless PUT", []bool{strings.Contains(kept, text), strings.Contains(lost, text)}, []bool{true, false})
	}
	equal(t, "violations after a careless PUT", len(r.sim.Violations()), len(added))
}

func TestAPutCompletesAPartialImageOrSecurityProfile(t *testing.T) {
	const profile = "properties.virtualMachineProfile."
	r := newRig(t, nil)
	r.settle(put, setID, strings.Replace(setBody, `"licenseType"`,
		`"securityProfile":{"securityType":"TrustedLaunch","uefiSettings":{"secureBootEnabled":true,"vTpmEnabled":true}},"licenseType"`, 1))
	r.settle(put, setID, `{"location":"eastus","properties":{"virtualMachineProfile":{
		"storageProfile":{"imageReference":{"sku":"next"}},"securityProfile":{"uefiSettings":{"vTpmEnabled":false}}}}}`)
	r.expect(r.send(get, setID, ""), 200, fields{
		profile + "storageProfile.imageReference.offer": "o", profile + "storageProfile.imageReference.sku": "next",
		profile + "securityProfile.securityType":                   "TrustedLaunch",
		profile + "securityProfile.uefiSettings.secureBootEnabled": "true", profile + "securityProfile.uefiSettings.vTpmEnabled": "false",
	})
}

func TestBothFrontsSeeOneTemplate(t *testing.T) {
	want := cloud.Template{
		Size: "Standard_D2s_v5", Image: "/CommunityGalleries/g/Images/i", OS: cloud.Linux, Plan: &cloud.ImagePlan{Publisher: "a", Product: "b", Name: "c"},
		ComputerNamePrefix: "web", AdminUser: "core", SSHPublicKeys: []string{"ssh-rsa A", "ssh-rsa B"}, UltraSSD: true,
		OSDisk:    cloud.OSDisk{SizeGB: 64, Type: "Standard_LRS", Caching: cloud.CachingReadOnly, Ephemeral: cloud.ResourceDisk},
		DataDisks: []cloud.DataDisk{{LUN: 1, SizeGB: 8, Type: "Premium_LRS", Caching: cloud.CachingNone, EncryptionSetID: providers + "Microsoft.Compute/diskEncryptionSets/k"}},
		SubnetID:  subnetID, SecurityGroupID: providers + "Microsoft.Network/networkSecurityGroups/g", BackendPoolIDs: []cloud.ID{backendID},
		PublicIP: true, IPForwarding: true, AcceleratedNetworking: true,
		Identity:        cloud.Identity{SystemAssigned: true, UserAssignedIDs: []cloud.ID{identityID}},
		Security:        cloud.Security{Type: cloud.TrustedLaunch, SecureBoot: true, VTPM: true, EncryptionAtHost: true},
		Spot:            &cloud.Spot{EvictionPolicy: cloud.EvictDelete, MaxPrice: "0.25"},
		BootDiagnostics: cloud.BootDiagnostics{Mode: cloud.DiagnosticsStorageAccount, StorageURI: "https://logs.example"},
	}
	from, to := newRig(t, nil), newRig(t, nil)
	must(from.sim.CreateScaleSet(t.Context(), cloud.ScaleSet{ID: setID, Location: "eastus", Zones: []string{"1"}, Capacity: new(1), Template: &want}))
	to.settle(put, setID, from.settle(get, setID, "").body)
	equal(t, "template", *must(to.sim.GetScaleSet(t.Context(), setID)).Template, want)
}

func TestAFailedOperationPollsAsOK(t *testing.T) {
	r := newRig(t, nil)
	r.sim.Inject(must(fake.ParseFault("size-full=Standard_D2s_v5")))
	accepted := r.send(put, setID, setBody)
	operation := accepted.header.Get("Azure-AsyncOperation")
	equal(t, "first hint", accepted.header.Get("Retry-After"), "10")
	r.expect(r.send(get, operation, ""), 200, fields{"status": "InProgress", "endTime": ""})
	r.expect(r.send(get, operation+"&monitor=true", ""), 202, nil)
	r.sim.Advance(5 * time.Minute)
	r.expect(r.send(get, operation, ""), 200, fields{"status": "Failed", "error.code": "AllocationFailed"})
	r.expect(r.send(get, setID+"/virtualMachines?api-version=1&$expand=instanceView", ""), 200,
		fields{"value.0.properties.instanceView.statuses.0.code": "ProvisioningState/failed/AllocationFailed"})
}

func TestAKSReportsProgressAsFreeText(t *testing.T) {
	r := newRig(t, nil)
	r.sim.AddCluster("rg", "aks", "eastus", "1.33.5")
	operation := r.send(put, poolID, poolBody).header.Get("Azure-AsyncOperation")
	r.expect(r.send(get, operation, ""), 200, fields{"status": "CreatingAgentPool: 0/2 nodes completed"})
	r.sim.Advance(15 * time.Minute)
	r.send(put, poolID, strings.Replace(poolBody, `"count":2`, `"count":3`, 1))
	r.expect(r.send(get, operation, ""), 200, fields{"status": "Succeeded", "error.code": "NotLatestOperation"})
}

func TestThrottlingNamesItsBucket(t *testing.T) {
	r := newRig(t, nil)
	r.settle(put, setID, setBody)
	got := r.send(get, setID, "")
	equal(t, "date", got.header.Get("Date"), r.sim.Now().Format(http.TimeFormat))
	equal(t, "buckets", strings.Contains(got.header.Get("x-ms-ratelimit-remaining-resource"), "Microsoft.Compute/GetVMScaleSetResource;35"), true)
	for i := 0; i < 40 && got.status == 200; i++ {
		got = r.send(get, setID, "")
	}
	r.expect(got, 429, fields{"error.code": "OperationNotAllowed", "error.details.0.code": "TooManyRequests", "error.details.0.target": "GetVMScaleSetResource"})
	equal(t, "hint and request ID", got.header.Get("Retry-After") != "" && got.header.Get("x-ms-request-id") != "", true)

	for range 300 {
		got = r.send(get, nicID, "")
	}
	r.expect(got, 429, fields{"error.code": "SubscriptionRequestsThrottled"})
}

func TestAListFollowsChangesToWhatItCached(t *testing.T) {
	r := newRig(t, nil)
	r.settle(put, nicID, nicBody)
	r.expect(r.send(get, nicID, ""), 200, fields{"properties.virtualMachine.id": ""})
	r.settle(put, vmID, vmBody)
	r.expect(r.send(get, nicID, ""), 200, fields{"properties.virtualMachine.id": vmID})

	disk := providers + "Microsoft.Compute/disks/volume"
	if err := r.sim.Outsider().AttachDisk(vmID, cloud.ID(disk)); err != nil {
		t.Fatal(err)
	}
	r.settle(patch, vmID, `{"tags":{"say":"\"é\"\n"},"properties":{"licenseType":"RHEL_BYOS"}}`)
	r.expect(r.send(get, vmID, ""), 200, fields{
		"properties.storageProfile.dataDisks.0.managedDisk.id": disk, "properties.storageProfile.dataDisks.0.createOption": "Attach",
		"properties.licenseType": "RHEL_BYOS", "tags.say": "\"é\"\n",
	})
}

func TestLoadKeepsInstancesAndForeignFields(t *testing.T) {
	from, to := withSet(t), newRig(t, nil)
	from.settle(patch, setID, `{"properties":{"virtualMachineProfile":{"storageProfile":{"imageReference":{"version":"2"}}}}}`)
	from.settle(patch, setID, `{"sku":{"capacity":4}}`)
	if err := to.Load([]byte(from.send(get, setID+"/virtualMachines", "").body), []byte(from.send(get, setID, "").body)); err != nil {
		t.Fatal(err)
	}
	to.expect(to.send(get, setID, ""), 200, foreign)
	summary := func(r *rig) (all []any) {
		for _, vm := range must(r.sim.ListInstances(t.Context(), setID)) {
			all = append(all, vm.ID, vm.UID, vm.Image, vm.LatestModel, vm.Power, vm.Created)
		}
		return all
	}
	equal(t, "instances", summary(to), summary(from))

	for _, bad := range []string{`[]`, `{}`, `{"id":"` + subnetID + `"}`, from.send(get, setID, "").body} {
		if to.Load([]byte(bad)) == nil {
			t.Errorf("Load(%.80s) succeeded", bad)
		}
	}
}

func BenchmarkListThousandInstances(b *testing.B) {
	r := newRig(b, &fake.Options{NoRateLimits: true, PageSize: 1000})
	r.settle(put, setID, strings.Replace(setBody, `"capacity":3`, `"capacity":1000`, 1))
	b.Run("wire", func(b *testing.B) {
		request := must(http.NewRequest(get, "https://arm.invalid"+setID+"/virtualMachines?api-version=1&$expand=instanceView", nil))
		request.Header.Set("Authorization", "Bearer token")
		for b.Loop() {
			response, err := r.Do(request)
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(response.ContentLength)
			_ = response.Body.Close()
		}
	})
	b.Run("fake", func(b *testing.B) {
		for b.Loop() {
			must(r.sim.ListInstances(b.Context(), setID))
		}
	})
}
