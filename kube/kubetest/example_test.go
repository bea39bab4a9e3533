//go:build controlplane

package kubetest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/kube/kubetest"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	goleak.VerifyTestMain(m)
}

func Example() {
	plane, err := kubetest.Start()
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { fmt.Println("stopped:", plane.Stop()) }()

	c, err := client.New(plane.Config, client.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	vm := cloud.VM{ID: cloud.NewID("sub", "Prod", cloud.TypeVM, "web-0"), ComputerName: "web-0"}
	node, err := kubetest.Join(context.Background(), c, vm, time.Now(), nil)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(node.Name, node.Status.Conditions[0].Type, node.Spec.Taints)
	// Output:
	// web-0 Ready []
	// stopped: <nil>
}
