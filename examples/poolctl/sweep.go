package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/machine"
)

// maxSweeps ends a command whose orphans will not go.
const maxSweeps = 200

type sweepFlags struct {
	connectFlags
	options machine.SweepOptions
	remove  bool
	output  output
}

// orphan is a resource of the owner's that belongs to nothing.
type orphan struct {
	ID    cloud.ID `json:"id"`
	State string   `json:"state"`
}

const stateDeleted = "deleted"

func sweepCommand() *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep --resource-group GROUP --owner OWNER",
		Short: "List an owner's orphaned disks, NICs, addresses and empty sets, or delete them",
		Long: `List an owner's disks, NICs, public IPs, availability sets and Flexible sets that no
VM uses. Nothing is written without --delete.

The set of a pool that is scaled to zero counts as unused. The next apply makes it again.`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }),
	}
	f.register(cmd)
	f.output.register(cmd, "text")
	flags := cmd.Flags()
	flags.StringVarP(&f.options.Group, "resource-group", "g", "", "resource `group` to sweep")
	flags.StringVar(&f.options.Owner, "owner", "", "the `owner` whose resources to sweep")
	flags.StringVar(&f.options.Pool, "pool", "", "sweep only the pool of this `name`")
	flags.DurationVar(&f.options.MinAge, "min-age", time.Hour, "spare what is younger, such as the NIC of a VM that is being made")
	flags.BoolVar(&f.remove, "delete", false, "delete the orphans")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("resource-group"), cmd.MarkFlagRequired("owner")))
	return cmd
}

func (f *sweepFlags) run(cmd *cobra.Command) error {
	if cmd.Flags().Changed("pool") && f.options.Pool == "" {
		return badInputf("--pool is empty; leave it out to sweep all of the owner's pools")
	}
	c, err := f.connect(cmd, "")
	if err != nil {
		return err
	}
	defer c.close()
	f.options.DryRun, f.options.AnyAge = !f.remove, f.options.MinAge == 0
	orphans, err := f.sweep(cmd, c)
	if err != nil && len(orphans) == 0 {
		return err
	}
	return errors.Join(err, f.output.print(cmd, orphans, func(t *text) {
		t.linef("%s of %s in resource group %s", plural(len(orphans), "orphan"), f.options.Owner, f.options.Group)
		var rows [][]string
		for _, o := range orphans {
			rows = append(rows, []string{string(o.ID.Type()), o.ID.Name(), o.State})
		}
		t.table("", rows)
		if len(orphans) > 0 && !f.remove {
			t.linef("")
			t.linef("This was a dry run. Pass --delete to delete them.")
		}
	}))
}

// sweep repeats until a sweep has seen everything and has nothing under way.
func (f *sweepFlags) sweep(cmd *cobra.Command, c *connection) ([]orphan, error) {
	machines, err := machine.New(c.backend, &machine.Options{Clock: c.clock})
	if err != nil {
		return nil, err
	}
	orphans, rowOf := []orphan{}, map[string]int{}
	for range maxSweeps {
		res, err := machines.Sweep(cmd.Context(), f.options)
		found := map[string]bool{}
		for _, id := range res.Found {
			if _, known := rowOf[id.Key()]; !known {
				rowOf[id.Key()], orphans = len(orphans), append(orphans, orphan{ID: id})
			}
			found[id.Key()], orphans[rowOf[id.Key()]].State = true, "unused"
		}
		for _, id := range res.Deleted {
			cmd.PrintErrln("Deleting", printable(id.Name()))
			orphans[rowOf[id.Key()]].State = string(machine.PendingDeleting)
		}
		underWay, young := len(res.Deleted) > 0, false
		for _, p := range res.Pending {
			if found[p.ID.Key()] {
				orphans[rowOf[p.ID.Key()]].State = string(p.Reason)
			}
			young = young || p.Reason == machine.PendingTooYoung
			underWay = underWay || p.Reason == machine.PendingDeleting || p.Reason == machine.PendingReserved || p.Reason == machine.PendingRetry
		}
		if err != nil {
			return orphans, err
		}
		// A wait with no other cause is a throttle, which cut the sweep short.
		if throttled := res.RequeueAfter > 0 && !underWay && !young; !throttled && (!underWay || !f.remove) {
			for i, o := range orphans {
				if !found[o.ID.Key()] && o.State == string(machine.PendingDeleting) {
					orphans[i].State = stateDeleted
				}
			}
			return orphans, nil
		}
		if err := c.clock.Sleep(cmd.Context(), max(res.RequeueAfter, readPause)); err != nil {
			return orphans, err
		}
	}
	return orphans, fmt.Errorf("not finished after %d sweeps", maxSweeps)
}
