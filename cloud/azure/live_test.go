//go:build live

package azure_test

import (
	"cmp"
	"net/http"
	"os"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/cloudtest"
)

// TestConformsOnAzure makes and deletes real, billed resources as the user who is
// signed in to the Azure CLI. It does nothing without an explicit opt-in.
func TestConformsOnAzure(t *testing.T) {
	need := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			t.Fatalf("set %s; see docs/azure.md", name)
		}
		return value
	}
	if need("AZPOOL_LIVE") != "create-billed-resources" {
		t.Fatal("set AZPOOL_LIVE=create-billed-resources to confirm")
	}
	subscription := need("AZPOOL_LIVE_SUBSCRIPTION")
	config := cloudtest.Config{
		Group: need("AZPOOL_LIVE_GROUP"), Location: need("AZPOOL_LIVE_LOCATION"), SubnetID: cloud.ID(need("AZPOOL_LIVE_SUBNET")),
		Size: cmp.Or(os.Getenv("AZPOOL_LIVE_SIZE"), testSize), Image: testImage, ClusterID: cloud.ID(os.Getenv("AZPOOL_LIVE_CLUSTER")),
	}
	cred, err := azidentity.NewAzureCLICredential(nil)
	if err != nil {
		t.Fatal(err)
	}
	if config.Backend, err = azure.New(subscription, cred, nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(http.DefaultClient.CloseIdleConnections)
	cloudtest.Run(t, func(*testing.T) cloudtest.Config { return config })
}
