// Package azure is the backend that talks to Azure Resource Manager (ARM).
//
// It implements [cloud.Cloud] and every capability. It translates and paces, and
// holds no pool policy. No method sleeps or retries: a request that would exceed
// one of Azure's limits is held back, and the error says for how long.
//
// Share one [Cloud] among all the pools of a subscription, or one [Budget] among
// its Clouds, so that they are paced together.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/backend"
)

// Options adjust a [Cloud]. The zero value is the public cloud in real time.
type Options struct {
	// Client holds the Azure SDK's options, such as a sovereign cloud, a transport
	// or policies. It is not modified. Retries, provider registration, redirects
	// and the logging of bodies are always off. APIVersion is refused, because no
	// one version suits every provider.
	Client *arm.ClientOptions
	// Budget is shared by Clouds that are to be paced together. Nil means one of this Cloud's own.
	Budget *Budget
	// Clock is the time by which requests are paced. Nil means real time.
	Clock cloud.Clock
	// Timeout bounds a request, or all the pages of a list, in real time. The
	// default is two minutes.
	Timeout time.Duration
	// RegionalEndpoint is a region, such as westeurope, whose own ARM endpoint takes
	// every request. Only the public cloud has these.
	RegionalEndpoint string
	// AgentPoolAPIVersion replaces the API version of requests to agent pools. With
	// a preview version, overrides can set preview fields.
	AgentPoolAPIVersion string
	// ComputeAPIVersion replaces the API version of requests to scale sets, their instances
	// and VMs, so that overrides can set newer fields.
	ComputeAPIVersion string
	// TracerProvider gets a span for each request. Nil means no spans.
	TracerProvider trace.TracerProvider
	// MeterProvider gets requests, throttling and remaining budget. Nil means no metrics.
	MeterProvider metric.MeterProvider
}

// Cloud is one subscription in Azure. It is safe for concurrent use.
type Cloud struct {
	subscription string
	// endpoint is the only origin that is sent a request. Links in replies may
	// also name global, which a regional endpoint stands in for.
	endpoint, global *url.URL
	pipeline         runtime.Pipeline
	clock            cloud.Clock
	timeout          time.Duration
	agentPoolAPI     string
	computeAPI       string
	telemetry        *telemetry
	*account
}

var _ interface {
	cloud.Cloud
	cloud.Instances
	cloud.Machines
	cloud.Parts
	cloud.AgentPools
	cloud.Catalog
	cloud.Extensions
	cloud.Inspector
	cloud.Timekeeper
	cloud.ServerClock
} = (*Cloud)(nil)

// The API versions are those of the SDK models that build the requests.
const (
	computeAPI = "2024-03-01"
	diskAPI    = "2023-10-02"
	skuAPI     = "2021-07-01"
	networkAPI = "2025-03-01"
	aksAPI     = "2026-01-01"
)

// scaleSetAPI is newer than its model, so that a read shows instance mixes and automatic zone balance.
const scaleSetAPI = "2024-11-01"

const (
	moduleName     = "azpool"
	moduleVersion  = "v0.1.0"
	publicOrigin   = "https://management.azure.com"
	defaultTimeout = 2 * time.Minute
)

