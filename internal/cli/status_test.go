package cli

import (
	"testing"

	"handoff/pipeline"
)

func TestLabelsAndLogsCannotSteerTheTerminal(t *testing.T) {
	got := describeFailure(pipeline.Failure{Label: "a\x1b[2J", Error: "b\rc", Attempts: 3, Log: "one\ntwo\a"})
	if want := "FAILED a\uFFFD[2J: b\uFFFDc\n  | one\n  | two\uFFFD\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
