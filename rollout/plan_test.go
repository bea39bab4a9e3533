package rollout_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/rollout"
)

var (
	epoch      = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	threeZones = []string{"1", "2", "3"}
)

// members reads "name[@zone] trait..., ..." into machines that are Ready and current unless
// a trait says otherwise. The first is the oldest.
func members(text string) (all []rollout.Member) {
	for entry := range strings.SplitSeq(text, ",") {
		words := strings.Fields(entry)
		if len(words) == 0 {
			continue
		}
		m := rollout.Member{Running: true, Ready: true, Created: epoch.Add(time.Duration(len(all)) * time.Minute)}
		m.Name, m.Zone, _ = strings.Cut(words[0], "@")
		for _, trait := range words[1:] {
			map[string]func(){
				"old":       func() { m.Outdated = "old image" },
				"broken":    func() { m.Ready, m.Broken = false, "unready too long" },
				"dead":      func() { m.Ready, m.Running, m.Dead = false, false, "evicted" },
				"unready":   func() { m.Ready = false },
				"joining":   func() { m.Ready, m.Joining = false, true },
				"booting":   func() { m.Ready, m.Joining, m.Running = false, true, false },
				"cordoned":  func() { m.Cordoned = true },
				"deleting":  func() { m.Deleting = true },
				"draining":  func() { m.Drain = rollout.Draining },
				"blocked":   func() { m.Drain = rollout.Blocked },
				"drained":   func() { m.Drain = rollout.Drained },
				"named":     func() { m.Named = true },
				"protected": func() { m.Protected = true },
				"deferred":  func() { m.Deferred = true },
			}[trait]()
		}
		all = append(all, m)
	}
	return all
}

// outline spells a plan without its reasons. A machine in no zone is created in "*".
func outline(plan rollout.Plan) string {
	var parts []string
	for _, c := range plan.Create {
		parts = append(parts, "create "+cmp.Or(c.Zone, "*"))
	}
	for i, steps := range [][]rollout.Step{plan.Drain, plan.Continue, plan.Delete, plan.Release, plan.Defer} {
		for _, step := range steps {
			parts = append(parts, []string{"drain ", "continue ", "delete ", "release ", "defer "}[i]+step.Name)
		}
	}
	for _, w := range plan.Waits {
		parts = append(parts, map[rollout.Cause]string{
			rollout.AtPeak: "at peak", rollout.AtFloor: "at floor", rollout.OnStaircase: "on staircase", rollout.NoRoom: "no room", rollout.Staged: "staged",
			rollout.ForZones: "for zones",
		}[w.Cause])
	}
	return strings.Join(parts, ", ")
}

func budget(replicas, surge, unavailable int) rollout.Budget {
	return rollout.Budget{Replicas: replicas, MaxSurge: surge, MaxUnavailable: unavailable}
}

type planCases map[string]struct {
	in            rollout.Input
	members, want string
}

func (cases planCases) run(t *testing.T) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			tc.in.Members = members(tc.members)
			if diff := gocmp.Diff(tc.want, outline(rollout.Next(tc.in))); diff != "" {
				t.Errorf("plan for %q (-want +got):\n%s", tc.members, diff)
			}
		})
	}
}

func TestWindow(t *testing.T) {
	surge := rollout.Input{Budget: budget(2, 1, 0)}
	planCases{
		"at rest":                         {surge, "a, b", ""},
		"empty pool":                      {rollout.Input{}, "", ""},
		"grows":                           {surge, "", "create *, create *"},
		"surges before it drains":         {surge, "a old, b old", "create *, at peak, at floor"},
		"joining is not ready":            {surge, "a old, b old, c joining", "at peak, at floor"},
		"drains for a ready replacement":  {surge, "a old, b old, c", "drain a, at peak, at floor"},
		"deletes once drained":            {surge, "a old drained, b old, c", "delete a, at peak, at floor"},
		"a deleting machine holds a slot": {surge, "a old deleting, b old, c", "at peak, at floor"},
		"refills one slot of several":     {rollout.Input{Budget: budget(3, 2, 0)}, "b old draining, c old, d, e joining", "create *, continue b, at floor"},
		"drains first without surge":      {rollout.Input{Budget: budget(2, 0, 1)}, "a old, b old", "drain a, at peak, at floor"},
		"keeps a cordoned node":           {surge, "a cordoned, b", ""},
		"one cordon holds nothing up":     {surge, "a old, b cordoned, c", "drain a"},
		"more cordons do":                 {surge, "a old, b cordoned, c cordoned", "at floor"},
		"gives back what is wanted again": {surge, "a drained, b", "release a"},
		"an outage does not empty it":     {surge, "a old unready, b old unready, c joining", "at peak, at floor"},
		"a broken node waits for another": {surge, "a broken, b", "create *, at floor"},
		"a dead node goes at once":        {surge, "a dead, b", "create *, drain a"},
		"protection outranks age":         {surge, "a old protected, b", ""},
		"a name outranks protection":      {surge, "a named protected, b, c", "drain a"},
		"a name keeps the floor":          {surge, "a named, b", "create *, at floor"},
		"little room":                     {rollout.Input{Budget: budget(3, 1, 0), Room: new(1)}, "", "create *, no room"},
		"a blocked drain gives way":       {surge, "a old blocked, b old, c", "defer a, at peak, at floor"},
		"the last blocked drain goes on":  {surge, "a old blocked, b, c", "continue a"},
	}.run(t)
}

