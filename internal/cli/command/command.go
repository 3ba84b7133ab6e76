// Package command holds what the two binaries share: exit codes, signals and JSON output.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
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

// ErrJobsFailed is wrapped by the error of a command whose sweep ended with failed jobs.
var ErrJobsFailed = errors.New("some jobs failed")

// Execute runs the command that the process's arguments name, and returns its exit code.
func Execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	// Whatever cobra refuses before a command starts is bad usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SilenceUsage, root.SilenceErrors = true, true
	stdout := &checkedWriter{out: root.OutOrStdout()}
	root.SetOut(stdout)
	cmd, err := root.ExecuteContextC(ctx)
	if failure := stdout.failure.Load(); failure != nil {
		err, started = fmt.Errorf("printing the result: %w", *failure), true
	}
	switch {
	case err == nil:
		return exitDone
	case !started:
		fmt.Fprintf(os.Stderr, "%s: %v\nSee '%s --help'.\n", root.Name(), err, cmd.CommandPath())
		return exitBadInput
	case ctx.Err() != nil:
		fmt.Fprintf(os.Stderr, "%s: interrupted; the same command carries on from here\n", root.Name())
		return exitInterrupted
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name(), err)
	switch {
	case errors.Is(err, ErrJobsFailed):
		return exitJobsFailed
	case fault.IsInput(err):
		return exitBadInput
	}
	return exitError
}

// checkedWriter remembers the first write that failed, so that no command that lost its output
// passes for done.
type checkedWriter struct {
	out     io.Writer
	failure atomic.Pointer[error]
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	if err != nil {
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}

// JSONFlag gives a command that prints results its --json flag.
func JSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// PrintJSON prints a command's result.
func PrintJSON(cmd *cobra.Command, value any) error {
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}
