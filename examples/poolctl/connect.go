package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/spf13/cobra"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/azure"
)

const (
	tokenVariable        = "AZPOOL_TOKEN"
	subscriptionVariable = "AZURE_SUBSCRIPTION_ID"
	requestTimeout       = time.Minute
)

var clouds = map[string]azcloud.Configuration{
	"public":     azcloud.AzurePublic,
	"china":      azcloud.AzureChina,
	"government": azcloud.AzureGovernment,
}

// connectFlags say how to reach ARM.
type connectFlags struct {
	subscription, endpoint, caFile string
	cloud                          choice
}

func (f *connectFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.subscription, "subscription", "", "subscription `ID` (default $"+subscriptionVariable+", or that of a resource ID given)")
	flags.StringVar(&f.endpoint, "endpoint", "", "https `URL` of another ARM; the only credential is then the bearer token in $"+tokenVariable)
	flags.StringVar(&f.caFile, "ca-file", "", "PEM `file` with the only certificates to trust for --endpoint")
	f.cloud.register(cmd, "cloud", "", "Azure cloud", "public", "china", "government")
	cmd.MarkFlagsMutuallyExclusive("cloud", "endpoint")
}

// connection is a backend with the clock that its server keeps.
type connection struct {
	backend cloud.Cloud
	clock   *scaledClock
	close   func()
}

// connect opens a connection. The hint is an ID whose subscription is the last resort.
func (f *connectFlags) connect(cmd *cobra.Command, hint cloud.ID) (*connection, error) {
	subscription := cmp.Or(f.subscription, os.Getenv(subscriptionVariable), hint.Subscription())
	if subscription == "" {
		return nil, badInputf("no subscription: pass --subscription or set %s", subscriptionVariable)
	}
	c := &connection{clock: newScaledClock(time.Now(), 1), close: func() {}}
	options := &arm.ClientOptions{}
	var credential azcore.TokenCredential
	var err error
	// An empty --endpoint, as from an unset shell variable, must not mean Azure.
	switch {
	case cmd.Flags().Changed("endpoint"):
		credential, err = f.useEndpoint(cmd.Context(), c, options)
	case cmd.Flags().Changed("ca-file"):
		err = badInputf("--ca-file needs --endpoint")
	default:
		options.Cloud = clouds[f.cloud.value]
		credential, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options.ClientOptions})
	}
	if err == nil {
		c.backend, err = azure.New(subscription, credential, &azure.Options{Client: options, Clock: c.clock})
		err = badInput(err)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (f *connectFlags) useEndpoint(ctx context.Context, c *connection, options *arm.ClientOptions) (azcore.TokenCredential, error) {
	address, err := url.Parse(f.endpoint)
	if err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil || address.RawQuery != "" || strings.Trim(address.Path, "/") != "" {
		return nil, badInputf("--endpoint must be of the form https://HOST[:PORT]")
	}
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if token == "" {
		return nil, badInputf("--endpoint needs a bearer token in %s", tokenVariable)
	}
	client, err := httpClient(f.caFile)
	if err != nil {
		return nil, badInput(err)
	}
	endpoint := strings.TrimRight(f.endpoint, "/")
	options.Transport, c.close = client, client.CloseIdleConnections
	options.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{
		azcloud.ResourceManager: {Endpoint: endpoint, Audience: endpoint},
	}
	c.clock, err = clockOf(ctx, client, endpoint)
	return bearerToken(token), err
}

func httpClient(caFile string) (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", caFile)
		}
	}
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true},
		Timeout:   requestTimeout,
		// Nothing is sent to any other host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

type bearerToken string

func (t bearerToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}