func TestVictimOrder(t *testing.T) {
	one, two := rollout.Input{Budget: budget(1, 1, 0)}, rollout.Input{Budget: budget(2, 1, 0)}
	planCases{
		"oldest":                {one, "a, b", "drain a"},
		"newest":                {rollout.Input{Budget: one.Budget, Order: rollout.Newest}, "a, b", "drain b"},
		"begun before oldest":   {one, "a, b draining", "continue b"},
		"unready before oldest": {one, "a, b unready", "drain b"},
		"newest of the unready": {two, "a, b joining, c joining", "drain c"},
		"cordoned":              {one, "a, b cordoned", "drain b"},
		"never the protected":   {one, "a protected, b", "drain b"},
		"deferred last":         {two, "a old deferred, b old, c", "drain b, at peak, at floor"},
		"by motive": {
			rollout.Input{}, "a, b old, c old unready, d broken, e dead, f named",
			"drain f, drain e, drain d, drain c, drain b, drain a",
		},
	}.run(t)
}

func TestZones(t *testing.T) {
	three := rollout.Input{Budget: budget(3, 1, 0), Zones: threeZones}
	rebalancing, placed := three, three
	rebalancing.Rebalance, placed.CloudPlaces = true, true
	planCases{
		"spreads":                          {three, "", "create 1, create 2, create 3"},
		"fills the gap":                    {three, "a@1, c@3", "create 2"},
		"leaves the choice to the cloud":   {placed, "a@1, c@3", "create *"},
		"shrinks the fullest":              {three, "a@1, b@2, c@3, d@3", "drain c"},
		"drains where the new one landed":  {placed, "a@1 old, b@2 old, c@3 old, d@2", "drain b, at peak, at floor"},
		"leaves uneven zones unless asked": {three, "a@1, b@1, c@3", ""},
		"rebalances by surge":              {rebalancing, "a@1, b@1, c@3", "create 2, at floor"},
		"keeps an old one in each zone": {
			rollout.Input{Budget: budget(6, 3, 0), Zones: threeZones, CloudPlaces: true},
			"a@1 old drained, b@1 old drained, c@2 old, d@2 old, e@3 old, f@3 old, g@1, h@2, i@3 joining",
			"delete a, at peak, for zones, at floor",
		},
		"ends the rebalance": {rebalancing, "a@1, b@1, c@3, d@2", "drain a"},
	}.run(t)
}

func TestStages(t *testing.T) {
	at := func(stage rollout.Stage, b rollout.Budget) rollout.Input {
		return rollout.Input{Budget: b, Stage: stage, Canaries: 1}
	}
	surge, stairs := budget(2, 2, 0), rollout.Input{Budget: budget(5, 5, 0), Step: 2}
	spot := stairs
	spot.Spot = true
	planCases{
		"one canary":                     {at(rollout.Canary, surge), "a old, b old", "create *, staged, staged"},
		"a ready canary drains nothing":  {at(rollout.Canary, surge), "a old, b old, c", "staged, staged"},
		"a canary gets a slot":           {at(rollout.Canary, budget(2, 0, 2)), "a old, b old", "drain a, staged, at peak, staged"},
		"holding starts nothing":         {at(rollout.Holding, surge), "a old, b old", ""},
		"holding ends a begun drain":     {at(rollout.Holding, surge), "a old drained, b old, c", "delete a"},
		"holding grows":                  {at(rollout.Holding, surge), "a old", "create *"},
		"holding does not shrink":        {at(rollout.Holding, surge), "a, b, c", "staged"},
		"halted gives old nodes back":    {at(rollout.Halted, surge), "a old draining, b old, c joining", "drain c, release a"},
		"halted makes no machine":        {at(rollout.Halted, surge), "a old", "staged"},
		"a step":                         {stairs, "", "create *, create *"},
		"the next step waits":            {stairs, "a joining, b booting", "on staircase"},
		"the next step needs no Node":    {stairs, "a joining, b joining", "create *, create *"},
		"spot does not wait for its VMs": {spot, "a booting, b booting", "create *, create *"},
	}.run(t)
}

func BenchmarkNext(b *testing.B) {
	for _, n := range []int{100, 1000} {
		in := rollout.Input{Budget: budget(n, n/4, 0), Zones: threeZones, Rebalance: true}
		var text strings.Builder
		for i := range n + n/8 {
			fmt.Fprintf(&text, "vm%d@%d %s,", i, i%3+1, []string{"old", ""}[i%2])
		}
		in.Members = members(text.String())
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				rollout.Next(in)
			}
		})
	}
}
