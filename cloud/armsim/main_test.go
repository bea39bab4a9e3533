package armsim_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/fake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	subscription = "00000000-0000-0000-0000-000000000000"
	providers    = "/subscriptions/" + subscription + "/resourceGroups/rg/providers/"
	setID        = providers + "Microsoft.Compute/virtualMachineScaleSets/web"
	vmID         = providers + "Microsoft.Compute/virtualMachines/vm"
	nicID        = providers + "Microsoft.Network/networkInterfaces/nic"
	poolID       = providers + "Microsoft.ContainerService/managedClusters/aks/agentPools/work"
	subnetID     = providers + "Microsoft.Network/virtualNetworks/net/subnets/nodes"
	backendID    = providers + "Microsoft.Network/loadBalancers/lb/backendAddressPools/all"
	identityID   = providers + "Microsoft.ManagedIdentity/userAssignedIdentities/kubelet"
	profile      = "properties.virtualMachineProfile."

	// Each secret holds "marker", or "bWFya2Vy" in base64.
	osAndImage = `"osProfile":{"computerNamePrefix":"web","adminUsername":"core","adminPassword":"marker","customData":"bWFya2Vy"},
		"userData":"bWFya2Vy","storageProfile":{"imageReference":{"publisher":"p","offer":"o","sku":"s","version":"1"}}`
	nicProperties = `{"primary":true,"ipConfigurations":[{"name":"ip","properties":{"subnet":{"id":"` + subnetID + `"},
		"loadBalancerBackendAddressPools":[{"id":"` + backendID + `"}]}}]}`
	setBody = `{"location":"eastus","tags":{"a":"1"},"sku":{"name":"Standard_D2s_v5","capacity":3},
		"identity":{"type":"UserAssigned","userAssignedIdentities":{"` + identityID + `":{}}},
		"properties":{"overprovision":false,"singlePlacementGroup":false,"upgradePolicy":{"mode":"Manual"},"scaleInPolicy":{"rules":["OldestVM"]},
		"virtualMachineProfile":{` + osAndImage + `,"licenseType":"RHEL_BYOS",
		"extensionProfile":{"extensions":[{"name":"agent","properties":{"publisher":"p","type":"t","protectedSettings":{"key":"marker"}}}]},
		"networkProfile":{"networkInterfaceConfigurations":[
			{"name":"second","properties":{"ipConfigurations":[{"name":"ip","properties":{"subnet":{"id":"` + subnetID + `2"}}}]}},
			{"name":"first","properties":` + nicProperties + `}]}}}}`
	nicBody  = `{"location":"eastus","properties":` + nicProperties + `}`
	poolBody = `{"properties":{"count":2,"vmSize":"Standard_D2s_v5","mode":"User","kubeletConfig":{"cpuManagerPolicy":"static"}}}`
)

var vmBody = `{"location":"eastus","properties":{"hardwareProfile":{"vmSize":"Standard_D2s_v5"},` +
	strings.Replace(osAndImage, "computerNamePrefix", "computerName", 1) + `,"networkProfile":{"networkInterfaces":[{"id":"` + nicID + `"}]}}}`

// rig is a world with a server in front of it.
type rig struct {
	testing.TB
	*armsim.Server
	sim     *fake.Cloud
	options *arm.ClientOptions
}

func newRig(t testing.TB, options *fake.Options) *rig {
	sim := fake.New(options)
	server := armsim.New(sim, &armsim.Options{Token: "token"})
	r := &rig{t, server, sim, server.ClientOptions()}
	r.options.Retry.MaxRetries = -1
	return r
}

// eachTransport runs a test in process, and over TLS on loopback.
func eachTransport(t *testing.T, options *fake.Options, test func(*testing.T, *rig)) {
	t.Run("in process", func(t *testing.T) { test(t, newRig(t, options)) })
	t.Run("over TLS", func(t *testing.T) {
		r := newRig(t, options)
		listener := httptest.NewTLSServer(r.Server)
		defer listener.Close()
		r.options.Transport = listener.Client()
		r.options.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{
			azcloud.ResourceManager: {Endpoint: listener.URL, Audience: listener.URL},
		}
		test(t, r)
	})
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a raw request. Headers come as names and values in turn.
func (r *rig) send(method, url, body string, headers ...string) answer {
	r.Helper()
	if !strings.Contains(url, "?") {
		url += "?api-version=1"
	}
	if strings.HasPrefix(url, "/") {
		url = "https://arm.invalid" + url
	}
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer token")
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// settle makes a request that must succeed, and lets it finish.
func (r *rig) settle(method, url, body string) answer {
	r.Helper()
	got := r.send(method, url, body)
	if got.status >= 300 {
		r.Fatalf("%s %s: %d %s", method, url, got.status, got.body)
	}
	r.sim.Advance(15 * time.Minute)
	return got
}

// leaves flattens JSON into dotted paths. Lists count from 0.
func leaves(body string) map[string]string {
	found := map[string]string{}
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for i, item := range value {
				walk(path+"."+strconv.Itoa(i), item)
			}
		case string:
			found[path[1:]] = value
		default:
			found[strings.TrimPrefix(path, ".")] = string(must(json.Marshal(value)))
		}
	}
	if body != "" {
		var root any
		if err := json.Unmarshal([]byte(body), &root); err != nil {
			panic(err)
		}
		walk("", root)
	}
	return found
}

// fields maps paths to values. An empty value means absent.
type fields = map[string]string

func (r *rig) expect(got answer, status int, want fields) {
	r.Helper()
	all, picked := leaves(got.body), fields{}
	for path := range want {
		picked[path] = all[path]
	}
	if diff := cmp.Diff(want, picked); got.status != status || diff != "" && want != nil {
		r.Errorf("status %d, want %d; fields (-want +got):\n%s\n%.600s", got.status, status, diff, got.body)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func decode[T any](body string) T {
	var value T
	return must(value, json.Unmarshal([]byte(body), &value))
}

func await[T any](r *rig, poller *runtime.Poller[T]) (T, error) {
	r.Helper()
	for i := 0; !poller.Done(); i++ {
		response, err := poller.Poll(r.Context())
		if err != nil || i > 500 {
			r.Fatalf("poll %d: %v", i, err)
		}
		_ = response.Body.Close()
		r.sim.Advance(20 * time.Second)
	}
	return poller.Result(r.Context())
}

func pages[T any](r *rig, pager *runtime.Pager[T]) []T {
	var all []T
	for pager.More() {
		all = append(all, must(pager.NextPage(r.Context())))
	}
	return all
}

func errorCode(err error) string {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return strconv.Itoa(refusal.StatusCode) + " " + refusal.ErrorCode
	}
	return "no ARM error"
}
