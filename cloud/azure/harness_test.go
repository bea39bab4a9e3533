package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	gocmp "github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/azpool/azpool/cloud"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	subscription = "00000000-0000-0000-0000-000000000000"
	token        = "eyJ0-marker-of-the-bearer-token"
	pollPath     = "/subscriptions/" + subscription + "/providers/Microsoft.Compute/locations/westeurope/operations/1?api-version=2024-03-01&s=a%2Bb"
)

var (
	setID     = idOf(cloud.TypeScaleSet, "web")
	vmID      = idOf(cloud.TypeVM, "web-1")
	nicID     = idOf(cloud.TypeNIC, "web-1-nic")
	ipID      = idOf(cloud.TypePublicIP, "web-1-ip")
	clusterID = idOf(cloud.TypeCluster, "aks")
	poolID    = idOf(cloud.TypeAgentPool, "aks", "work")
)

func idOf(kind cloud.ResourceType, names ...string) cloud.ID {
	return cloud.NewID(subscription, "rapid", kind, names...)
}

type credential struct{ err error }

func (c credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: token, ExpiresOn: time.Now().Add(time.Hour)}, c.err
}

// answer is a scripted reply. The zero status is 200.
type answer struct {
	status int
	body   string
	header http.Header
	err    error
}

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(pairs[i], pairs[i+1])
	}
	return header
}

func armError(status int, code, message string) answer {
	return answer{status: status, body: toJSON(map[string]any{"error": map[string]string{"code": code, "message": message}})}
}

func resource(id cloud.ID) answer { return answer{body: `{"id":"` + string(id) + `","properties":{}}`} }

type sent struct {
	*http.Request
	body []byte
}

// rig is a Cloud on a scripted transport and a manual clock.
type rig struct {
	*Cloud
	mu   sync.Mutex
	time time.Time
	// script is played in order, and its last answer is repeated. serve outranks it.
	script []answer
	serve  func(*http.Request) answer
	sent   []sent
}

func newRig(t testing.TB, script ...answer) *rig { return newRigWith(t, Options{}, script...) }

