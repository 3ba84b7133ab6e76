// Command handoff finds out when a model should hand an input to a bigger model or to a person.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"handoff/internal/fault"
)

// The exit codes. Scripts depend on them.
const (
	exitDone        = 0
	exitError       = 1
	exitBadInput    = 2
	exitJobsFailed  = 3
	exitInterrupted = 130
)

// errJobsFailed is wrapped by the error of a command whose sweep ended with failed jobs.
var errJobsFailed = errors.New("some jobs failed")

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	// Whatever cobra refuses before a command starts is bad usage.
	started := false
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case !started:
		fmt.Fprintf(os.Stderr, "handoff: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return exitBadInput
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "handoff: interrupted; the same command carries on from here")
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "handoff:", err)
	switch {
	case errors.Is(err, errJobsFailed):
		return exitJobsFailed
	case fault.IsInput(err):
		return exitBadInput
	}
	return exitError
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "handoff",
		Short:         "Find out when a model should hand an input to a bigger model or to a person",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(clusterCommands()...)
	root.AddCommand(resultCommands()...)
	return root
}
