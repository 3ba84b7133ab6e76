package pipeline_test

import (
	"os"
	"strings"
	"testing"

	"handoff/pipeline"
	"handoff/workers"
)

// A program that forgets jobs.ServeIfRunner is started as a runner all the same, and runs its main.
func TestAProgramThatDoesNotServeIsStopped(t *testing.T) {
	t.Setenv("HANDOFF_RUNNER", "1")
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{"program", "runner"}

	_, connecting := pipeline.Connect(t.Context(), pipeline.Options{Store: t.TempDir()})
	_, starting := workers.New(t.Context(), workers.Config{Store: t.TempDir()})
	for _, err := range []error{connecting, starting} {
		if err == nil || !strings.Contains(err.Error(), "call jobs.ServeIfRunner") {
			t.Errorf("got %v", err)
		}
	}
}
