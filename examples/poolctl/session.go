package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/examples/internal/specfile"
	"github.com/azpool/azpool/pool"
)

const (
	parallelRequests = 16
	readAttempts     = 5
	readPause        = 2 * time.Second
)

// poolFlags are those of every command that works on the pool of a spec file.
type poolFlags struct {
	connectFlags
	file   string
	output output
	// noDrain is the user's consent to removing nodes undrained.
	noDrain bool
}

// command makes cmd open a session and hand it to do.
func (f *poolFlags) command(cmd *cobra.Command, do func(context.Context, *session) error) *cobra.Command {
	f.register(cmd)
	f.output.register(cmd, "text")
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "spec `file`, YAML or JSON")
	cobra.CheckErr(cmd.MarkFlagRequired("file"))
	cmd.Args = cobra.NoArgs
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		spec, err := specfile.Load(f.file)
		if err != nil {
			return badInput(err)
		}
		hint := spec.Template.SubnetID
		if spec.Existing != nil && len(spec.Existing.IDs) > 0 {
			hint = spec.Existing.IDs[0]
		}
		c, err := f.connect(cmd, hint)
		if err != nil {
			return err
		}
		defer c.close()
		ctx, stop := context.WithCancelCause(cmd.Context())
		defer stop(nil)
		nodes := pool.NoDrain(nil)
		if !f.noDrain {
			nodes = keepNodes{nodes, stop}
		}
		manager, err := c.newManager(nodes)
		if err != nil {
			return err
		}
		err = do(ctx, &session{poolFlags: f, connection: c, cmd: cmd, spec: spec, manager: manager})
		if cause := context.Cause(ctx); errors.Is(cause, errNeedsNoDrain) {
			return cause
		}
		return err
	})
	return cmd
}

var errNeedsNoDrain = errors.New("poolctl cannot drain nodes; pass --no-drain to remove them undrained")

// keepNodes ends the command rather than let a node go. A plan cannot foresee
// every removal, such as a repair, but each one starts with a drain.
type keepNodes struct {
	pool.Nodes
	stop context.CancelCauseFunc
}

func (k keepNodes) Drain(_ context.Context, _ cloud.PoolRef, vm cloud.VM) (cloud.DrainProgress, error) {
	err := badInputf("%s has to go, but %w", vm.Name, errNeedsNoDrain)
	k.stop(err)
	return cloud.DrainProgress{}, err
}

// session is one command's work on one pool. It starts with no Status, which
// costs a pool only time.
type session struct {
	*poolFlags
	*connection
	cmd     *cobra.Command
	spec    pool.Spec
	manager *pool.Manager
}

func (s *session) name() string {
	return fmt.Sprintf("%s in resource group %s", cloud.PoolRef{Owner: s.spec.Owner, Pool: s.spec.Name}, s.spec.ResourceGroup)
}

func (s *session) plan(ctx context.Context) (plan pool.Plan, err error) {
	err = s.retry(ctx, func() error {
		plan, err = s.manager.Plan(ctx, s.spec, pool.Status{})
		return err
	})
	return plan, err
}

// newManager sets Parallel because a backend with a clock is otherwise taken for one
// in virtual time, and sent one request at a time.
func (c *connection) newManager(nodes pool.Nodes) (*pool.Manager, error) {
	return pool.New(c.backend, nodes, &pool.Options{Clock: c.clock, Parallel: parallelRequests})
}

// retry repeats a read that failed for a cause that may pass.
func (c *connection) retry(ctx context.Context, read func() error) error {
	for attempt := 1; ; attempt++ {
		err := read()
		if err == nil || attempt == readAttempts || lasting(err) || errors.Is(err, cloud.NotFound) {
			return err
		}
		if err := c.clock.Sleep(ctx, max(readPause, cloud.AsError(err).RetryAfter)); err != nil {
			return err
		}
	}
}

func lasting(err error) bool { return errors.Is(err, cloud.Invalid) || errors.Is(err, cloud.Denied) }
