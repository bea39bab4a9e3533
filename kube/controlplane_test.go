//go:build controlplane

package kube_test

import (
	"context"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/kube"
	"github.com/azpool/azpool/kube/kubetest"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 3*time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func TestANodesLifeOnARealAPIServer(t *testing.T) {
	ctx := t.Context()
	plane, err := kubetest.Start()
	must(t, err)
	t.Cleanup(func() { must(t, plane.Stop()) })
	c, err := cluster.New(plane.Config, func(o *cluster.Options) { o.Cache = cache.Options{DefaultTransform: kube.Trim} })
	must(t, err)
	nodes, err := kube.New(ctx, c, nil)
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := c.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	c.GetCache().WaitForCacheSync(ctx)
	api, err := client.New(plane.Config, client.Options{})
	must(t, err)
	r := &rig{t: t, api: api, Nodes: nodes}
	drainsTo := func(waiting string) {
		t.Helper()
		eventually(t, "the drain says "+waiting, func() bool {
			progress, err := nodes.Drain(ctx, web, vmNamed("a"))
			must(t, err)
			return progress == cloud.DrainProgress{Done: waiting == "", Waiting: waiting}
		})
	}

	// A VM that has not joined is drained.
	r.wantDrain("")
	_, err = kubetest.Join(ctx, api, vmNamed("a"), joined, nil)
	must(t, err)
	pristine := settings(t, r.stored())

	logs := pod("logs")
	logs.Spec.NodeName = ""
	quorum := budget("quorum", "db", 0)
	quorum.Spec.MinAvailable = new(intstr.FromInt32(1))
	r.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, quorum,
		pod("db-0", func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(2)) }),
		&appsv1.DaemonSet{ObjectMeta: daemonSet("logs").ObjectMeta, Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: logs.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: logs.Labels}, Spec: logs.Spec},
		}})
	runningPods := func() (n int) {
		var pods corev1.PodList
		must(t, api.List(ctx, &pods))
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				n++
			}
		}
		return n
	}
	eventually(t, "both pods run", func() bool {
		must(t, kubetest.SyncPods(ctx, api))
		return runningPods() == 2
	})

	// A blocked drain is undone without a trace.
	drainsTo("pod shop/db-0 is held by disruption budget shop/quorum")
	must(t, nodes.Mark(ctx, web, r.observed(), bothMarks))
	equal(t, "marks", bothMarks, r.observed().Marks)
	equal(t, "cordoned", true, r.stored().Spec.Unschedulable)
	must(t, nodes.Release(ctx, web, r.observed()))
	equal(t, "the released Node", pristine, settings(t, r.stored()))
	equal(t, "running pods", 2, runningPods())

	// With no kubelet to end it, the evicted pod holds the drain until the Node is unready.
	must(t, api.Patch(ctx, quorum, client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"minAvailable":0}}`))))
	drainsTo("pod shop/db-0 is terminating")
	r.edit(unreachable)
	drainsTo("")
	equal(t, "running pods", 1, runningPods())

	must(t, nodes.Forget(ctx, web, r.observed()))
	equal(t, "observed Nodes", 0, len(r.observe("a")))
	equal(t, "stored Node", nil, r.stored())
}
