package pool_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

const secretMarker = "Hunter2-marker"

func plantSecrets(t *cloud.Template, kind pool.Kind, version string) {
	secret := secretMarker + version
	t.Overrides = []cloud.Override{{Patch: fmt.Appendf(nil, `{"properties": {"licenseType": %q}}`, secret)}}
	if kind == pool.KindAKS {
		return
	}
	t.OS, t.SSHPublicKeys, t.BootstrapRevision = cloud.Windows, nil, "v1"
	t.AdminPassword, t.CustomData, t.UserData = cloud.Secret(secret), cloud.Secret(secret), cloud.Secret(secret)
	t.Overrides = append(t.Overrides, cloud.Override{Patch: t.Overrides[0].Patch, ReplacesNodes: true})
}

// secretIn returns the surroundings of the marker in any spelling that fmt or JSON gives it.
func secretIn(text string) string {
	spellings := []string{
		secretMarker, strings.ToLower(secretMarker), hex.EncodeToString([]byte(secretMarker)),
		strings.Trim(fmt.Sprintf("%d", []byte(secretMarker)), "[]"), strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%#v", []byte(secretMarker)), "[]byte{"), "}"),
	}
	for shift := range 3 {
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(secretMarker[shift:][:12])))
	}
	for _, spelling := range spellings {
		if i := strings.Index(text, spelling); i >= 0 {
			return text[max(0, i-100):min(len(text), i+100)]
		}
	}
	return ""
}

func TestSecretsAppearInNoOutput(t *testing.T) {
	pooltest.Each(t, fourKinds, 2, func(t *testing.T, r *pooltest.Rig) {
		sink := attachTelemetrySink(t, r)
		r.Sim.ExpectSecret(secretMarker)
		check := func(what string, value any) {
			text, _ := json.Marshal(value)
			if found := secretIn(fmt.Sprintf("%s %+v", text, value)); found != "" {
				t.Fatalf("the secret is in %s: %s", what, found)
			}
		}
		watched := func(pass func() pool.Result) func() pool.Result {
			return func() pool.Result {
				check("a result", pass())
				check("an error", r.Err)
				return r.Last
			}
		}
		settle := func() {
			plan, err := r.Manager.Plan(t.Context(), r.Spec, r.Status)
			check("a plan", []any{plan, err})
			r.Sim.Inject(fake.FailRequests(fake.Requests{Match: fake.Request.IsWrite, Times: 1}, http.StatusBadRequest, "InvalidParameter"))
			r.Repeat(watched(r.Pass), "done", func() bool { return r.Last.Done })
			check("the tags", tagsByResource(t, r))
			r.Sim.Advance(time.Minute)
		}

		plantSecrets(&r.Spec.Template, r.Spec.Kind, "1")
		settle()
		r.Spec.PreviousTemplate = r.Spec.Template.DeepCopy()
		plantSecrets(&r.Spec.Template, r.Spec.Kind, "2")
		settle()
		if r.Spec.Kind != pool.KindAKS && secretIn(string(r.VMs()[0].Template.CustomData)) == "" {
			t.Error("the secret never reached a VM")
		}
		r.Repeat(watched(r.DeletePass), "deleted", func() bool { return r.Last.Done })

		check("the logs", sink.logs.String())
		check("the spans", tracetest.SpanStubsFromReadOnlySpans(sink.spans.Ended()))
		check("the metrics", sink.metrics())
	})
}

func TestGuestFailureShowsNoRotatedToken(t *testing.T) {
	const guestFailure = "OS Provisioning failed for VM 'web' due to an internal error:"
	pooltest.Each(t, pooltest.RolledKinds, 2, func(t *testing.T, r *pooltest.Rig) {
		scene{r}.editVMs(func(vm *cloud.VM) {
			if vm.FailureCode != "" {
				vm.FailureMessage = guestFailure + " cannot join with " + secretMarker
			}
		})
		sink := attachTelemetrySink(t, r)
		r.Spec.Template.CustomData, r.Spec.Template.BootstrapRevision = "join with "+secretMarker, "v1"
		r.Sim.Inject(fake.FailCreates(2, "OSProvisioningInternalError"))
		r.Until("creating", func() bool { return r.Made() == 2 })

		r.Spec.Template.CustomData = "another token"
		r.Restart()
		var shown strings.Builder
		r.Until("done", func() bool {
			fmt.Fprintf(&shown, "%+v %v\n", r.Last, r.Err)
			return r.Last.Done
		})
		for _, text := range []string{shown.String(), sink.logs.String()} {
			if found := secretIn(text); found != "" {
				t.Errorf("the old token shows: %s", found)
			}
			mentions(r, text, "OSProvisioningInternalError", guestFailure)
		}
	})
}

func TestRefusalOfASecretDoesNotQuoteIt(t *testing.T) {
	long := cloud.Secret(strings.Repeat(secretMarker, 10_000))
	patch := func(text string) func(*cloud.Template) {
		return func(t *cloud.Template) { t.Overrides = []cloud.Override{{Patch: fmt.Appendf(nil, text, secretMarker)}} }
	}
	for i, damage := range []func(*cloud.Template){
		func(t *cloud.Template) { t.CustomData, t.UserData, t.AdminPassword = long, long, long },
		func(t *cloud.Template) { t.OS, t.AdminPassword = cloud.Windows, secretMarker+"\n" },
		func(t *cloud.Template) { t.SSHPublicKeys = []string{secretMarker} },
		func(t *cloud.Template) { t.BootDiagnostics.StorageURI = "https://logs.example/?sig=" + secretMarker },
		patch(`{"a": %s}`), patch(`[%q]`), patch(`{"name": %q}`),
	} {
		for _, kind := range fourKinds {
			r := pooltest.New(t, pooltest.Spec(kind, 1), nil)
			damage(&r.Spec.Template)
			if r.Pass(); r.Err == nil || secretIn(r.Describe()) != "" {
				t.Errorf("case %d on %s: %.500s", i, kind, r.Describe())
			}
		}
	}
}

func TestPrintedSpecHidesItsSecrets(t *testing.T) {
	spec := pooltest.Spec(pool.KindUniform, 1)
	plantSecrets(&spec.Template, spec.Kind, "1")
	spec.PreviousTemplate = spec.Template.DeepCopy()

	for _, value := range []any{spec, &spec, spec.Template, spec.PreviousTemplate} {
		var out bytes.Buffer
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("spec", "spec", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("spec", "spec", value)
		if found := secretIn(out.String()); found != "" || strings.Count(out.String(), spec.Template.Size) < 7 {
			t.Errorf("%T shows its secret, or not its size: %s", value, found)
		}
	}
	var out bytes.Buffer
	if slog.New(slog.NewJSONHandler(&out, nil)).Info("override", "override", spec.Template.Overrides[0]); secretIn(out.String()) != "" {
		t.Errorf("an override shows its patch: %s", &out)
	}
	if stored, _ := json.Marshal(spec); bytes.Count(stored, []byte(secretMarker)) != 10 {
		t.Errorf("JSON must keep the secrets, so that a spec can be stored: %s", stored)
	}
}
