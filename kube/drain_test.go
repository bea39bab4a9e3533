package kube_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/kube"
)

func daemonSet(name string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

func TestDrainCordonsEvictsAndConfirms(t *testing.T) {
	elsewhere := pod("cart-2", func(p *corev1.Pod) { p.Spec.NodeName = "b" })
	scenario(t, objects(node("a"), pod("cart-1"), elsewhere), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/cart-1 is terminating")
		r.wantRequests("patch Node", "evict cart-1")
		started := r.observed().DrainStarted

		time.Sleep(time.Minute)
		r.sync()
		r.wantDrain("")
		r.wantRequests("get Node", "list PodList", "patch Node", "list VolumeAttachmentList")
		equal(t, "drain start", started, r.observed().DrainStarted)
	})
}

func TestDrainChoosesPods(t *testing.T) {
	late := func(p *corev1.Pod) { p.CreationTimestamp.Time = epoch.Add(time.Minute) }
	tolerant := func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	for name, test := range map[string]struct {
		pod     *corev1.Pod
		evicted bool
	}{
		"of a DaemonSet":              {pod("p", ofDaemonSet("logs")), false},
		"of a DaemonSet that is gone": {pod("p", ofDaemonSet("gone")), true},
		"mirror":                      {pod("p", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "1"} }), false},
		"finished":                    {pod("p", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }), false},
		"with local storage": {pod("p", func(p *corev1.Pod) {
			p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		}), true},
		"scheduled as the cordon came":       {pod("p", late), true},
		"tolerates the cordon":               {pod("p", tolerant), true},
		"came back despite the cordon":       {pod("p", tolerant, late), false},
		"came back, and its budget has room": {pod("cart", tolerant, late), false},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, objects(node("a"), daemonSet("logs"), budget("cart", "cart", 1), test.pod), func(t *testing.T, r *rig) {
				progress, err := r.Drain(t.Context(), web, vmNamed("a"))
				must(t, err)
				equal(t, "evicted", test.evicted, slices.Contains(r.requests, "evict "+test.pod.Name))
				equal(t, "done", !test.evicted, progress.Done)
			})
		})
	}
}

func TestPodsThatCameBackGoDownWithinTheirBudget(t *testing.T) {
	all := objects(node("a"), node("b"), pod("typha-1", cameBackTo("a")), pod("typha-2", cameBackTo("b")), budget("typha", "typha", 1))
	scenario(t, all, func(t *testing.T, r *rig) {
		drainB := func() {
			progress, err := r.Drain(t.Context(), web, vmNamed("b"))
			must(t, err)
			equal(t, "the first drain is done", true, progress.Done)
		}
		drainB()
		r.wantDrain(typhaIsHeld)
		drainB()
		must(t, r.Forget(t.Context(), web, r.observe("b")[0]))
		r.wantDrain(typhaIsHeld)

		r.remove(pod("typha-2"))
		r.sync()
		r.wantDrain("")
		equal(t, "evicted", false, slices.Contains(r.requests, "evict typha-1"))
	})
}

func TestDrainDoesNotTrustTheCache(t *testing.T) {
	t.Run("a pod that it lacks", func(t *testing.T) {
		scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
			r.create(pod("cart-1"))
			r.wantDrain("pod shop/cart-1 is terminating")
		})
	})
	t.Run("a Node that it lacks", func(t *testing.T) {
		scenario(t, objects(node("b"), node("c")), func(t *testing.T, r *rig) {
			r.create(node("a"), pod("cart-1"))
			r.wantDrain("pod shop/cart-1 is terminating")
			r.wantRequests("list metadata", "get Node", "patch Node", "get Node", "list PodList", "evict cart-1")
			equal(t, "draining", false, r.observed().DrainStarted.IsZero())
		})
	})
	t.Run("a provider ID that it lacks", func(t *testing.T) {
		anonymous := node("a", func(n *corev1.Node) { n.Spec.ProviderID, n.Status.NodeInfo.SystemUUID = "", "" })
		scenario(t, objects(anonymous, pod("cart-1")), func(t *testing.T, r *rig) {
			r.edit(func(n *corev1.Node) { n.Spec.ProviderID = vmNamed("a").ID.ProviderID() })
			r.wantDrain("pod shop/cart-1 is terminating")
		})
	})
	t.Run("new hardware behind a k3s Node", func(t *testing.T) {
		reused := node("a", func(n *corev1.Node) { n.Spec.ProviderID, n.Status.NodeInfo.SystemUUID = "k3s://a", vmNamed("old").UID })
		scenario(t, objects(reused, pod("cart-1")), func(t *testing.T, r *rig) {
			r.edit(func(n *corev1.Node) { n.Status.NodeInfo.SystemUUID = vmNamed("a").UID })
			r.wantDrain("pod shop/cart-1 is terminating")
		})
	})
	t.Run("only a predecessor's Node", func(t *testing.T) {
		predecessor := node("old", func(n *corev1.Node) { n.Spec.ProviderID = vmNamed("a").ID.ProviderID() })
		scenario(t, objects(predecessor), func(t *testing.T, r *rig) {
			r.create(node("a"), pod("cart-1"))
			r.wantDrain("pod shop/cart-1 is terminating")
		})
	})
	t.Run("a Node that was made again", func(t *testing.T) {
		scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
			r.remove(node("a"))
			r.create(node("a"), pod("cart-1"))
			r.wantDrain("pod shop/cart-1 is terminating")
		})
	})
	t.Run("a cordon that was lifted", func(t *testing.T) {
		scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
			r.wantDrain("")
			r.edit(func(n *corev1.Node) { n.Spec.Unschedulable = false })
			r.wantDrain("")
			equal(t, "cordoned", true, r.stored().Spec.Unschedulable)
		})
	})
	t.Run("a pod whose name was reused", func(t *testing.T) {
		scenario(t, objects(node("a"), pod("db-0")), func(t *testing.T, r *rig) {
			r.remove(pod("db-0"))
			r.create(pod("db-0", func(p *corev1.Pod) { p.Spec.NodeName = "b" }))
			r.wantDrain("pod shop/db-0 changed while it was being evicted")
			must(t, r.api.Get(t.Context(), client.ObjectKeyFromObject(pod("db-0")), &corev1.Pod{}))
		})
	})
}

