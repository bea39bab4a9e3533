package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func cameBackTo(node string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.NodeName, p.CreationTimestamp.Time = node, epoch.Add(time.Minute)
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
}

func TestPodsThatKeepComingBackNeverBreakTheirBudget(t *testing.T) {
	for name, test := range map[string]struct {
		pods    int
		landOn  string
		waiting string
	}{
		"they have nowhere else to go": {2, "a", "pod shop/typha-15 keeps coming back, and disruption budget shop/typha cannot spare it"},
		"many move one at a time":      {9, "b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, objects(node("a"), node("b"), budget("typha", "typha", 1)), func(t *testing.T, r *rig) {
				made := 0
				add := func(node string) {
					r.create(replica(fmt.Sprint("typha-", 10+made), node, cameBackTo(node)))
					made++
				}
				for range test.pods {
					add("a")
				}
				for range 20 {
					r.sync()
					r.requests = nil
					// The second step sees a cache that lags.
					for range 2 {
						_, err := r.Drain(t.Context(), web, vmNamed("a"))
						must(t, err)
					}
					if strings.Contains(fmt.Sprint(r.requests), "evict") {
						add(test.landOn)
					}
				}
				r.wantDrain(test.waiting)
			})
		})
	}
}

const typhaIsHeld = "pod shop/typha-1 is held by disruption budget shop/typha"

func TestAPodThatCameBackIsNotLeftOnTheCachesWord(t *testing.T) {
	scenario(t, objects(node("a"), pod("typha-1", cameBackTo("a")), budget("typha", "typha", 1)), func(_ *testing.T, r *rig) {
		r.remove(budget("typha", "typha", 1))
		r.create(budget("typha", "typha", 0))
		r.wantDrain(typhaIsHeld)
	})
}

func TestDrainsThatEndAtOnceDoNotCountOnEachOthersPod(t *testing.T) {
	all := objects(node("a"), node("b"), pod("typha-1", cameBackTo("a")), pod("typha-2", cameBackTo("b")), budget("typha", "typha", 1))
	scenario(t, all, func(t *testing.T, r *rig) {
		other := make(chan bool, 1)
		patches := 0
		// The drain of "b" runs as far as it can while "a" is being marked empty.
		r.fail = func(request string) error {
			if request != "patch Node" {
				return nil
			}
			if patches++; patches == 2 {
				r.mu.Unlock()
				defer r.mu.Lock()
				go func() {
					progress, err := r.Drain(t.Context(), web, vmNamed("b"))
					if err != nil {
						t.Error(err)
					}
					other <- progress.Done
				}()
				synctest.Wait()
			}
			return nil
		}
		r.wantDrain("")
		equal(t, "the other drain is done too", false, <-other)
	})
}

// One budget may cover several Deployments, each of which names its own Node.
func TestAPodThatStaysCountsAgainstEveryPodOfItsBudget(t *testing.T) {
	all := objects(node("a"), node("b"), pod("typha-1"), pod("typha-2", cameBackTo("b")), budget("typha", "typha", 1))
	scenario(t, all, func(t *testing.T, r *rig) {
		progress, err := r.Drain(t.Context(), web, vmNamed("b"))
		must(t, err)
		equal(t, "the first drain is done", true, progress.Done)
		r.wantDrain(typhaIsHeld)

		r.remove(pod("typha-2"))
		r.sync()
		r.wantDrain("pod shop/typha-1 is terminating")
	})
}
