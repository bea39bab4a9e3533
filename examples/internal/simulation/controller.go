package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/azure"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/pool"
)

var errCrashed = errors.New("the controller crashed")

// controller stands for the process that embeds azpool. A crash cuts it off from
// the world in mid-pass, and the next pass starts with nothing in memory.
type controller struct {
	sim    *fake.Cloud
	arm    *armsim.Server
	random *rand.Rand
	// crash is the probability of a crash after each write, to Azure or to a Node.
	crash float64

	manager *pool.Manager
	status  pool.Status
	crashed bool
}

func (c *controller) start() error {
	options := c.arm.ClientOptions()
	options.Transport = transport{c, options.Transport}
	backend, err := azure.New(c.sim.Subscription(), c.arm.Credential(), &azure.Options{Client: options, Clock: c.sim.Clock()})
	if err != nil {
		return err
	}
	c.status, c.crashed = pool.Status{}, false
	// One request at a time makes the run repeat, and this type safe without a lock.
	c.manager, err = pool.New(backend, nodes{c, c.sim.Nodes()}, &pool.Options{Clock: c.sim.Clock(), Parallel: 1})
	return err
}

// pass runs one Reconcile or Delete. After a crash it returns errCrashed.
func (c *controller) pass(ctx context.Context, spec pool.Spec, remove bool) (pool.Result, error) {
	if c.crashed {
		if err := c.start(); err != nil {
			return pool.Result{}, err
		}
	}
	run := c.manager.Reconcile
	if remove {
		run = c.manager.Delete
	}
	res, err := run(ctx, spec, c.status)
	if c.crashed {
		return pool.Result{}, errCrashed
	}
	c.status = res.Status
	return res, err
}

// reach lets a call through to the world unless the controller has crashed.
func (c *controller) reach(call func() error) error {
	if c.crashed {
		return errCrashed
	}
	before := c.sim.Counts()
	err := call()
	if c.sim.WritesSince(before) > 0 && c.random.Float64() < c.crash {
		c.crashed = true
		c.sim.RecordFault("crash")
	}
	return err
}

type transport struct {
	controller *controller
	next       policy.Transporter
}

func (t transport) Do(req *http.Request) (resp *http.Response, err error) {
	err = t.controller.reach(func() error {
		resp, err = t.next.Do(req) //nolint:bodyclose // The caller closes it.
		return err
	})
	return resp, err
}

type nodes struct {
	controller *controller
	*fake.Nodes
}

func (n nodes) Drain(ctx context.Context, ref cloud.PoolRef, vm cloud.VM) (progress cloud.DrainProgress, err error) {
	err = n.controller.reach(func() error {
		progress, err = n.Nodes.Drain(ctx, ref, vm)
		return err
	})
	return progress, err
}

func (n nodes) Release(ctx context.Context, ref cloud.PoolRef, node cloud.Node) error {
	return n.controller.reach(func() error { return n.Nodes.Release(ctx, ref, node) })
}

func (n nodes) Forget(ctx context.Context, ref cloud.PoolRef, node cloud.Node) error {
	return n.controller.reach(func() error { return n.Nodes.Forget(ctx, ref, node) })
}

func (n nodes) Mark(ctx context.Context, ref cloud.PoolRef, node cloud.Node, marks cloud.Marks) error {
	return n.controller.reach(func() error { return n.Nodes.Mark(ctx, ref, node, marks) })
}
