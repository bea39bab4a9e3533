package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/azpool/azpool/kube"
)

// stopShared ends what the tests share, before the search for leaked goroutines.
var stopShared = func() error { return nil }

type suite struct{ *testing.M }

func (s suite) Run() int {
	status := s.M.Run()
	if err := stopShared(); err != nil {
		fmt.Println(err)
		return 1
	}
	return status
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	goleak.VerifyTestMain(suite{m})
}

// atOnce spares the tests of other things the wait for load balancers.
var atOnce = kube.Options{LoadBalancerDelay: new(time.Duration(0))}

// rig is a cluster whose cache is controller-runtime's own, but moves only when
// the test says so. Its API server is in memory.
type rig struct {
	cluster.Cluster
	*kube.Nodes

	t         testing.TB
	api       client.Client
	counted   client.Client
	cache     cache.Cache
	informers map[string]toolscache.SharedIndexInformer
	nodeWatch *watch.FakeWatcher

	mu       sync.Mutex
	requests []string
	// fail answers a request in the API server's place, if it returns an error.
	fail func(request string) error
}

func (r *rig) GetConfig() *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1", ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}
func (r *rig) GetHTTPClient() *http.Client { return &http.Client{Transport: wire{r}} }
func (r *rig) GetCache() cache.Cache       { return r.cache }
func (r *rig) GetClient() client.Client    { return r.counted }
func (r *rig) GetAPIReader() client.Reader { return r.counted }

// scenario runs a test in virtual time, on a synced cache that holds the objects.
func scenario(t *testing.T, objects []client.Object, test func(t *testing.T, r *rig)) {
	t.Helper()
	scenarioWith(t, atOnce, objects, test)
}

func scenarioWith(t *testing.T, opts kube.Options, objects []client.Object, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r, synced := newRig(t, opts), time.Now().Add(100*time.Millisecond)
		r.start()
		r.create(objects...)
		r.sync()
		// The caches sync by their first or their second poll, and every test starts at the second.
		time.Sleep(time.Until(synced))
		test(t, r)
	})
}

func newRig(t testing.TB, opts kube.Options) *rig {
	r := &rig{t: t, informers: map[string]toolscache.SharedIndexInformer{}, nodeWatch: watch.NewFake()}
	api := fake.NewClientBuilder().
		WithObjectTracker(clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())).
		WithGlobalResourceVersionCounter().
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		Build()
	r.api, r.counted = api, interceptor.NewClient(api, r.counting())

	var err error
	r.cache, err = cache.New(r.GetConfig(), cache.Options{
		HTTPClient:  r.GetHTTPClient(),
		Mapper:      testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme),
		NewInformer: r.newInformer,
	})
	must(t, err)
	r.Nodes, err = kube.New(t.Context(), r, &opts)
	must(t, err)
	return r
}

func (r *rig) newInformer(_ toolscache.ListerWatcher, kind runtime.Object, _ time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	watcher := watch.NewFake()
	if kindOf(kind) == "Node" {
		watcher = r.nodeWatch
	}
	informer := toolscache.NewSharedIndexInformer(emptyList{&toolscache.ListWatch{
		ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return &metav1.List{}, nil },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watcher, nil },
	}}, kind, 0, indexers)
	r.informers[kindOf(kind)] = informer
	return informer
}

type emptyList struct{ *toolscache.ListWatch }

func (emptyList) IsWatchListSemanticsUnSupported() bool { return true }

// start runs the cache until the test ends or the result is called.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.cache.Start(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	if !r.cache.WaitForCacheSync(ctx) {
		r.t.Fatal("the cache did not sync")
	}
	return stop
}

// sync brings the cache up to date, through [kube.Trim].
func (r *rig) sync() {
	for _, list := range []client.ObjectList{&corev1.NodeList{}, &corev1.PodList{}, &policyv1.PodDisruptionBudgetList{}, &appsv1.DaemonSetList{}} {
		must(r.t, r.api.List(r.t.Context(), list))
		var items []any
		must(r.t, meta.EachListItem(list, func(item runtime.Object) error {
			trimmed, err := kube.Trim(item)
			items = append(items, trimmed)
			return err
		}))
		must(r.t, r.informers[strings.TrimSuffix(kindOf(list), "List")].GetIndexer().Replace(items, ""))
	}
}

func (r *rig) counting() interceptor.Funcs {
	return interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			return r.serve("get "+kindOf(o), func() error { return c.Get(ctx, key, o, opts...) })
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return r.serve("list "+kindOf(list), func() error { return c.List(ctx, list, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return r.serve("patch "+kindOf(o), func() error { return c.Patch(ctx, o, patch, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.DeleteOption) error {
			return r.serve("delete "+kindOf(o), func() error { return c.Delete(ctx, o, opts...) })
		},
	}
}

// errLostReply makes a request take effect and still fail.
var errLostReply = errors.New("the reply was lost")

func (r *rig) serve(request string, handle func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
	var fault error
	if r.fail != nil {
		fault = r.fail(request)
	}
	if fault != nil && !errors.Is(fault, errLostReply) {
		return fault
	}
	if err := handle(); err != nil {
		return err
	}
	return fault
}

func (r *rig) failOn(prefix string, err error) {
	r.fail = func(request string) error {
		if strings.HasPrefix(request, prefix) {
			return err
		}
		return nil
	}
}

// wantRequests checks the requests since its last call.
func (r *rig) wantRequests(want ...string) {
	r.t.Helper()
	equal(r.t, "requests", want, r.requests)
	r.requests = nil
}

func kindOf(object any) string {
	if _, metadata := object.(*metav1.PartialObjectMetadataList); metadata {
		return "metadata"
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", object), "*v1.")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("error is %v, want one with %q", err, part)
	}
}
