package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The sh blocks run in order, with nothing but handoff on the path, and each line of a text block must be
// in the output of the one before. HANDOFF_BINARY names another handoff to try, such as a release's.
func TestTutorialRunsAndPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	u, bin := newUser(t), t.TempDir()
	self, err := os.Executable()
	if err = cmp.Or(err, os.Symlink(cmp.Or(os.Getenv("HANDOFF_BINARY"), self), filepath.Join(bin, "handoff"))); err != nil {
		t.Fatal(err)
	}
	pages, _ := manual(t)
	var output []byte
	for _, block := range regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(pages["../../docs/tutorial.md"], -1) {
		if block[1] == "text" {
			for line := range strings.Lines(block[2]) {
				contains(t, strings.Join(strings.Fields(string(output)), " "), strings.Join(strings.Fields(line), " "))
			}
			continue
		}
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-ec", block[2])
		cmd.Dir, cmd.Env = u.dir, append(u.env, "PATH="+bin)
		if output, err = cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", block[2], err, output)
		}
	}
	contains(t, u.read("results/report.html"), "chain-skip")
	contains(t, u.read("trained/verdict.csv"), "specialist")
}
