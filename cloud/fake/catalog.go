package fake

import (
	"context"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/world"
)

// ListSizes implements [cloud.Catalog].
func (c *Cloud) ListSizes(ctx context.Context, location string) ([]cloud.Size, error) {
	x := c.begin(ctx, "list sizes").require(location != "", "the location is empty")
	return read(x, Request{Path: x.provider("Microsoft.Compute/skus"), Page: 1},
		func(call *world.Call) ([]cloud.Size, *world.Error) { return call.Sizes(location), nil })
}

// ListQuotas implements [cloud.Catalog].
func (c *Cloud) ListQuotas(ctx context.Context, location string) ([]cloud.Quota, error) {
	x := c.begin(ctx, "list quotas").require(location != "", "the location is empty")
	return read(x, Request{Path: x.provider("Microsoft.Compute/locations/" + location + "/usages"), Page: 1, Policy: world.PolicyUsage},
		func(call *world.Call) ([]cloud.Quota, *world.Error) { return call.Quotas(location), nil })
}