func TestAVMWithoutANodeIsDrained(t *testing.T) {
	scenario(t, objects(node("a"), node("b")), func(t *testing.T, r *rig) {
		r.remove(node("a"))
		r.wantDrain("")
		equal(t, "nodes", 0, len(r.observe("a")))

		r.failOn("list metadata", errors.New("connection refused"))
		_, err := r.Drain(t.Context(), web, vmNamed("a"))
		wantError(t, err, "connection refused")
	})
}

func TestNoFailedRequestEndsADrain(t *testing.T) {
	for _, request := range []string{"list metadata", "get Node", "patch Node", "list PodList", "evict"} {
		scenario(t, nil, func(t *testing.T, r *rig) {
			r.create(node("a"), pod("cart-1"))
			r.failOn(request, apierrors.NewInternalError(errors.New("etcd is away")))
			progress, err := r.Drain(t.Context(), web, vmNamed("a"))
			wantError(t, err, "etcd is away")
			equal(t, "done after a failed "+request, false, progress.Done)
		})
	}
}

func TestAFailedListOfAttachmentsEndsNoDrain(t *testing.T) {
	scenario(t, objects(node("a")), func(t *testing.T, r *rig) {
		r.failOn("list VolumeAttachment", errors.New("connection refused"))
		_, err := r.Drain(t.Context(), web, vmNamed("a"))
		wantError(t, err, "list VolumeAttachments")
	})
}

func TestABlockedDrainNamesThePodAndTheBudgetAndRarelyAsks(t *testing.T) {
	scenario(t, objects(node("a"), pod("db-0"), pod("db-1"), pod("cart-1"), budget("quorum", "db", 0)), func(t *testing.T, r *rig) {
		const blocked = "pod shop/db-0 is held by disruption budget shop/quorum; pod shop/db-1 is held by disruption budget shop/quorum"
		r.wantDrain(blocked + "; pod shop/cart-1 is terminating")
		slices.Sort(r.requests)
		r.wantRequests("evict cart-1", "evict db-0", "evict db-1", "patch Node")
		for range 5 {
			r.sync()
			r.wantDrain(blocked)
		}
		r.wantRequests()

		r.remove(budget("quorum", "db", 0))
		r.create(budget("quorum", "db", 1))
		r.sync()
		r.wantDrain("pod shop/db-1 is held by disruption budget shop/quorum; pod shop/db-0 is terminating")
		r.wantRequests("evict db-0")
	})
}

func TestALongListOfObstaclesIsCut(t *testing.T) {
	scenario(t, objects(node("a"), pod("e"), pod("d"), pod("c"), pod("b"), pod("a")), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/a is terminating; pod shop/b is terminating; pod shop/c is terminating; and 2 more")
	})
}

func TestTheAPIServerJudgesAnUnreadyPodUnderASpentBudget(t *testing.T) {
	crashing := pod("db-0", func(p *corev1.Pod) { p.Status.Conditions = nil })
	scenario(t, objects(node("a"), crashing, budget("quorum", "db", 0)), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/db-0 is terminating")
	})
}

