package kube

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/rollout"
)

// KubeletVersion returns a test that finds a Node outdated if its kubelet is older
// or newer than want. A want of "1.33" matches every patch release. A leading v
// and any suffix, such as +k3s1, are ignored, and so is a Node whose version does
// not parse.
func KubeletVersion(want string) (rollout.NodeTest, error) {
	wanted, err := version.ParseGeneric(want)
	if err != nil {
		return nil, fmt.Errorf("kubelet version: %w", err)
	}
	return func(node cloud.Node) string {
		running, err := version.ParseGeneric(node.KubeletVersion)
		if err != nil {
			return ""
		}
		shared := min(len(running.Components()), len(wanted.Components()))
		if slices.Equal(running.Components()[:shared], wanted.Components()[:shared]) {
			return ""
		}
		return fmt.Sprintf("kubelet is %s, not %s", node.KubeletVersion, want)
	}, nil
}

// LabelValue returns a test that finds a Node outdated if it has the label with
// another value than want. A Node without the label is not outdated.
func LabelValue(key, want string) (rollout.NodeTest, error) {
	if faults := validation.IsValidLabelValue(want); len(faults) > 0 {
		return nil, fmt.Errorf("value %.80q for label %.80q: %s", want, key, strings.Join(faults, "; "))
	}
	return labelTest(key, want, func(value string) bool { return value != want })
}

// LabelVersion returns a test that finds a Node outdated if the label holds a
// semantic version that is older or newer than want. Build metadata is ignored,
// and so is a Node whose label is absent or does not parse.
func LabelVersion(key, want string) (rollout.NodeTest, error) {
	wanted, err := version.ParseSemantic(want)
	if err != nil {
		return nil, fmt.Errorf("version for label %.80q: %w", key, err)
	}
	return labelTest(key, want, func(value string) bool {
		running, err := version.ParseSemantic(value)
		return err == nil && !running.EqualTo(wanted)
	})
}

func labelTest(key, want string, differs func(value string) bool) (rollout.NodeTest, error) {
	if faults := validation.IsQualifiedName(key); len(faults) > 0 {
		return nil, fmt.Errorf("label %.80q: %s", key, strings.Join(faults, "; "))
	}
	return func(node cloud.Node) string {
		if value, ok := node.Labels[key]; ok && differs(value) {
			return fmt.Sprintf("label %s is %q, not %q", key, value, want)
		}
		return ""
	}, nil
}
