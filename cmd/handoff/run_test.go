package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"handoff/internal/storage"
	"handoff/internal/version"
	"handoff/pipeline"
)

// tinySweep has 13 jobs: prepare, split and report, three models with an extraction each, and a rule
// and an evaluation for each point. Both points share the small model.
const tinySweep = `name: tiny
data: {source: glyphs, glyphs: {train: 900, test: 300, classes: 4, size: 12}, holdout: 300}
train: {epochs: 2, batch_size: 32, augment: [crop]}
models:
  small: {arch: mlp, hidden: [16], train: {lr: 0.02}}
  large: {arch: resnet8}
cascade: {models: [small, large], rules: [confidence, diff-01, oracle-onehot]}
cases:
  - {name: clean}
  - {name: specialist, models.large.data.specialist: {first: 2}}
`

func TestRunDoesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep)
	var plan pipeline.Plan
	u.json(0, &plan, "plan", "tiny.yaml")
	if _, err := os.Stat(filepath.Join(u.dir, ".handoff")); err == nil || plan.Jobs.Cached != 0 {
		t.Errorf("planning made a store, or found %d jobs cached", plan.Jobs.Cached)
	}
	stdout, stderr := u.run(0, "run", "tiny.yaml", "--out", "first")
	contains(t, stdout, "== specialist", "diff-01", "Verdict")
	contains(t, stderr, "on cpu in fp32")

	for _, c := range []struct {
		args []string
		want int
	}{
		{[]string{"first/config.yaml", "--out", "second"}, 0},
		// Two rules, two evaluations and the report.
		{[]string{"tiny.yaml", "--set", "cascade.rules=[confidence, diff-01, max-prob]"}, 5},
		// All but the prepare job, once more.
		{[]string{"tiny.yaml", "--set", "seeds=[0, 1]"}, plan.Jobs.Total - 1},
	} {
		var status pipeline.Status
		u.json(0, &status, append([]string{"run"}, c.args...)...)
		if jobs := status.Jobs; jobs.Done != jobs.Total || jobs.Total-jobs.Cached != c.want {
			t.Errorf("%v: got %+v, want %d new jobs", c.args, jobs, c.want)
		}
	}
	u.sameResults("first", "second")

	stdout, _ = u.run(0, "plan", "tiny.yaml", "--set", "models.small.train.lr=0.03")
	contains(t, stdout, "train small clean seed=0  (train.lr is 0.03, not 0.02)", "(other input: weights)", "cached")
}

func TestDivergenceFailsOnePoint(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep)
	_, stderr := u.run(3, "run", "tiny.yaml", "--set", "cases=", "--set", "sweep.models.small.train.lr=[0.02, 1e30]")
	contains(t, stderr, "NaN", "at step 2", "learning rate")
	if metrics := u.read("results/metrics.csv"); !strings.Contains(metrics, "\n0.02,0,diff-01,") || strings.Contains(metrics, "1e+30") {
		t.Errorf("want the sound point alone in:\n%s", metrics)
	}
}

