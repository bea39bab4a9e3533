package pool_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/golden"
	"github.com/azpool/azpool/internal/pooltest"
	"github.com/azpool/azpool/pool"
)

// goldenMasks replace what depends on timing or wording with a constant of the same format.
var goldenMasks = map[*regexp.Regexp]string{
	regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`):    "2020-01-01T00:00:00Z",
	regexp.MustCompile(`@[0-9a-z]{12}\b`):                            "@bzrh9f1sw000",
	regexp.MustCompile(`(intent\\":\\")[0-9a-f]{8}`):                 "${1}00000000",
	regexp.MustCompile(`,1\d{18},`):                                  ",1577836800000000000,",
	regexp.MustCompile(`"1\d{9}"`):                                   `"1577836800"`,
	regexp.MustCompile(`(\\"(?:message|halted)\\":\\")[^"]*(\\")`):   "${1}text${2}",
	regexp.MustCompile(`("message":")(?:[^"\\]|\\.)*(","lastTrans)`): "${1}text${2}",
}

func checkGolden(t *testing.T, name string, value any) {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	for pattern, constant := range goldenMasks {
		text = pattern.ReplaceAll(text, []byte(constant))
	}
	golden.JSON(t, name, json.RawMessage(text))
}

func readManualPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join("..", "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// goldenStates each bring a converged pool of three to a state in which it stays.
var goldenStates = map[string]func(r *pooltest.Rig){
	"at-rest": func(r *pooltest.Rig) { r.For(time.Hour) },
	"mid-rollout": func(r *pooltest.Rig) {
		r.Sim.Inject(fake.StuckDrain(1))
		r.Spec.Template.Image = pooltest.ImageB
		r.For(12 * time.Minute)
	},
	"halted": func(r *pooltest.Rig) {
		r.Sim.Inject(fake.BadImage(pooltest.ImageB))
		r.Spec.Template.Image, r.Spec.Rollout.Canary = pooltest.ImageB, 1
		r.Stall(pool.ReasonHalted)
		r.For(time.Hour)
	},
}

func TestStatusFormat(t *testing.T) {
	for name, reach := range goldenStates {
		t.Run(name, func(t *testing.T) {
			r := pooltest.New(t, pooltest.Spec(pool.KindUniform, 3), nil)
			r.Converge()
			reach(r)
			checkGolden(t, "status-"+name+".json", r.Status)
		})
	}
	t.Run("agent-pool", func(t *testing.T) {
		r := pooltest.New(t, pooltest.Spec(pool.KindAKS, 3), nil)
		r.Converge()
		r.For(time.Hour)
		checkGolden(t, "status-agent-pool.json", r.Status)
	})
}

// tagsByResource reads the tags of all that the pool names itself, by type and name.
func tagsByResource(t *testing.T, r *pooltest.Rig) map[string]cloud.Tags {
	t.Helper()
	all := map[string]cloud.Tags{}
	for _, id := range r.Sim.Leaks(r.Ref()) {
		var tags cloud.Tags
		var err error
		switch {
		case id.Is(cloud.TypeAgentPool):
			var got cloud.AgentPool
			got, err = r.Sim.GetAgentPool(t.Context(), id)
			tags = got.Template.Tags
		case id.Is(cloud.TypeScaleSet) && r.Spec.Kind != pool.KindAKS:
			var got cloud.ScaleSet
			got, err = r.Sim.GetScaleSet(t.Context(), id)
			tags = got.Tags
		case r.Spec.Kind == pool.KindUniform || r.Spec.Kind == pool.KindAKS:
			continue
		case id.Is(cloud.TypeVM):
			var got cloud.VM
			got, err = r.Sim.GetVM(t.Context(), id)
			tags = got.Tags
		default:
			var got cloud.Part
			got, err = r.Sim.GetPart(t.Context(), id)
			tags = got.Tags
		}
		if err != nil {
			t.Fatal(err)
		}
		all[strings.ToLower(string(id.Type()))+" "+id.Name()] = tags
	}
	return all
}

// Names and tags are how a later release finds the pools of this one.
func TestNamesAndTagsFormat(t *testing.T) {
	page := readManualPage(t, "spec.md")
	check := func(t *testing.T, name string, r *pooltest.Rig) {
		all := tagsByResource(t, r)
		checkGolden(t, "tags-"+strings.ToLower(name)+".json", all)
		for _, tags := range all {
			for key := range tags {
				if strings.HasPrefix(key, cloud.TagPrefix) && !strings.Contains(page, "`"+key+"`") {
					t.Errorf("docs/spec.md does not list the tag %s", key)
				}
			}
		}
	}
	pooltest.Each(t, fourKinds, 1, func(t *testing.T, r *pooltest.Rig) {
		r.Spec.Template.Tags = cloud.Tags{"team": "search"}
		if r.Spec.Kind == pool.KindMachines {
			r.Spec.Zones, r.Spec.Template.PublicIP, r.Spec.Template.DataDisks = nil, true, []cloud.DataDisk{{LUN: 2, SizeGB: 16}}
		}
		r.Converge()
		check(t, string(r.Spec.Kind), r)
	})
	t.Run("rollout beside an autoscaler", func(t *testing.T) {
		r := pooltest.New(t, pooltest.Spec(pool.KindUniform, 3), nil)
		r.Spec.ExternalScaling, r.Spec.Template.Tags = true, cloud.Tags{"cluster-autoscaler-enabled": "true"}
		r.Converge()
		goldenStates["mid-rollout"](r)
		check(t, "autoscaled", r)
	})
}
