package kube

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/azpool/azpool/cloud"
)

// Whatever someone has made of a pool's annotations, a drain cordons the Node, a
// second step changes nothing, and a release leaves nothing.
func FuzzEditedMarks(f *testing.F) {
	f.Add("outdated,shielded", "2000-01-01T00:00:00Z", "2000-01-01T00:00:01.5Z", "cordon,load-balancers,scale-down")
	f.Add(",,", "yesterday", "today", "everything")
	f.Add("", "0000-01-01T00:00:00+01:00", "", "")
	f.Fuzz(func(t *testing.T, marks, started, emptied, undo string) {
		pool := cloud.PoolRef{Owner: "prod", Pool: "web"}
		node := &corev1.Node{}
		node.Annotations = map[string]string{
			annotationPool: pool.String(), annotationMarks: marks, annotationDrainStarted: started,
			annotationEmptied: emptied, annotationUndo: undo,
		}
		apply := func(change func(*claim)) *corev1.Node {
			var err error
			if node, err = withClaim(node, pool, change); err != nil {
				t.Fatal(err)
			}
			return node
		}
		drain := func(c *claim) { c.startDrain(time.Unix(1e9, 0)) }

		first := apply(drain)
		if !first.Spec.Unschedulable || !claimOf(first, pool).draining() {
			t.Errorf("not draining: %v", first)
		}
		if diff := cmp.Diff(first, apply(drain)); diff != "" {
			t.Errorf("a second step changed the Node:\n%s", diff)
		}
		apply((*claim).release)
		if len(node.Annotations)+len(node.Labels)+len(node.Spec.Taints) > 0 || node.Spec.Unschedulable {
			t.Errorf("left after a release: %v", node)
		}
	})
}
