package kube_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/kube"
)

const (
	podsPerNode = 20
	apps        = 200
)

// crowded is a cluster whose every pod is held by one of a namespace's many budgets.
func crowded(b *testing.B, nodes int) (*rig, []cloud.VM) {
	r := newRig(b, atOnce)
	r.start()
	r.create(node("a"))
	r.sync()
	vms := []cloud.VM{vmNamed("a")}
	for i := range nodes {
		if i > 0 {
			vms = append(vms, vmNamed(fmt.Sprint("n", i)))
			must(b, r.informers["Node"].GetIndexer().Add(node(vms[i].Name)))
		}
		for j := range podsPerNode {
			name := fmt.Sprintf("app%d-%d", (i*podsPerNode+j)%apps, i)
			must(b, r.informers["Pod"].GetIndexer().Add(pod(name, func(p *corev1.Pod) { p.Spec.NodeName = vms[i].Name })))
		}
	}
	for i := range apps {
		app := fmt.Sprint("app", i)
		must(b, r.informers["PodDisruptionBudget"].GetIndexer().Add(budget(app, app, 0)))
	}
	r.failOn("evict", apierrors.NewTooManyRequests("the budget is spent", 0))
	return r, vms
}

func BenchmarkCluster(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprintf("nodes=%d,pods=%d", nodes, nodes*podsPerNode), func(b *testing.B) {
			r, vms := crowded(b, nodes)
			for _, size := range slices.Compact([]int{100, nodes / 5}) {
				b.Run(fmt.Sprint("Observe/pool=", size), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						if found, err := r.Observe(b.Context(), web, vms[:size]); err != nil || len(found) != size {
							b.Fatal(len(found), err)
						}
					}
				})
			}
			b.Run("BlockedDrainStep", func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if progress, err := r.Drain(b.Context(), web, vms[0]); err != nil || progress.Done {
						b.Fatal(progress, err)
					}
				}
			})
		})
	}
}

// ordinary gives a pod the bulk of one that a Deployment made and a kubelet runs.
func ordinary(p *corev1.Pod) {
	p.ManagedFields = []metav1.ManagedFieldsEntry{
		{Manager: "kube-controller-manager", FieldsV1: metav1.NewFieldsV1(strings.Repeat(" ", 1500))},
		{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(strings.Repeat(" ", 700))},
	}
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "cart"}}
	p.Spec.Containers[0].Env = make([]corev1.EnvVar, 10)
	p.Spec.Volumes = make([]corev1.Volume, 2)
	p.Spec.Tolerations = make([]corev1.Toleration, 2)
	p.Status.Conditions = append(p.Status.Conditions, make([]corev1.PodCondition, 4)...)
	p.Status.ContainerStatuses = make([]corev1.ContainerStatus, 1)
}

func BenchmarkPodMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, trim := range []bool{false, true} {
		b.Run(fmt.Sprint("trim=", trim), func(b *testing.B) {
			for b.Loop() {
				pods := make([]any, 100_000)
				before := heap()
				for i := range pods {
					if pods[i] = pod(fmt.Sprint("cart-", i), ordinary); trim {
						pods[i], _ = kube.Trim(pods[i])
					}
				}
				b.ReportMetric((heap()-before)/1e6, "MB/100000pods")
				runtime.KeepAlive(pods)
			}
		})
	}
}
