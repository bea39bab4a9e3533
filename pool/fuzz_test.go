package pool_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// The rig fails these tests on a panic or a broken promise.

func FuzzSpec(f *testing.F) {
	for _, kind := range fourKinds {
		spec := pooltest.Spec(kind, 2)
		plain, _ := json.Marshal(spec)
		f.Add(plain)

		plantSecrets(&spec.Template, kind, "1")
		spec.Remove, spec.Template.Spot, spec.Template.Tags = []string{"a"}, &cloud.Spot{MaxPrice: "0.5"}, cloud.Tags{"a": "b"}
		if kind != pool.KindAKS {
			spec.PreviousTemplate = spec.Template.DeepCopy()
			spec.Rollout = pool.Rollout{MaxSurge: "50%", Step: 1, Canary: 1, Soak: "1m", Windows: []pool.Window{{Start: "0 2 * * SAT", Duration: "4h"}}}
		}
		rich, _ := json.Marshal(spec)
		f.Add(rich)
	}
	f.Add([]byte(`{"kind": "aks", "existing": {"ids": [""]}, "previousTemplate": {"overrides": [{}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var spec pool.Spec
		if json.Unmarshal(text, &spec) != nil {
			return
		}
		runAnySpec(t, spec)
	})
}

// runAnySpec requires that a spec is refused before any request, or else keeps the pool going.
func runAnySpec(t *testing.T, spec pool.Spec) {
	faults := faultedFields(t, spec.Validate())
	// The world has the cluster that the seeds name.
	r := pooltest.New(t, pooltest.Spec(pool.KindAKS, 0), nil)
	r.Spec = spec
	if r.Pass(); len(faults) > 0 && (r.Err == nil || r.Sim.Counts().Requests > 0) {
		t.Fatalf("faults in %v, and yet %s", faults, r.Describe())
	}
	for _, pass := range []func() pool.Result{r.Pass, r.Pass, r.DeletePass} {
		if r.Last.RequeueAfter <= 0 {
			t.Fatalf("asks for no further pass: %s", r.Describe())
		}
		r.Sim.Advance(time.Minute)
		pass()
	}
}

func TestOddValueInAnyFieldIsNoPanic(t *testing.T) {
	for _, kind := range fourKinds {
		spec := pooltest.Spec(kind, 1)
		eachSpecField("", reflect.ValueOf(&spec).Elem(), func(path string, v reflect.Value) {
			if strings.HasPrefix(path, "previousTemplate.") && path != "previousTemplate.size" {
				return
			}
			for _, text := range []string{`null`, `""`, `"1"`, `"/\u0000é%s"`, `-1`, `2147483647`, `true`, `[""]`, `["1"]`, `{"": ""}`} {
				if v.SetZero(); json.Unmarshal([]byte(text), v.Addr().Interface()) == nil {
					t.Run(fmt.Sprintf("%s/%s=%s", kind, path, text), func(t *testing.T) { runAnySpec(t, spec) })
				}
			}
		})
	}
}

func FuzzStatus(f *testing.F) {
	files, _ := filepath.Glob("testdata/status-*.json")
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text, "", uint8(0))
		f.Add(text, "", uint8(i))
	}
	memo, err := os.ReadFile("testdata/memo.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(`{}`), string(memo), uint8(0))
	f.Add([]byte(`{"counts": {"total": -1}}`), `{"home": "prod/prod-cluster/workers/Machines", "sets": ["", "../x"], "backoff": {"failures": -9}}`, uint8(1))
	f.Fuzz(func(t *testing.T, text []byte, memo string, kind uint8) {
		var status pool.Status
		if json.Unmarshal(text, &status) != nil {
			return
		}
		if memo != "" {
			status.Memo = memo
		}
		r := pooltest.New(t, pooltest.Spec(fourKinds[int(kind)%len(fourKinds)], 3), nil)
		r.Converge()
		r.Restart()
		r.Status = status
		r.For(5 * time.Minute)
		if made, left := r.Made(), len(r.VMs()); made != 3 || left != 3 {
			t.Fatalf("the status led to %d VMs, of which %d are left", made, left)
		}
	})
}
