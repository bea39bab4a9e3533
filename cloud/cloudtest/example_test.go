package cloudtest_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/cloudtest"
	"github.com/azpool/azpool/cloud/fake"
)

const subnet = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/test/providers/Microsoft.Network/virtualNetworks/test/subnets/nodes"

func newBackend(*testing.T) cloud.Cloud { return fake.New(nil) }

// TestConforms is the test that the manual shows a backend's author.
func TestConforms(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T) cloudtest.Config {
		return cloudtest.Config{
			Backend: newBackend(t), Group: "test", Location: "westeurope",
			Size: "Standard_D2s_v5", Image: "Canonical:ubuntu-24_04-lts:server:latest", SubnetID: subnet,
		}
	})
}
