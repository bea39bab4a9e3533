package azure

import (
	"context"
	"fmt"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v5"

	"github.com/azpool/azpool/cloud"
)

// ListInstances implements [cloud.Instances].
func (c *Cloud) ListInstances(ctx context.Context, set cloud.ID) ([]cloud.VM, error) {
	r := c.at("list instances", set, listInstances, cloud.TypeScaleSet)
	r.path += "/virtualMachines"
	r.query.Set("$expand", "instanceView")
	return list[wireInstance](ctx, c, r, vmKey)
}

// GetInstance implements [cloud.Instances].
func (c *Cloud) GetInstance(ctx context.Context, id cloud.ID) (cloud.VM, error) {
	return getWithStatus[wireInstance](ctx, c, c.at("get instance", id, getInstance, cloud.TypeInstance))
}

// DeleteInstances implements [cloud.Instances].
func (c *Cloud) DeleteInstances(ctx context.Context, set cloud.ID, instances []cloud.ID) (cloud.Operation, error) {
	r := c.at("delete instances", set, deleteInstances, cloud.TypeScaleSet)
	r.path += "/delete"
	if len(instances) == 0 {
		r.refuse(badField("instances", "is empty"))
	}
	var (
		model armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs
		named = map[string]bool{}
	)
	for i, id := range instances {
		field := fmt.Sprintf("instances[%d]", i)
		r.refuse(c.checkID(field, id, cloud.TypeInstance))
		if !id.Parent().Equal(set) {
			r.refuse(badField(field, "%q is not in the set", id))
		}
		if !named[id.Name()] {
			named[id.Name()] = true
			model.InstanceIDs = append(model.InstanceIDs, new(id.Name()))
		}
	}
	r.setBody(model, nil, "")
	return c.remove(ctx, http.MethodPost, r)
}
