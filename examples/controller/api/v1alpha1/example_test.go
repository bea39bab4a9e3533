package v1alpha1_test

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"
	"sigs.k8s.io/yaml"

	"github.com/azpool/azpool/examples/controller/api/v1alpha1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A deep copy reaches into the spec that a NodePool embeds.
func Example() {
	var np v1alpha1.NodePool
	if err := yaml.UnmarshalStrict([]byte("spec: {replicas: 3, template: {tags: {team: web}}}"), &np); err != nil {
		fmt.Println(err)
		return
	}
	edited := np.DeepCopy()
	*edited.Spec.Replicas, edited.Spec.Template.Tags["team"] = 5, "db"
	fmt.Println(*np.Spec.Replicas, np.Spec.Template.Tags)
	// Output: 3 map[team:web]
}
