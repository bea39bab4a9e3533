// Joins the program in pooluser, and gives its rollout a test of the kubelet's version.
package main

import (
	"log"

	"github.com/azpool/azpool/kube"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

var _ pool.Nodes = (*kube.Nodes)(nil)

func init() {
	test, err := kube.KubeletVersion("1.33")
	if err != nil {
		log.Fatal(err)
	}
	options.NodeTests = func(pool.Spec) []rollout.NodeTest { return []rollout.NodeTest{test} }
}
