// Poolctl runs an Azure node pool from a spec file, on Azure or on the simulator.
// See docs/poolctl.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // Maintenance windows name time zones, which a host may lack.

	"github.com/spf13/cobra"

	"github.com/azpool/azpool/cloud"
)

// The exit statuses.
const (
	exitDone = iota
	exitNotDone
	exitBadInput
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "poolctl",
		Short: "Create, scale, roll and delete Azure node pools",
		Long: "Create, scale, roll and delete Azure node pools, on Azure or on a simulator.\n\n" +
			"Exit status: 0 done, 1 not done, 2 bad input.",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.AddCommand(simulateCommand(), planCommand(), applyCommand(), statusCommand(), deleteCommand(),
		releaseCommand(), importCommand(), sweepCommand(), serveCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	exit, ok := errors.AsType[*exitError](err)
	switch {
	case ctx.Err() != nil:
		exit = &exitError{exitNotDone, errors.New("interrupted; run the same command again to carry on")}
	case !ok: // Cobra refused the command line.
		exit = &exitError{exitBadInput, fmt.Errorf("%w\nrun '%s --help' for usage", err, cmd.CommandPath())}
	}
	for line := range strings.Lines(exit.Error()) {
		if line = strings.TrimRight(line, "\n"); line != "" {
			root.PrintErrln("poolctl:", printable(line))
		}
	}
	return exit.status
}

// exitError is an error with the exit status that it calls for.
type exitError struct {
	status int
	error
}

func (e *exitError) Unwrap() error { return e.error }

// badInput marks an error as the user's to mend. Nil stays nil.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitBadInput, err}
}

func badInputf(format string, args ...any) error { return badInput(fmt.Errorf(format, args...)) }

// action gives each error of a command its exit status.
func action(do func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := do(cmd, args)
		if _, marked := errors.AsType[*exitError](err); marked || err == nil {
			return err
		}
		if _, ok := errors.AsType[*cloud.FieldError](err); ok {
			return badInput(err)
		}
		return &exitError{exitNotDone, err}
	}
}
