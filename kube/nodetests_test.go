package kube_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/kube"
)

func TestKubeletVersion(t *testing.T) {
	for _, c := range []struct {
		want, running string
		outdated      bool
	}{
		{"1.20.6", "v1.20.6", false},
		{"1.20.6", "v1.20.6+x", false},
		{"v1.20.6+x", "v1.20.6-vendor.3", false},
		{"1.30", "v1.30.9", false},
		{"1.3", "v1.30.0", true},
		{"1.20.6", "v1.20.5", true},
		{"1.20.6", "v1.21.0", true},
		{"1.20.6", "", false},
		{"1.20.6", "unknown", false},
	} {
		test, err := kube.KubeletVersion(c.want)
		must(t, err)
		equal(t, c.running+" is outdated for "+c.want, c.outdated, test(cloud.Node{KubeletVersion: c.running}) != "")
	}
}

func TestLabelTests(t *testing.T) {
	value, err := kube.LabelValue("key", "2.1.0")
	must(t, err)
	version, err := kube.LabelVersion("key", "v2.1.0+build")
	must(t, err)
	equal(t, "verdict without the label", "", value(cloud.Node{})+version(cloud.Node{}))

	for label, want := range map[string][2]bool{
		"2.1.0":      {false, false},
		"v2.1.0":     {true, false},
		"2.0.9":      {true, true},
		"2.10.0":     {true, true},
		"2.1.0-rc.1": {true, true},
		"latest":     {true, false},
		"":           {true, false},
	} {
		node := cloud.Node{Labels: map[string]string{"key": label}}
		equal(t, "outdated by value and by version at "+label, want, [2]bool{value(node) != "", version(node) != ""})
	}
}

func TestNodeTestsRefuseWhatNoNodeCouldMatch(t *testing.T) {
	_, err := kube.KubeletVersion("latest")
	wantError(t, err, "kubelet version")
	_, err = kube.LabelVersion("key", "2.1")
	wantError(t, err, `version for label "key"`)
	_, err = kube.LabelValue("key", "a b")
	wantError(t, err, `value "a b"`)
	_, err = kube.LabelValue("", "v")
	wantError(t, err, `label ""`)
}
