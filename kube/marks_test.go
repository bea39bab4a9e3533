package kube_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/azpool/azpool/cloud"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

var bothMarks = cloud.Marks{Outdated: true, Shielded: true}

// settings is all that a pool may write on a Node.
func settings(t *testing.T, node *corev1.Node) string {
	t.Helper()
	text, err := yaml.Marshal(struct {
		Annotations   map[string]string `json:"annotations,omitempty"`
		Labels        map[string]string `json:"labels,omitempty"`
		Taints        []corev1.Taint    `json:"taints,omitempty"`
		Unschedulable bool              `json:"unschedulable,omitempty"`
	}{node.Annotations, node.Labels, node.Spec.Taints, node.Spec.Unschedulable})
	must(t, err)
	return string(text)
}

func setByOthers(node *corev1.Node) {
	node.Spec.Unschedulable = true
	node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true")
}

// A newer version must read the marks of an older one, so this file may only grow.
func TestMarksKeepTheirSpelling(t *testing.T) {
	var got strings.Builder
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		record := func(title string) { fmt.Fprintf(&got, "--- # %s\n%s", title, settings(t, r.stored())) }
		must(t, r.Mark(t.Context(), web, r.observed(), cloud.Marks{Shielded: true}))
		record("shielded")
		must(t, r.Mark(t.Context(), web, r.observed(), cloud.Marks{Outdated: true}))
		record("outdated")
		r.wantDrain("")
		record("outdated and draining")
		must(t, r.Release(t.Context(), web, r.observed()))
		record("released")
	})
	const golden = "testdata/marks.yaml"
	if *update {
		must(t, os.WriteFile(golden, []byte(got.String()), 0o644))
	}
	want, err := os.ReadFile(golden)
	must(t, err)
	equal(t, golden, string(want), got.String())
}

// The first version took a Node out of load balancers with the cordon.
func TestADrainThatTheFirstVersionBeganGoesOn(t *testing.T) {
	begun := func(n *corev1.Node) {
		n.Spec.Unschedulable = true
		n.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
		n.Annotations = map[string]string{
			"azpool/drain-started": joined.Format(time.RFC3339), "azpool/pool": "prod/web", "azpool/undo": "cordon,load-balancers",
		}
	}
	for name, test := range map[string]struct {
		objects  []client.Object
		waiting  string
		excluded bool
	}{
		"empty":      {excluded: true},
		"with a pod": {objects: objects(pod("cart-1")), waiting: "pod shop/cart-1 is terminating"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, append(test.objects, node("a", begun)), func(t *testing.T, r *rig) {
				r.wantDrain(test.waiting)
				equal(t, "drain start", joined, r.observed().DrainStarted)
				equal(t, "out of load balancers", test.excluded, metav1.HasLabel(r.stored().ObjectMeta, corev1.LabelNodeExcludeBalancers))
				must(t, r.Release(t.Context(), web, r.observed()))
				equal(t, "the released Node", "{}\n", settings(t, r.stored()))
			})
		})
	}
}

func TestReleaseLeavesWhatOthersSet(t *testing.T) {
	for _, cacheKnows := range []bool{true, false} {
		scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
			r.edit(setByOthers)
			if cacheKnows {
				r.sync()
			}
			before := settings(t, r.stored())
			must(t, r.Mark(t.Context(), web, r.observed(), bothMarks))
			r.wantDrain("")
			equal(t, "marks", bothMarks, r.observed().Marks)
			equal(t, "cordoned by someone else", true, r.observed().Cordoned)

			must(t, r.Release(t.Context(), web, r.observed()))
			equal(t, "the Node", before, settings(t, r.stored()))
		})
	}
}

func TestReleaseRemovesMarksWhoseWriteWasNeverAnswered(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		r.failOn("patch", errLostReply)
		_, err := r.Drain(t.Context(), web, vmNamed("a"))
		wantError(t, err, "lost")
		equal(t, "cordoned", true, r.stored().Spec.Unschedulable)
		r.fail = nil
		must(t, r.Release(t.Context(), web, r.observed()))
		equal(t, "the Node", "{}\n", settings(t, r.stored()))
	})
}

func TestRepeatedCallsWriteOnce(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		a := r.observed()
		for range 3 {
			must(t, r.Mark(t.Context(), web, a, bothMarks))
		}
		r.wantRequests("patch Node")
		for range 2 {
			must(t, r.Release(t.Context(), web, a))
		}
		r.wantRequests("get Node", "patch Node", "get Node")
		for range 2 {
			must(t, r.Forget(t.Context(), web, a))
		}
		must(t, r.Mark(t.Context(), web, a, bothMarks))
		r.wantRequests("get Node", "delete Node", "get Node")
	})
}

func TestClearingMarksKeepsADrain(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		r.wantDrain("")
		draining := settings(t, r.stored())
		equal(t, "cordoned by someone else", false, r.observed().Cordoned)
		must(t, r.Mark(t.Context(), web, r.observed(), bothMarks))
		must(t, r.Mark(t.Context(), web, r.observed(), cloud.Marks{}))
		equal(t, "the Node", draining, settings(t, r.stored()))
	})
}

func TestAnotherPoolsMarksAreLeftAlone(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		_, err := r.Drain(t.Context(), cloud.PoolRef{Owner: "prod", Pool: "db"}, vmNamed("a"))
		must(t, err)
		before, a := settings(t, r.stored()), r.observed()
		equal(t, "drain start", time.Time{}, a.DrainStarted)
		equal(t, "cordoned by someone else", true, a.Cordoned)

		must(t, r.Release(t.Context(), web, a))
		wantError(t, r.Mark(t.Context(), web, a, bothMarks), "marks of pool prod/db")
		equal(t, "the Node", before, settings(t, r.stored()))
	})
}

func TestAWriteThatKeepsLosingEnds(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		conflict := apierrors.NewConflict(corev1.Resource("nodes"), "a", errLostReply)
		r.failOn("patch", conflict)
		wantError(t, r.Mark(t.Context(), web, r.observed(), bothMarks), "patch Node a")
		r.failOn("delete", conflict)
		wantError(t, r.Forget(t.Context(), web, r.observed()), "delete Node a")
	})
}

func TestForgetLeavesASuccessor(t *testing.T) {
	takeOver := func(n *corev1.Node) { n.Status.NodeInfo.SystemUUID = vmNamed("successor").UID }
	for name, succeed := range map[string]func(*rig){
		"a new Node of the name": func(r *rig) {
			r.remove(node("a"))
			r.create(node("a", func(n *corev1.Node) { n.CreationTimestamp.Time = epoch }))
		},
		"a new kubelet on the old Node": func(r *rig) { r.edit(takeOver) },
		"between the read and the deletion": func(r *rig) {
			r.fail = func(request string) error {
				if request == "delete Node" {
					r.edit(takeOver)
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
				predecessor := r.observed()
				succeed(r)
				must(t, r.Forget(t.Context(), web, predecessor))
				if r.stored() == nil {
					t.Error("the successor's Node was deleted")
				}
			})
		})
	}
}
