package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Argument is the one argument with which a worker starts a runner.
const Argument = "runner"

func isChild() bool {
	return os.Getenv(childVariable) != "" && len(os.Args) == 2 && os.Args[1] == Argument
}

// ServeIfChild returns at once, unless a worker has started this process. Then it serves with what
// configure returns, and ends the process. An error of configure's reaches the worker as a [StartError].
func ServeIfChild(configure func() (Config, error)) {
	if !isChild() {
		return
	}
	// A scheduler may signal every process of a worker. The job then saves a checkpoint, as in a drain.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	config, err := configure()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	serve(ctx, config)
	os.Exit(0)
}

// RefuseChild returns an error in a process that a worker has started. A program that does not
// serve as a runner would otherwise submit its sweep again, and start copies of itself without end.
func RefuseChild() error {
	if isChild() {
		return errors.New("a worker started this program to run its jobs: call jobs.ServeIfRunner first in main, " +
			"or name the handoff binary in workers.Config.Runner")
	}
	return nil
}