func TestInterruptedRunCarriesOn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep)
	args := []string{"run", "tiny.yaml", "--set", "cases=", "--set", "models.large.train.epochs=40", "--threads", "1"}
	cmd := u.command(args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	if lines := bufio.NewScanner(stderr); !lines.Scan() { // the sweep is recorded once it is announced
		t.Fatal("handoff printed nothing")
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	for !strings.Contains(first(u.run(0, "status", "tiny", "--json")), `"epochs": 40`) {
		if _, err := os.Stat(filepath.Join(u.dir, "results", "curves.csv")); err == nil {
			t.Fatal("the sweep ended before it could be interrupted")
		}
	}
	if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil { // as a terminal does
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Fatalf("got %v, want exit code 130", err)
	}

	u.run(0, append(args, "--out", "resumed")...)
	contains(t, first(u.run(0, "logs", "tiny")), "resuming from a checkpoint")
	u.run(0, append(args, "--out", "undisturbed", "--store", "other")...)
	u.sameResults("resumed", "undisturbed")
}

func first(a, _ string) string { return a }

func TestBadInputIsRefusedBeforeAnythingIsStored(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep)
	u.write("typo.yaml", strings.Replace(tinySweep, "batch_size", "batchsize", 1))
	for args, want := range map[string]string{
		"run typo.yaml":                             `typo.yaml:3: train.batchsize: unknown key "batchsize"; did you mean "batch_size"?`,
		"run quikstart":                             `did you mean "quickstart"?`,
		"run tiny.yaml --set data.holdout=901":      "held-out set of 901 rows is too large",
		"run tiny.yaml --set train.precision=bf16":  "bf16 needs the device cuda",
		"submit tiny.yaml --device gpu":             "Allowed: auto, cpu, cuda",
		"run tiny.yaml --set models.small.arch=vgg": "unknown architecture",
		"run tiny.yaml --bogus":                     "unknown flag",
		"run tiny.yaml --slots -1":                  "--slots cannot be negative",
		"run tiny.yaml --cache-size 0":              "--cache-size must be more than 0",
		"worker --checkpoint-interval 0":            "--checkpoint-interval must be more than 0",
		"status --jobs":                             "needs a sweep",
		"run":                                       "accepts 1 arg",
		"bench --arch resnet9":                      "resnet",
	} {
		_, stderr := u.run(2, strings.Fields(args)...)
		contains(t, stderr, want)
	}
	if _, err := os.Stat(filepath.Join(u.dir, ".handoff")); err == nil {
		t.Error("a refused sweep made a store")
	}
}

func TestRunThatCannotStartLeavesNoSweep(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep)
	u.run(1, "run", "tiny.yaml", "--device", "cuda")
	contains(t, first(u.run(0, "status")), "has no sweeps")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	contains(t, first(newUser(t).run(0, "--version")), "handoff version "+version.String())
}

func TestInitNeverOverwrites(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	contains(t, first(u.run(0, "init")), "quickstart", "fashion-mnist")
	u.run(0, "init", "quickstart")
	u.run(0, "plan", "quickstart.yaml")
	contains(t, u.read("quickstart.yaml"), "$schema=handoff.schema.json\n")
	u.write("handoff.schema.json", `{"title": "Handoff config"}`)
	u.run(0, "init", "--schema")
	contains(t, u.read("handoff.schema.json"), `"batch_size"`)
	u.write("quickstart.yaml", "edited")
	if u.run(2, "init", "quickstart"); u.read("quickstart.yaml") != "edited" {
		t.Error("init replaced the file")
	}
}

func TestBench(t *testing.T) {
	t.Parallel()
	var got struct {
		Rate       float64 `json:"images_per_second"`
		Parameters int     `json:"parameters"`
		Memory     int     `json:"peak_rss_mib"`
		Profile    []struct {
			Shape string
			Share float64
		}
	}
	newUser(t).json(0, &got, "bench", "--arch", "resnet8", "--batch", "4", "--steps", "1", "--profile")
	var total float64
	for _, row := range got.Profile {
		if row.Shape == "" {
			total += row.Share
		}
	}
	if got.Parameters != 78_042 || !(got.Rate > 0) || got.Memory < 1 || !(total > 0.999 && total < 1.001) {
		t.Errorf("got %+v, whose shares sum to %v", got, total)
	}
}

func TestRunComputesAgainWhatItFindsDamaged(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("sweep.yaml", steeredSweep)
	const file = "models/default/seed-0/large.safetensors"
	args := []string{"run", "sweep.yaml", "--set", "cases=", "--set", "cascade.rules=entropy", "--weights", "--out"}
	u.run(0, append(args, "before")...)
	weights := u.read("before/" + file)
	u.write(".handoff/"+storage.BlobOf([]byte(weights)).Name(), "rot")

	_, stderr := u.run(0, append(args, "after")...)
	contains(t, stderr, "found damage in large's weights")
	if u.read("after/"+file) != weights {
		t.Error("the weights differ")
	}
	u.sameResults("before", "after")
}