func newRigWith(t testing.TB, o Options, script ...answer) *rig {
	t.Helper()
	r := &rig{script: script, time: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	o.Client = cmp.Or(o.Client, &arm.ClientOptions{})
	o.Client.Transport, o.Clock = r, r
	var err error
	if r.Cloud, err = New(subscription, credential{}, &o); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) Now() time.Time { return r.time }

func (r *rig) Sleep(context.Context, time.Duration) error { panic("the backend slept") }

func (r *rig) advance(d time.Duration) { r.time = r.time.Add(d) }

func (r *rig) play(script ...answer) { r.script = script }

func (r *rig) last() sent { return r.sent[len(r.sent)-1] }

func (r *rig) Do(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	r.sent = append(r.sent, sent{req, body})
	a := first(r.script)
	if r.serve != nil {
		a = r.serve(req)
	} else if len(r.script) > 1 {
		r.script = r.script[1:]
	}
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{
		StatusCode: cmp.Or(a.status, http.StatusOK), Header: a.header, Request: req,
		Body: io.NopCloser(strings.NewReader(a.body)),
	}, nil
}

func toJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t testing.TB, what string, got, want T, options ...gocmp.Option) {
	t.Helper()
	if diff := gocmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func equalJSON(t testing.TB, what string, got []byte, want string) {
	t.Helper()
	var a, b any
	if err := cmp.Or(json.Unmarshal(got, &a), json.Unmarshal([]byte(want), &b)); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	equal(t, what, a, b)
}

// wantKind returns the error, which must be a cloud.Error of that kind.
func wantKind(t testing.TB, err error, kind cloud.ErrorKind) *cloud.Error {
	t.Helper()
	failure, ok := err.(*cloud.Error) //nolint:errorlint // The contract is the type itself.
	if !ok || failure == nil || failure.Kind != kind {
		t.Fatalf("got the error %v, want a *cloud.Error of the kind %q", err, kind)
	}
	return failure
}

// readBack is a body as Azure would return it for the resource.
func readBack(id cloud.ID, body []byte) answer {
	return answer{body: `{"id":"` + string(id) + `",` + string(bytes.TrimPrefix(body, []byte("{")))}
}

func instanceOf(name string) cloud.ID { return idOf(cloud.TypeInstance, "web", name) }

// everyCall makes each request that the backend has, with valid input.
func everyCall(ctx context.Context, c *Cloud) (reads, writes map[string]func() error) {
	template := cloud.Template{Size: "Standard_D2s_v5", SubnetID: "/subnet"}
	set := cloud.ScaleSet{ID: setID, Location: "westeurope", Capacity: new(1), Template: &template, Raw: []byte(`{"sku":{}}`)}
	return map[string]func() error{
			"GetScaleSet":   func() error { return errOf(c.GetScaleSet(ctx, setID)) },
			"ListScaleSets": func() error { return errOf(c.ListScaleSets(ctx, "rapid")) },
			"ListInstances": func() error { return errOf(c.ListInstances(ctx, setID)) },
			"GetInstance":   func() error { return errOf(c.GetInstance(ctx, instanceOf("1"))) },
			"ListVMs":       func() error { return errOf(c.ListVMs(ctx, cloud.VMQuery{Group: "rapid", WithStatus: true})) },
			"GetVM":         func() error { return errOf(c.GetVM(ctx, vmID)) },
			"ListParts":     func() error { return errOf(c.ListParts(ctx, "rapid", cloud.TypeNIC)) },
			"GetPart":       func() error { return errOf(c.GetPart(ctx, nicID)) },
			"GetCluster":    func() error { return errOf(c.GetCluster(ctx, clusterID)) },
			"GetAgentPool":  func() error { return errOf(c.GetAgentPool(ctx, poolID)) },
			"ListSizes":     func() error { return errOf(c.ListSizes(ctx, "westeurope")) },
			"ListQuotas":    func() error { return errOf(c.ListQuotas(ctx, "westeurope")) },
			"Poll":          func() error { return errOf(c.Poll(ctx, pollPath)) },
		}, map[string]func() error{
			"CreateScaleSet":  func() error { return errOf(c.CreateScaleSet(ctx, set)) },
			"UpdateScaleSet":  func() error { return errOf(c.UpdateScaleSet(ctx, set, cloud.ScaleSetChange{Capacity: new(2)})) },
			"DeleteScaleSet":  func() error { return errOf(c.DeleteScaleSet(ctx, setID)) },
			"DeleteInstances": func() error { return errOf(c.DeleteInstances(ctx, setID, []cloud.ID{instanceOf("1")})) },
			"CreateVM": func() error {
				return errOf(c.CreateVM(ctx, cloud.NewVM{ID: vmID, Location: "westeurope", NIC: nicID, Template: template}))
			},
			"DeleteVM":     func() error { return errOf(c.DeleteVM(ctx, vmID)) },
			"TagVM":        func() error { return errOf(c.TagVM(ctx, cloud.VM{ID: vmID}, nil)) },
			"CreatePart":   func() error { return errOf(c.CreatePart(ctx, cloud.NewPart{ID: ipID, Location: "westeurope"})) },
			"DeletePart":   func() error { return errOf(c.DeletePart(ctx, nicID)) },
			"TagPart":      func() error { return errOf(c.TagPart(ctx, cloud.Part{ID: nicID}, nil)) },
			"PutAgentPool": func() error { return errOf(c.PutAgentPool(ctx, nil, cloud.AgentPool{ID: poolID})) },
			"DeleteAgentPool": func() error {
				return errOf(c.ActOnAgentPool(ctx, poolID, cloud.AgentPoolAction{Verb: cloud.DeleteAgentPool}))
			},
		}
}