func TestBudgetsSelectAsTheAPIServerDoes(t *testing.T) {
	app := func(op metav1.LabelSelectorOperator) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: op, Values: []string{"db"}}}}
	}
	const held, evicted = "pod shop/db-0 is held by disruption budget shop/quorum", "pod shop/db-0 is terminating"
	for selector, want := range map[*metav1.LabelSelector]string{
		nil: evicted, {}: held, app(metav1.LabelSelectorOpIn): held, app(metav1.LabelSelectorOpNotIn): evicted, app("Near"): evicted,
	} {
		quorum, foreign := budget("quorum", "", 0), budget("foreign", "db", 0)
		quorum.Spec.Selector, foreign.Namespace = selector, "elsewhere"
		scenario(t, objects(node("a"), pod("db-0"), quorum, foreign), func(_ *testing.T, r *rig) { r.wantDrain(want) })
	}
}

func TestOverlappingBudgetsAreNamed(t *testing.T) {
	scenario(t, objects(node("a"), pod("db-0"), budget("y", "db", 1), budget("x", "db", 1)), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/db-0 cannot be evicted while more than one disruption budget selects it (shop/x, shop/y)")
	})
}

func TestARefusedEvictionIsAWaitAndIsNotRetried(t *testing.T) {
	processing := apierrors.NewTooManyRequests("Cannot evict pod", 10)
	processing.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "still being processed"}}
	for want, refusal := range map[string]error{
		"pod shop/db-0 is held by disruption budget shop/quorum":     processing,
		"eviction of pod shop/db-0 was refused: the webhook objects": apierrors.NewBadRequest("the webhook objects"),
	} {
		scenario(t, objects(node("a"), pod("db-0"), budget("quorum", "db", 1)), func(t *testing.T, r *rig) {
			r.failOn("evict", refusal)
			began := time.Now()
			r.wantDrain(want)
			r.wantRequests("patch Node", "evict db-0")
			equal(t, "time spent", 0, time.Since(began))
		})
	}
}

func TestAVetoEvictsNothing(t *testing.T) {
	veto := func(value string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{kube.DoNotDrain: value} }
	}
	scenario(t, objects(node("a"), pod("cart-1", veto("False")), pod("job-1", veto(""))), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/job-1 has the annotation azpool/do-not-drain")
		r.remove(pod("job-1"))
		r.edit(func(n *corev1.Node) { n.Annotations[kube.DoNotDrain] = "true" })
		r.sync()
		r.wantDrain("node a has the annotation azpool/do-not-drain")
		r.wantRequests("patch Node")

		r.edit(func(n *corev1.Node) { delete(n.Annotations, kube.DoNotDrain) })
		r.sync()
		r.wantDrain("pod shop/cart-1 is terminating")
	})
}

func TestAPodStuckTerminatingBlocksOnlyAReadyNode(t *testing.T) {
	stuck := pod("cart-1", func(p *corev1.Pod) { p.Finalizers = []string{"example.com/stuck"} })
	scenario(t, objects(node("a"), stuck), func(t *testing.T, r *rig) {
		r.wantDrain("pod shop/cart-1 is terminating")
		r.edit(unreachable)
		r.sync()
		r.wantDrain("pod shop/cart-1 is terminating")

		time.Sleep(time.Minute)
		r.wantDrain("")

		r.edit(func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionTrue })
		r.wantDrain("pod shop/cart-1 is terminating")
	})
}

func TestDrainWaitsForTheVolumesOfPodsThatLeft(t *testing.T) {
	const disk = "kubernetes.io/csi/disk.csi.azure.com^"
	attach := func(handles ...string) func(*corev1.Node) {
		return func(n *corev1.Node) {
			n.Status.VolumesAttached = nil
			for _, handle := range handles {
				n.Status.VolumesAttached = append(n.Status.VolumesAttached, corev1.AttachedVolume{Name: corev1.UniqueVolumeName(disk + handle)})
			}
		}
	}
	all := objects(node("a", attach("/disks/logs", "/disks/db", "/disks/scratch")), daemonSet("logs"),
		pod("logs-1", ofDaemonSet("logs"), func(p *corev1.Pod) {
			p.Spec.Volumes = []corev1.Volume{
				{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "logs"}}},
				{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
			}
		}))
	for claim, source := range map[string]corev1.PersistentVolumeSource{
		"logs":       {AzureDisk: &corev1.AzureDiskVolumeSource{DataDiskURI: "/Disks/Logs"}},
		"logs-1-tmp": {CSI: &corev1.CSIPersistentVolumeSource{VolumeHandle: "/disks/scratch"}},
	} {
		all = append(all,
			&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: claim}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: claim}},
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}})
	}
	scenario(t, all, func(t *testing.T, r *rig) {
		r.wantDrain("volume " + disk + "/disks/db is still attached")

		r.edit(attach("/disks/logs", "/disks/scratch"))
		r.sync()
		r.wantDrain("")

		r.edit(attach("/disks/db"))
		r.wantDrain("volume " + disk + "/disks/db is still attached")
		r.edit(unreachable)
		r.sync()
		r.wantDrain("")
	})
}
