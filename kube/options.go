package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/azpool/azpool/cloud"
)

const (
	defaultTimeout           = 30 * time.Second
	defaultLoadBalancerDelay = 30 * time.Second
	defaultSiblingWait       = 5 * time.Minute
)

// Options adjust [Nodes]. The zero value is ready to use.
type Options struct {
	// Clock dates and times the drains. It must be the pool's clock, and defaults
	// to real time.
	Clock cloud.Clock
	// Timeout bounds the requests of one call. The default is 30s.
	Timeout time.Duration
	// StartupTaints are the keys of taints that keep a Node from counting as Ready,
	// besides the well-known ones. A key that ends in "/" is a prefix.
	StartupTaints []string
	// LoadBalancerDelay is how long a drain waits after it has taken the empty Node
	// out of load balancers. Nil means 30s.
	LoadBalancerDelay *time.Duration
	// SiblingWait is how long the last Ready pod of a workload without a disruption
	// budget waits for a sibling that is on its way. Nil means 5m. A drain can wait
	// twice, so keep it below half of the pools' drain timeout.
	SiblingWait *time.Duration
	// StartBeforeEvict treats every pod as if it had the annotation [StartBeforeEvict],
	// unless it has the value "false" there.
	StartBeforeEvict bool
}

// config is [Options], checked and with its defaults.
type config struct {
	now               func() time.Time
	timeout           time.Duration
	startupTaints     startupTaints
	loadBalancerDelay time.Duration
	siblingWait       time.Duration
	startBeforeEvict  bool
}

func (o *Options) check() (config, error) {
	c := config{
		now:               time.Now,
		timeout:           cmp.Or(o.Timeout, defaultTimeout),
		startupTaints:     slices.Concat(knownStartupTaints, o.StartupTaints),
		loadBalancerDelay: *cmp.Or(o.LoadBalancerDelay, new(defaultLoadBalancerDelay)),
		siblingWait:       *cmp.Or(o.SiblingWait, new(defaultSiblingWait)),
		startBeforeEvict:  o.StartBeforeEvict,
	}
	if o.Clock != nil {
		c.now = o.Clock.Now
	}
	for field, value := range map[string]time.Duration{
		"Timeout": c.timeout, "LoadBalancerDelay": c.loadBalancerDelay, "SiblingWait": c.siblingWait,
	} {
		if value < 0 {
			return c, fmt.Errorf("kube: Options.%s is %s, which is negative", field, value)
		}
	}
	for i, key := range o.StartupTaints {
		if faults := checkTaintKey(key); len(faults) > 0 {
			return c, fmt.Errorf("kube: Options.StartupTaints[%d] is %q, which is no taint key or prefix: %s", i, key, faults[0])
		}
	}
	return c, nil
}

func checkTaintKey(key string) []string {
	if domain, prefix := strings.CutSuffix(key, "/"); prefix {
		return content.IsDNS1123Subdomain(domain)
	}
	return content.IsLabelKey(key)
}
