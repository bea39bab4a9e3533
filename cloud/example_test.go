package cloud_test

import (
	"errors"
	"fmt"

	"github.com/azpool/azpool/cloud"
)

func ExampleID_ProviderID() {
	id := cloud.NewID("1234", "Prod", cloud.TypeVM, "Web-1")
	fmt.Println(id.ProviderID())
	// Output: azure:///subscriptions/1234/resourceGroups/prod/providers/Microsoft.Compute/virtualMachines/Web-1
}

func ExampleAsError() {
	err := fmt.Errorf("pool web: %w", &cloud.Error{Kind: cloud.NoCapacity, Code: "ZonalAllocationFailed"})
	fmt.Println(errors.Is(err, cloud.NoCapacity), cloud.AsError(err).Code)
	// Output: true ZonalAllocationFailed
}
