package kube_test

import (
	"context"
	"fmt"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/kube"
	"github.com/azpool/azpool/pool"
)

func ExampleKubeletVersion() {
	test, err := kube.KubeletVersion("1.34")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Printf("%q\n", test(cloud.Node{KubeletVersion: "v1.34.3+k3s1"}))
	fmt.Printf("%q\n", test(cloud.Node{KubeletVersion: "v1.33.7"}))
	// Output:
	// ""
	// "kubelet is v1.33.7, not 1.34"
}

func ExampleRequeue() {
	res := pool.Result{RequeueAfter: 20 * time.Second}
	result, err := kube.Requeue(context.Background(), res, nil)
	fmt.Println(result.RequeueAfter, err)
	// Output: 20s <nil>
}