var (
	subscriptionPattern = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)
	apiVersionPattern   = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-[a-z]+)?$`)
)

// New returns the backend for a subscription. It sends no request. Nil options
// mean the defaults.
func New(subscriptionID string, cred azcore.TokenCredential, opts *Options) (*Cloud, error) {
	o := *cmp.Or(opts, &Options{})
	client := *cmp.Or(o.Client, &arm.ClientOptions{})
	switch {
	case !subscriptionPattern.MatchString(subscriptionID):
		return nil, badField("subscriptionID", "%q is not a subscription ID", subscriptionID)
	case cred == nil:
		return nil, badField("cred", "a credential is required")
	case o.Timeout < 0:
		return nil, badField("Options.Timeout", "%v is negative", o.Timeout)
	case client.APIVersion != "":
		return nil, badField("Options.Client.APIVersion", "would apply to Compute, Network and AKS alike; use Options.ComputeAPIVersion or Options.AgentPoolAPIVersion")
	case o.AgentPoolAPIVersion != "" && !apiVersionPattern.MatchString(o.AgentPoolAPIVersion):
		return nil, badField("Options.AgentPoolAPIVersion", "%q is not of the form 2025-09-02-preview", o.AgentPoolAPIVersion)
	case o.ComputeAPIVersion != "" && !apiVersionPattern.MatchString(o.ComputeAPIVersion):
		return nil, badField("Options.ComputeAPIVersion", "%q is not of the form 2025-04-01", o.ComputeAPIVersion)
	}

	client.Retry.MaxRetries = -1
	client.DisableRPRegistration = true
	client.Logging.IncludeBody = false
	budget, c := cmp.Or(o.Budget, &Budget{}), &Cloud{}
	client.Transport = newTransport(budget.connections(client.Transport))
	client.PerRetryPolicies = append(slices.Clip(client.PerRetryPolicies), dateReader{c})
	sdk, err := arm.NewClient(moduleName, moduleVersion, markedCredential{cred}, &client)
	if err != nil {
		return nil, badField("Options.Client", "%v", err)
	}

	*c = Cloud{
		subscription: subscriptionID,
		pipeline:     sdk.Pipeline(),
		clock:        o.Clock,
		timeout:      cmp.Or(o.Timeout, defaultTimeout),
		agentPoolAPI: cmp.Or(o.AgentPoolAPIVersion, aksAPI),
		computeAPI:   o.ComputeAPIVersion,
	}
	if c.endpoint, c.global, err = endpoints(sdk.Endpoint(), o.RegionalEndpoint); err != nil {
		return nil, err
	}
	if c.telemetry, err = newTelemetry(o.TracerProvider, o.MeterProvider); err != nil {
		return nil, fmt.Errorf("Options.MeterProvider: %w", err)
	}
	if c.account, err = budget.account(c.global, subscriptionID, o.Clock); err != nil {
		return nil, err
	}
	return c, nil
}

func endpoints(configured, region string) (endpoint, global *url.URL, err error) {
	global, err = url.Parse(configured)
	if err != nil || global.Host == "" || global.User != nil || global.RawQuery != "" ||
		global.Scheme != "https" && global.Scheme != "http" || global.Path != "" && global.Path != "/" {
		return nil, nil, badField("Options.Client.Cloud", "the Resource Manager endpoint is not of the form https://HOST[:PORT]")
	}
	global = &url.URL{Scheme: global.Scheme, Host: global.Host}
	if region == "" {
		return global, global, nil
	}
	if origin(global) != publicOrigin+":443" {
		return nil, nil, badField("Options.RegionalEndpoint", "only the public cloud has regional endpoints")
	}
	if region, err = regionName("Options.RegionalEndpoint", region); err != nil {
		return nil, nil, err
	}
	return &url.URL{Scheme: global.Scheme, Host: region + "." + global.Host}, global, nil
}

// Subscription implements [cloud.Cloud].
func (c *Cloud) Subscription() string { return c.subscription }

// Clock implements [cloud.Timekeeper]. It returns [Options.Clock].
func (c *Cloud) Clock() cloud.Clock { return c.clock }

func (c *Cloud) now() time.Time {
	if c.clock == nil {
		return backend.RealClock{}.Now()
	}
	return c.clock.Now()
}

// transport bounds the size of replies before the pipeline buffers them.
type transport struct{ next policy.Transporter }

// newTransport turns off redirects, on which net/http would hand the token to a
// subdomain, another port or plain HTTP.
func newTransport(next policy.Transporter) transport {
	if client, ok := next.(*http.Client); ok || next == nil {
		if client == nil {
			client = defaultClient()
		}
		direct := *client
		direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		next = &direct
	}
	return transport{next}
}

// A connection is pinged once it has been silent for pingAfter.
const pingAfter, pingTimeout = 10 * time.Second, 5 * time.Second

// defaultClient pings as azcore's does, or a dead HTTP/2 connection would hold every request
// until its timeout. azcore's own client is out of reach, and follows redirects.
func defaultClient() *http.Client {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok { // The program has put its own in place.
		return &http.Client{}
	}
	pinging := standard.Clone()
	pinging.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
	return &http.Client{Transport: pinging}
}

func (t transport) Do(req *http.Request) (*http.Response, error) {
	resp, err := t.next.Do(req)
	if err != nil {
		return nil, err
	}
	if resp == nil {
		return nil, errors.New("the transport returned no reply")
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	resp.Request = req
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	return resp, nil
}

// markedCredential tells a failure to get a token from a failure to send.
type markedCredential struct{ azcore.TokenCredential }

var errNoToken = errors.New("get a token")

func (m markedCredential) GetToken(ctx context.Context, o policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := m.TokenCredential.GetToken(ctx, o)
	if err != nil {
		return token, fmt.Errorf("%w: %w", errNoToken, err)
	}
	return token, nil
}
