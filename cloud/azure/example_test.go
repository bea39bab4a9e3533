package azure_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
)

// The simulator stands in for Azure here. For the real one, pass a credential
// from azidentity and nil options.
func Example() {
	ctx := context.Background()
	sim := fake.New(nil)
	server := armsim.New(sim, nil)
	backend, err := azure.New(sim.Subscription(), server.Credential(), &azure.Options{Client: server.ClientOptions(), Clock: sim.Clock()})
	if err != nil {
		log.Fatal(err)
	}

	set := cloud.ScaleSet{
		ID:       cloud.NewID(backend.Subscription(), "prod", cloud.TypeScaleSet, "web"),
		Location: "westeurope", Orchestration: cloud.Flexible,
	}
	if _, err := backend.CreateScaleSet(ctx, set); err != nil {
		log.Fatal(err)
	}
	_, err = backend.CreateScaleSet(ctx, set)
	fmt.Println("a second create is a conflict:", errors.Is(err, cloud.Conflict))
	// Output: a second create is a conflict: true
}

const subscriptionID = "00000000-0000-0000-0000-000000000000"

// This example needs a real credential, so it is compiled and not run.
func ExampleNew() {
	cred, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		log.Fatal(err)
	}
	backend, err := azure.New(subscriptionID, cred, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backend.Subscription())
}

// This example needs a real credential, so it is compiled and not run.
func ExampleNew_sovereignCloud() {
	cred, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Cloud: azcloud.AzureChina}})
	if err != nil {
		log.Fatal(err)
	}
	client := &arm.ClientOptions{ClientOptions: azcore.ClientOptions{Cloud: azcloud.AzureChina}}
	backend, err := azure.New(subscriptionID, cred, &azure.Options{Client: client})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backend.Subscription())
}
