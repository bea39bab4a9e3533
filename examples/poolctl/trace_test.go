package main

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// traceKeys are the keys of each kind of event, but for a request's optional page.
var traceKeys = map[string]string{
	"request": "event method path status t",
	"fault":   "event name t",
	"change":  "event t",
	"end":     "event outcome reason resources t",
}

// record is what a trace says of the time after the change. It is read from the
// file alone, with none of the code that wrote it.
type record struct {
	outcome, reason string
	resources       []string
	// images counts the VMs that are left at the end, by image.
	images                 map[string]int
	peak, fewestReady      int
	created, lateWrites    int
	deletedUndrained, left int
	faults                 map[string]int
}

type traceLine struct {
	T                                               float64
	Event, VM, Image, Method, Name, Outcome, Reason string
	Resources                                       []string
}

// simulated runs poolctl simulate and reads its trace.
func simulated(t *testing.T, status int, args ...string) record {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	poolctl(t, "", append([]string{"simulate", "--trace", path}, args...)...).want(t, status, "Peak VMs")
	r := record{images: map[string]int{}, faults: map[string]int{}, fewestReady: 1 << 30}
	last, images, served := map[string]string{}, map[string]string{}, map[string]bool{}
	changed, now := false, 0.0
	for text := range strings.Lines(readFile(t, path)) {
		e := decode[traceLine](t, text)
		checkKeys(t, e.Event, text)
		if e.T < now {
			t.Fatalf("time runs backward at %s", text)
		}
		now = e.T
		switch {
		case r.outcome != "":
			if e.Event == "request" && e.Method != http.MethodGet || e.VM != "" {
				r.lateWrites++
			}
			continue
		case e.Event == "change":
			changed = true
		case e.Event == "end":
			r.outcome, r.reason, r.resources = e.Outcome, e.Reason, e.Resources
		case e.Event == "fault":
			r.faults[e.Name]++
		case e.Event == "created" && changed:
			r.created++
		case e.Event == "ready" && strings.HasPrefix(last[e.VM], "drain"):
			continue // A cordoned Node does not serve.
		case e.Event == "ready":
			served[e.VM] = true
		case e.Event == "deleting" && served[e.VM] && last[e.VM] != "drained":
			r.deletedUndrained++
		}
		if e.Event == "deleted" || e.Event == "evicted" {
			delete(last, e.VM)
		} else if e.VM != "" {
			last[e.VM], images[e.VM] = e.Event, e.Image
		}
		if changed {
			states := map[string]int{}
			for _, state := range last {
				states[state]++
			}
			r.peak = max(r.peak, len(last))
			r.fewestReady = min(r.fewestReady, states["ready"]+states["released"])
		}
	}
	for vm := range last {
		r.images[images[vm]]++
	}
	r.left = len(last)
	if !changed || r.outcome == "" || r.deletedUndrained > 0 || r.outcome == "done" && r.lateWrites > 0 {
		t.Fatalf("changed %t, outcome %q, %d deleted undrained, %d late writes", changed, r.outcome, r.deletedUndrained, r.lateWrites)
	}
	return r
}

func checkKeys(t *testing.T, event, text string) {
	t.Helper()
	keys := decode[map[string]any](t, text)
	want, special := traceKeys[event]
	if !special {
		want = "event image size t vm zone"
	} else if event == "request" {
		delete(keys, "page")
	}
	if got := strings.Join(slices.Sorted(maps.Keys(keys)), " "); got != want {
		t.Fatalf("the keys are %s, want %s", got, want)
	}
}

// within fails the test unless the run ended with that many VMs and kept its bounds.
func (r record) within(t *testing.T, left, fewestReady, peak int) record {
	t.Helper()
	if r.left != left || r.fewestReady < fewestReady || r.peak > peak {
		t.Errorf("%d VMs left, %d to %d meanwhile; want %d, and %d to %d", r.left, r.fewestReady, r.peak, left, fewestReady, peak)
	}
	return r
}

func (r record) allOn(t *testing.T, version string) {
	t.Helper()
	for image, count := range r.images {
		if !strings.HasSuffix(image, version) {
			t.Errorf("%d VMs are on %s, want %s", count, image, version)
		}
	}
}
