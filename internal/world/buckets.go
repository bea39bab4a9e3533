package world

import (
	"math"
	"net/http"
	"time"

	"github.com/azpool/azpool/cloud"
)

// Policy names the resource provider's token buckets that a request draws on.
type Policy string

// The policies. Compute's are spelled as in its headers.
const (
	PolicyPutVM        Policy = "PutVM"
	PolicyUpdateVM     Policy = "UpdateVM"
	PolicyDeleteVM     Policy = "DeleteVM"
	PolicyGetVM        Policy = "LowCostGet"
	PolicyListVMs      Policy = "HighCostGet"
	PolicyGetOperation Policy = "GetOperation"
	PolicyPutSet       Policy = "CreateVMScaleSet"
	// PolicySetAction is for a set's PATCH and its POST actions.
	PolicySetAction Policy = "VMScaleSetActions"
	PolicyDeleteSet Policy = "DeleteVMScaleSet"
	PolicyGetSet    Policy = "GetVMScaleSet"
	// PolicyListSets is also for a list of instances, with the set as its resource.
	PolicyListSets       Policy = "HighCostGetVMScaleSet"
	PolicyInstanceAction Policy = "VMScaleSetVMActions"
	PolicyDeleteInstance Policy = "DeleteVMScaleSetVM"
	PolicyGetInstance    Policy = "GetVMScaleSetVM"
	PolicyUsage          Policy = "GetSubscriptionInfo"
	PolicyNetworkRead    Policy = "NetworkRead"
	PolicyNetworkWrite   Policy = "NetworkWrite"
	PolicyPutAgentPool   Policy = "PutAgentPool"
	PolicyAKS            Policy = "AKS"
	PolicyAKSOperation   Policy = "AKSOperation"
)

// The endings of the names of a policy's two buckets.
const (
	resourceBucket     = "Resource"
	subscriptionBucket = "SubscriptionMaximum"
)

// Remaining is what is left in a bucket, such as PutVMResource.
type Remaining struct {
	Name string
	Left int
}

type limit struct{ perMinute, size float64 }

type provider int

const (
	armItself provider = iota
	compute
	network
	containerService
)

var policies = map[Policy]struct {
	provider               provider
	resource, subscription limit
}{
	PolicyPutVM:          {compute, limit{4, 12}, limit{500, 1500}},
	PolicyUpdateVM:       {compute, limit{4, 12}, limit{500, 1500}},
	PolicyDeleteVM:       {compute, limit{4, 12}, limit{500, 1500}},
	PolicyGetVM:          {compute, limit{12, 36}, limit{8000, 24000}},
	PolicyListVMs:        {compute, limit{}, limit{300, 900}},
	PolicyGetOperation:   {compute, limit{15, 45}, limit{5000, 15000}},
	PolicyPutSet:         {compute, limit{4, 12}, limit{125, 375}},
	PolicySetAction:      {compute, limit{4, 12}, limit{500, 1500}},
	PolicyDeleteSet:      {compute, limit{4, 12}, limit{175, 525}},
	PolicyGetSet:         {compute, limit{12, 36}, limit{800, 2400}},
	PolicyListSets:       {compute, limit{10, 30}, limit{360, 1080}},
	PolicyInstanceAction: {compute, limit{4, 12}, limit{500, 1500}},
	PolicyDeleteInstance: {compute, limit{4, 12}, limit{500, 1500}},
	PolicyGetInstance:    {compute, limit{12, 36}, limit{2000, 6000}},
	PolicyUsage:          {compute, limit{}, limit{120, 360}},
	PolicyNetworkRead:    {network, limit{}, limit{2000, 10000}},
	PolicyNetworkWrite:   {network, limit{}, limit{200, 1000}},
	PolicyPutAgentPool:   {containerService, limit{1, 20}, limit{}},
	PolicyAKS:            {containerService, limit{}, limit{60, 60}},
	PolicyAKSOperation:   {containerService, limit{}, limit{120, 200}},
}

type bucketKey struct {
	policy Policy
	// name is that of one of ARM's buckets, or the ending of a policy's.
	name, resource string
}

type bucket struct {
	limit
	tokens float64
	filled time.Duration
}

func (w *World) bucket(key bucketKey, l limit) *bucket {
	b := w.buckets[key]
	if b == nil {
		b = &bucket{limit: l, tokens: l.size}
		w.buckets[key] = b
	}
	b.tokens, b.filled = min(b.size, b.tokens+(w.now-b.filled).Minutes()*b.perMinute), w.now
	return b
}

// rounding is the error that refills may leave in a token count.
const rounding = 1e-9

// wait is the time until the bucket holds a token.
func (b *bucket) wait() time.Duration {
	return time.Duration(max(1-rounding-b.tokens, 0) / b.perMinute * float64(time.Minute))
}

func (b *bucket) take()     { b.tokens = max(b.tokens-1, 0) }
func (b *bucket) left() int { return int(b.tokens + rounding) }

// spend takes a token from ARM's bucket and then from the provider's, or refuses.
func (w *World) spend(req Request, reply *Reply) (refusal *Error) {
	name, armLimit := "reads", limit{25 * 60, 250}
	if req.IsWrite() {
		name, armLimit = "writes", limit{10 * 60, 200}
	}
	if req.Method == http.MethodDelete {
		name = "deletes"
	}
	reply.ARM.Name = name
	arm := w.bucket(bucketKey{name: name}, armLimit)
	if arm.wait() > 0 && !w.options.NoRateLimits {
		return throttled("", "", arm.wait())
	}
	arm.take()
	reply.ARM.Left = arm.left()

	policy := policies[req.Policy]
	names, buckets := make([]string, 0, 2), make([]*bucket, 0, 2)
	if policy.subscription.size > 0 {
		names = append(names, string(req.Policy)+subscriptionBucket)
		buckets = append(buckets, w.bucket(bucketKey{req.Policy, subscriptionBucket, ""}, policy.subscription))
	}
	if policy.resource.size > 0 && req.Resource != "" {
		names = append(names, string(req.Policy)+resourceBucket)
		buckets = append(buckets, w.bucket(bucketKey{req.Policy, resourceBucket, req.Resource.Key()}, policy.resource))
	}
	for i, b := range buckets {
		if wait := b.wait(); wait > 0 && !w.options.NoRateLimits && (refusal == nil || wait > refusal.RetryAfter) {
			refusal = throttled(req.Policy, names[i], wait)
		}
	}
	for i, b := range buckets {
		if refusal == nil {
			b.take()
		}
		if policy.provider == compute {
			reply.Remaining = append(reply.Remaining, Remaining{names[i], b.left()})
		}
	}
	return refusal
}

func throttled(policy Policy, bucket string, wait time.Duration) *Error {
	code := "SubscriptionRequestsThrottled"
	switch policies[policy].provider {
	case compute:
		code = "OperationNotAllowed"
	case network:
		code = "TooManyRequests"
	case containerService:
		code = "Throttled"
	case armItself:
		bucket = ""
	}
	err := refuse(http.StatusTooManyRequests, cloud.Throttled, code,
		"The server rejected the request because too many requests have been received for this subscription.")
	err.Target, err.RetryAfter = bucket, time.Duration(math.Ceil(wait.Seconds()))*time.Second
	return err
}
