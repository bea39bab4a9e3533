//go:build controlplane

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/azpool/azpool/kube/kubetest"
)

const (
	// tick is the real time between two rounds of the stand-ins.
	tick = 100 * time.Millisecond
	// patience bounds each wait. Only a failing test comes near it.
	patience  = 4 * time.Minute
	namespace = "azpool-system"
)

// All tests share one control plane. Each runs a shard of its own on it.
var (
	adminConfig *rest.Config
	admin       client.WithWatch
	meters      metric.MeterProvider
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	// The tests mostly wait, so by default more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(onControlPlane{m})
}

type onControlPlane struct{ *testing.M }

func (m onControlPlane) Run() (status int) {
	fail := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	plane, err := kubetest.Start("config/azpool.example.com_nodepools.yaml")
	if err != nil {
		fail(err)
		return status
	}
	defer func() { fail(plane.Stop()) }()
	if fail(install(plane.Config)); status != 0 {
		return status
	}

	ctx, cancel := context.WithCancel(context.Background())
	var kubelets sync.WaitGroup
	defer kubelets.Wait()
	defer cancel()
	kubelets.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := kubetest.SyncPods(ctx, admin); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "kubelets:", err)
			}
		}, 2*tick)
	})
	return m.M.Run()
}

// install applies the account and the roles that the controller then runs under.
func install(config *rest.Config) (err error) {
	adminConfig = config
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	if admin, err = client.NewWithWatch(config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if meters, err = prometheusMeters(); err != nil {
		return err
	}
	return errors.Join(create("config/account.yaml"), create("config/role.yaml"))
}

func manifests(path string) ([]*unstructured.Unstructured, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

func create(path string, opts ...client.CreateOption) error {
	objects, err := manifests(path)
	for _, object := range objects {
		err = errors.Join(err, admin.Create(context.Background(), object, append(opts, client.FieldValidation("Strict"))...))
	}
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
