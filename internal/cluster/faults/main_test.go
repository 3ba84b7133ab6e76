//go:build integration && linux

package faults

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
)

const sweepFile = "testdata/sweep.yaml"

var must, eventually = testserver.Must, testserver.Eventually

func TestMain(m *testing.M) {
	toy.ServeIfRunner()
	serveIfCommand()
	os.Exit(m.Run())
}

// handoff is the binary, and the environment that it runs in.
type handoff struct {
	t    testing.TB
	path string
	env  []string
}

func build(t testing.TB) handoff {
	h := handoff{t: t, path: filepath.Join(t.TempDir(), "handoff")}
	if output, err := exec.Command("go", "build", "-o", h.path, "handoff/cmd/handoff").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return h.with(t)
}

// with returns the binary under a path of its own, by which its processes can be told from other tests'.
func (h handoff) with(t testing.TB, env ...string) handoff {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	own := handoff{t: t, path: filepath.Join(dir, "handoff")}
	own.env = append([]string{"HANDOFF_STORE=" + filepath.Join(dir, "store"), "HANDOFF_REDIS=", "XDG_CACHE_HOME=" + dir}, env...)
	must(t, os.Link(h.path, own.path))
	return own
}

func (h handoff) start(args ...string) *testserver.Process {
	h.t.Helper()
	return testserver.Start(h.t, h.env, h.path, args...)
}

// run runs a command that must succeed, and returns its standard output.
func (h handoff) run(args ...string) string {
	h.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(h.t.Context(), h.path, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), h.env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		h.t.Fatalf("handoff %v: %v\n%s%s", args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// processes returns the parent of each live process of this binary, by its ID.
func (h handoff) processes() map[int]int {
	parents := map[int]int{}
	links, _ := filepath.Glob("/proc/[0-9]*/exe") // the pattern is sound
	for _, link := range links {
		if target, _ := os.Readlink(link); target == h.path {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			parents[pid] = procStatus(pid, "PPid")
		}
	}
	return parents
}

// procStatus returns a number from a process's status file, or 0 if it is gone.
func procStatus(pid int, field string) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	value, _ := strconv.Atoi(append(strings.Fields(rest), "")[0])
	return value
}

// readCSVs returns the CSV files of a results folder, by name.
func readCSVs(t testing.TB, dir string) map[string]string {
	files, err := filepath.Glob(filepath.Join(dir, "*.csv"))
	must(t, err)
	contents := map[string]string{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		contents[filepath.Base(file)] = string(data)
	}
	if len(contents["curves.csv"]) < 1000 {
		t.Fatalf("%s has no curves", dir)
	}
	return contents
}
