package kube_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/kubectl/pkg/util/podutils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/cloud"
)

var (
	web = cloud.PoolRef{Owner: "prod", Pool: "web"}
	// epoch is when virtual time begins.
	epoch  = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	joined = epoch.Add(-time.Hour)
)

func vmNamed(name string) cloud.VM {
	return cloud.VM{
		ID:           cloud.NewID("sub", "Prod", cloud.TypeVM, name),
		UID:          fmt.Sprintf("01020304-0506-4708-8000-%012x", crc32.ChecksumIEEE([]byte(name))),
		Name:         name,
		ComputerName: name,
		Created:      joined.Add(-time.Minute),
	}
}

func changed[T any](object T, changes []func(T)) T {
	for _, change := range changes {
		change(object)
	}
	return object
}

func node(name string, changes ...func(*corev1.Node)) *corev1.Node {
	vm := vmNamed(name)
	return changed(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(joined)},
		Spec:       corev1.NodeSpec{ProviderID: vm.ID.ProviderID()},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{SystemUUID: vm.UID, KubeletVersion: "v1.34.3"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(joined)}},
		},
	}, changes)
}

func unreachable(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }

// pod runs on the Node "a", and belongs to the app whose name is what comes before its dash.
func pod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	return changed(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uuid.NewUUID(), Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "main", Image: app}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}, changes)
}

func ofDaemonSet(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: name, Controller: new(true)}}
	}
}

func budget(name, app string, allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
}

func objects(all ...client.Object) []client.Object { return all }

func (r *rig) create(objects ...client.Object) {
	r.t.Helper()
	for _, object := range objects {
		must(r.t, r.api.Create(r.t.Context(), object))
	}
}

func (r *rig) remove(object client.Object) {
	r.t.Helper()
	must(r.t, r.api.Delete(r.t.Context(), object))
}

// stored returns the API server's copy of the Node "a", or nil.
func (r *rig) stored() *corev1.Node {
	r.t.Helper()
	var node corev1.Node
	if err := r.api.Get(r.t.Context(), client.ObjectKey{Name: "a"}, &node); err != nil {
		must(r.t, client.IgnoreNotFound(err))
		return nil
	}
	return &node
}

// edit changes the Node "a" as another client would.
func (r *rig) edit(change func(*corev1.Node)) {
	r.t.Helper()
	editNode(r.t, r.api, r.stored(), change)
}

func editNode(t testing.TB, api client.Client, node *corev1.Node, change func(*corev1.Node)) {
	t.Helper()
	change(node)
	status := node.Status
	must(t, api.Update(t.Context(), node))
	node.Status = status
	must(t, api.Status().Update(t.Context(), node))
}

func (r *rig) observe(names ...string) []cloud.Node {
	r.t.Helper()
	var vms []cloud.VM
	for _, name := range names {
		vms = append(vms, vmNamed(name))
	}
	nodes, err := r.Observe(r.t.Context(), web, vms)
	must(r.t, err)
	return nodes
}

// observed returns the Node "a" as the pool sees it, and forgets the requests so far.
func (r *rig) observed() cloud.Node {
	r.t.Helper()
	nodes := r.observe("a")
	if len(nodes) != 1 {
		r.t.Fatalf("observed %v, want one Node", nodes)
	}
	r.requests = nil
	return nodes[0]
}

// wantDrain takes a step on the VM "a", which must be done exactly if waiting is empty.
func (r *rig) wantDrain(waiting string) {
	r.t.Helper()
	progress, err := r.Drain(r.t.Context(), web, vmNamed("a"))
	must(r.t, err)
	equal(r.t, "progress", cloud.DrainProgress{Done: waiting == "", Waiting: waiting}, progress)
}

// wire serves the requests that go through client-go. It has no VolumeAttachments,
// and an eviction that it grants deletes the pod at once.
type wire struct{ *rig }

func (e wire) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.HasSuffix(req.URL.Path, "/volumeattachments") {
		if err := e.serve("list VolumeAttachmentList", func() error { return nil }); err != nil {
			return nil, err
		}
		return answer(http.StatusOK, 0, struct{}{})
	}
	var eviction policyv1.Eviction
	if err := json.NewDecoder(req.Body).Decode(&eviction); err != nil {
		return nil, err
	}
	err := e.serve("evict "+eviction.Name, func() error {
		var pod corev1.Pod
		if err := e.api.Get(req.Context(), client.ObjectKeyFromObject(&eviction), &pod); err != nil {
			return err
		}
		if given := eviction.DeleteOptions.Preconditions; *given.UID != pod.UID || *cmp.Or(given.ResourceVersion, &pod.ResourceVersion) != pod.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("a precondition failed"))
		}
		if err := e.checkBudgets(&pod); err != nil {
			return err
		}
		return e.api.Delete(req.Context(), &pod)
	})
	status := metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = refusal.ErrStatus
	} else if err != nil {
		return nil, err
	}
	status.APIVersion, status.Kind = "v1", "Status"
	retryAfter := cmp.Or(status.Details, &metav1.StatusDetails{}).RetryAfterSeconds
	return answer(int(status.Code), retryAfter, status)
}

func answer(code int, retryAfter int32, body any) (*http.Response, error) {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	if retryAfter > 0 {
		reply.Header().Set("Retry-After", fmt.Sprint(retryAfter))
	}
	reply.WriteHeader(code)
	if err := json.NewEncoder(reply).Encode(body); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

// checkBudgets refuses to evict a Ready pod under a spent budget, or under several.
func (e wire) checkBudgets(pod *corev1.Pod) error {
	var budgets policyv1.PodDisruptionBudgetList
	if err := e.api.List(e.t.Context(), &budgets, client.InNamespace(pod.Namespace)); err != nil {
		return err
	}
	selecting := slices.DeleteFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || !selector.Matches(labels.Set(pod.Labels))
	})
	switch {
	case len(selecting) > 1:
		return apierrors.NewInternalError(errors.New("more than one budget"))
	case len(selecting) == 1 && selecting[0].Status.DisruptionsAllowed == 0 && podutils.IsPodReady(pod):
		return apierrors.NewTooManyRequests("the budget is spent", 0)
	}
	return nil
}
