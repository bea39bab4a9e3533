package rollout_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

func oldKubelet(node cloud.Node) string {
	if node.KubeletVersion == "v1.32.0" {
		return "the kubelet is old"
	}
	return ""
}

var target = rollout.Target{Revision: "r2", Sizes: []string{"big", "spare"}, Image: "p:o:s:2", Tests: []rollout.NodeTest{oldKubelet}}

func TestOutdated(t *testing.T) {
	for name, tc := range map[string]struct {
		evidence rollout.Evidence
		want     string
	}{
		"all agrees":       {rollout.Evidence{Revision: "r2", Size: "big", Image: "p:o:s:2", Node: &cloud.Node{}}, ""},
		"nothing is known": {rollout.Evidence{}, ""},
		"other case":       {rollout.Evidence{Size: "BIG", Image: "P:O:S:2"}, ""},
		"fallback size":    {rollout.Evidence{Size: "spare"}, ""},
		"image":            {rollout.Evidence{Revision: "r1", Image: "p:o:s:1"}, "image is p:o:s:1, not p:o:s:2"},
		"size":             {rollout.Evidence{Revision: "r2", Size: "small"}, "size is small, not big"},
		"revision":         {rollout.Evidence{Revision: "r1", Size: "big"}, "revision is r1, not r2"},
		"node":             {rollout.Evidence{Revision: "r2", Node: &cloud.Node{KubeletVersion: "v1.32.0"}}, "the kubelet is old"},
	} {
		if got := target.Outdated(tc.evidence); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
		if got := (rollout.Target{}).Outdated(tc.evidence); got != "" {
			t.Errorf("%s: an empty target finds %q", name, got)
		}
	}
}

func TestOnlyContraryEvidenceOutdates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		revision, size := pick("revision", "", "r2", "old"), pick("size", "", "big", "SPARE", "old")
		image := pick("image", "", "P:o:s:2", "old")
		why := target.Outdated(rollout.Evidence{Revision: revision, Size: size, Image: cloud.Image(image)})
		if contrary := strings.Contains(revision+size+image, "old"); contrary != (why != "") {
			t.Fatalf("outdated: %q", why)
		}
	})
}
