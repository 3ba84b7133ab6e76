package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/format/npy"
	"handoff/pipeline"
)

const (
	ownData   = "name: own\ndata: {source: glyphs, glyphs: {train: 600, test: 200, classes: 4, size: 12}, holdout: 150"
	ownModels = `train: {epochs: 2, batch_size: 32, lr: 0.02}
models:
  small: {arch: mlp, hidden: [8]}
  large: {arch: mlp, hidden: [32]}
`
	pulled = "first/predictions/default/seed-0/"
)

func (u *user) array(name string) *npy.Array {
	u.t.Helper()
	array, err := npy.Decode([]byte(u.read(name)))
	testserver.Must(u.t, err)
	return array
}

// rowsOf returns the rows of a CSV file that are about a method, without its name.
func (u *user) rowsOf(file, method string) (rows []string) {
	u.t.Helper()
	records, err := csv.NewReader(strings.NewReader(u.read(file))).ReadAll()
	testserver.Must(u.t, err)
	at := slices.Index(records[0], "method")
	for _, r := range records[1:] {
		if r[at] == method {
			rows = append(rows, strings.Join(slices.Delete(r, at, at+1), ","))
		}
	}
	return rows
}

// sameMethod checks that two methods have the same rows in some CSV files.
func (u *user) sameMethod(a, b string, files ...string) {
	u.t.Helper()
	for _, file := range files {
		if want, got := u.rowsOf(file, a), u.rowsOf(file, b); len(want) == 0 || !slices.Equal(want, got) {
			u.t.Errorf("%s: %s has\n%.600s\nand %s has\n%.600s", file, a, strings.Join(want, "\n"), b, strings.Join(got, "\n"))
		}
	}
}

// newJobs runs a sweep, and returns how many of its jobs were not cached.
func (u *user) newJobs(args ...string) int {
	u.t.Helper()
	var status pipeline.Status
	u.json(0, &status, append([]string{"run"}, args...)...)
	return status.Jobs.Total - status.Jobs.Cached
}

func TestFilesOfScoresAndPredictionsAgreeWithTheBuiltIns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const sweep = ownData + ", label_noise: {first: 1}}\nseeds: [0, 1]\n" + ownModels + `expert: {kind: classes, first: 2}
cascade: {models: [small, large], rules: [confidence, margin%s]}
defer: {model: small, methods: [lce%s]}
`
	u.write("first.yaml", fmt.Sprintf(sweep, "", ""))
	u.run(0, "run", "first.yaml", "--out", "first", "--predictions")
	for seed := range 2 {
		var margins []string
		for p := range slices.Chunk(u.array(fmt.Sprintf("first/predictions/default/seed-%d/small.test.npy", seed)).Float64s(), 4) {
			slices.Sort(p)
			margins = append(margins, fmt.Sprint("0.5,", p[2]-p[3]))
		}
		u.write(fmt.Sprintf("margin-%d.csv", seed), "weight,Score\n"+strings.Join(margins, "\n"))
	}
	if noisy, clean := u.array(pulled+"labels.train.npy"), u.array(pulled+"labels.clean.train.npy"); noisy.Len() != 450 || slices.Equal(noisy.Float64s(), clean.Float64s()) {
		t.Errorf("want 450 training labels, some of them noisy; got %d", noisy.Len())
	}
	for i, answer := range u.array(pulled + "expert.answer.holdout.npy").Float64s()[:20] {
		if u.array(pulled+"expert.holdout.npy").At(4*i+int(answer)) != 1 {
			t.Errorf("the expert's two arrays differ in row %d", i)
		}
	}

	const theirs = `"first/predictions/default/seed-{seed}/lce`
	u.write("own.yaml", fmt.Sprintf(sweep, `, {name: mine, scores: "margin-{seed}.csv"}`,
		`, {name: theirs, predictions: `+theirs+`.test.npy", scores: `+theirs+`.scores.test.npy"}`))
	u.run(0, "run", "own.yaml", "--predictions")
	u.sameMethod("margin", "mine", "results/curves.csv")
	u.sameMethod("lce", "theirs", "results/curves.csv")
	if a, b := u.metric("results", "lce", "system_accuracy"), u.metric("results", "theirs", "system_accuracy"); a != b {
		t.Errorf("the system accuracies are %v and %v", a, b)
	}

	u.write("nan.csv", "score\n"+strings.Repeat("1\n", 199)+"nan\n")
	for override, want := range map[string]string{
		"seeds=[0, 2]":                   "margin-2.csv",
		"cascade.rules.2.scores=nan.csv": "the score is missing or NaN",
		"cascade.rules.2.scores=" + pulled + "small.test.npy":         "has 4 value(s) in a row, and needs 1",
		"cascade.rules.2.scores=" + pulled + "lce.scores.holdout.npy": "there are 200 test rows",
		"cascade.rules.2.name=entropy":                                "is a built-in rule",
		"cascade.rules.1=chain":                                       "comparing with chain needs them on the held-out rows",
		"defer.methods.1.threshold=tuned":                             "tuning the threshold needs them on the held-out rows",
		"defer.methods.1.alpha=1":                                     "does not apply to a method of your own",
	} {
		_, stderr := u.run(2, "run", "own.yaml", "--set", override)
		contains(t, stderr, want)
	}
}

// metric returns the mean over seeds of one of a method's metrics.
func (u *user) metric(dir, method, name string) float64 {
	u.t.Helper()
	var sum, count float64
	for _, row := range u.rowsOf(dir+"/metrics.csv", method) {
		if _, text, found := strings.Cut(row, ","+name+","); found {
			value, err := strconv.ParseFloat(text, 64)
			testserver.Must(u.t, err)
			sum, count = sum+value, count+1
		}
	}
	if count == 0 || math.IsNaN(sum) {
		u.t.Fatalf("%s has no %s", method, name)
	}
	return sum / count
}

// The commands here are shell scripts that copy arrays, which shows that the layout needs no Python.
func TestCommandsPlayEveryRole(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "AWS_SECRET_ACCESS_KEY=hush", "HANDOFF_REDIS_PASSWORD=hush", "HANDOFF_TOKEN=hush-hush-hush-hush", "KEPT=yes")
	const sweep = ownData + "}\n" + ownModels + `%s
expert: {kind: classes, first: 2}
cascade: {models: [%s, large], rules: [confidence, margin%s]}
defer: {model: small, methods: [lce%s]}
`
	u.write("first.yaml", fmt.Sprintf(sweep, "", "small", "", ""))
	u.run(0, "run", "first.yaml", "--out", "first", "--predictions")
	testserver.Must(t, os.CopyFS(filepath.Join(u.dir, "arrays"), os.DirFS(filepath.Join(u.dir, pulled))))
	u.write("copy.sh", `env; printf '<%s>\n' "$@"; cat ../job.json; cd ..; find inputs -type f; cd files
for split in holdout test; do
  [ -z "$1" ] || cp arrays/$1.$split.npy $HANDOFF_JOB/outputs/$split.probabilities.npy
  [ -z "$2" ] || cp arrays/$2.scores.$split.npy $HANDOFF_JOB/outputs/$split.score.npy
done
`)
	const files = "files: [copy.sh, arrays/]"
	u.write("own.yaml", fmt.Sprintf(sweep, `  mine: {command: [/bin/sh, copy.sh, small, "", "$HOME; *", 007], params: {lr: 1.0}, `+files+"}", "mine",
		`, {name: rule, command: [/bin/sh, copy.sh, "", margin], `+files+"}", `, {name: method, command: [/bin/sh, copy.sh, lce, lce], `+files+"}"))
	u.run(0, "run", "own.yaml")
	u.sameMethod("margin", "rule", "results/curves.csv", "results/frontier.csv")
	u.sameMethod("lce", "method", "results/curves.csv", "results/frontier.csv")
	if a, b := u.metric("first", "confidence", "area"), u.metric("results", "confidence", "area"); a != b {
		t.Errorf("the area is %v with the model, and %v with a command that gives its probabilities", a, b)
	}
	contains(t, u.read("results/provenance.json"), `"program": "/bin/sh"`)

	logs := first(u.run(0, "logs", "own", "command"))
	contains(t, logs, "KEPT=yes", "<$HOME; *>", "<007>", `"lr": 1.0`, "inputs/holdout/y.npy", "inputs/train/stage-1/answer.npy", "inputs/test/stage-0/probabilities.npy")
	for _, withheld := range []string{"hush", "test/y.npy", "test/stage-0/quality", "test/stage-1"} {
		if strings.Contains(logs, withheld) {
			t.Errorf("a command was given %s", withheld)
		}
	}

	if got := u.newJobs("results/config.yaml", "--out", "again"); got != 0 {
		t.Errorf("the resolved config ran %d jobs", got)
	}
	// The command, its evaluation and the report.
	if got := u.newJobs("own.yaml", "--set", "defer.methods.1.params.gamma=2"); got != 3 {
		t.Errorf("a new parameter ran %d jobs", got)
	}
	u.write("copy.sh", u.read("copy.sh")+"# edited\n")
	if got := u.newJobs("own.yaml"); got != 6 {
		t.Errorf("editing the script of three commands ran %d jobs", got)
	}

	contains(t, first(u.run(0, "unpack", "own", "command rule", "--out", "job")), "HANDOFF_JOB=", "/bin/sh copy.sh '' margin")
	if !slices.Equal(u.array("job/inputs/holdout/y.npy").Float64s(), u.array(pulled+"labels.holdout.npy").Float64s()) {
		t.Error("the unpacked job has other labels than the pulled ones")
	}
	u.run(2, "unpack", "own", "command rule", "--out", "job")
	u.run(2, "unpack", "own", "command", "--out", "other")
	_, stderr := u.run(2, "export", "own", "--method", "method", "--out", "bundle.zip")
	contains(t, stderr, "your own command")
	u.run(0, "export", "own", "--confidence", "0.3", "--out", "bundle.zip")
	contains(t, first(u.run(0, "predict", "bundle.zip", pulled+"small.test.npy")), ",mine,answer,false,", ",true,")
	contains(t, first(u.run(0, "export", "own", "--confidence", "0.3", "--format", "onnx")), "mine.onnx takes float32 probabilities")
}

func TestRuleOnALogGetsItsRequests(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	log := "prompt,length,a.correct,a.confidence,b.correct\n"
	for row := range 60 {
		log += fmt.Sprintf("ask %d,%[1]d,%t,0.%[1]d,true\n", row, row%3 > 0)
	}
	u.write("log.csv", log)
	u.write("own.yaml", `data: {source: log, path: log.csv, text: prompt, features: length}
models: {a: {columns: a}, b: {columns: b}}
cascade:
  models: [a, b]
  rules: [{name: longest, command: [/bin/sh, -c, "cd ../inputs; for s in *; do cp $s/x.npy ../outputs/$s.score.npy; done"]}]
`)
	u.run(0, "run", "own.yaml", "--out", "first", "--predictions")
	u.run(0, "unpack", "own", "longest")
	var texts []string
	testserver.Must(t, json.Unmarshal([]byte(u.read("job/inputs/test/texts.json")), &texts))
	rows := u.array(pulled + "test_rows.npy").Float64s()
	if !slices.Equal(rows, u.array(pulled+"longest.scores.test.npy").Float64s()) {
		t.Error("the rule was given the features of other rows")
	}
	if !slices.EqualFunc(rows, texts, func(row float64, text string) bool { return text == fmt.Sprint("ask ", row) }) {
		t.Errorf("the rows %v have the texts %q", rows, texts)
	}
	if _, err := os.Stat(filepath.Join(u.dir, "job/inputs/test/stage-0/quality.npy")); err == nil {
		t.Error("the rule was given the grades of the test rows")
	}
}

// scripted returns a user with a config, own.yaml, whose second stage runs job.sh. Its function `finish`
// writes sound outputs.
func scripted(t *testing.T, script string) *user {
	u := newUser(t)
	u.write("own.yaml", ownData+"}\n"+ownModels+"  mine: {command: [/bin/sh, job.sh], files: [job.sh, arrays]}\ncascade: {models: [small, mine], rules: confidence}\n")
	testserver.Must(t, os.Mkdir(filepath.Join(u.dir, "arrays"), 0o700))
	for name, rows := range map[string]int{"holdout": 150, "test": 200} {
		u.write("arrays/"+name+".probabilities.npy", string(npy.Encode([]int{rows, 4}, slices.Repeat([]float32{0.25}, 4*rows))))
	}
	u.write("job.sh", "finish() { cp arrays/*.probabilities.npy ../outputs; }\n"+script)
	return u
}

func TestBadCommandsFailTheirOwnPoints(t *testing.T) {
	t.Parallel()
	u := scripted(t, `echo "last words of $1"; finish; out=../outputs/test.probabilities.npy
case $1 in
  fails) exit 7;;
  nothing) rm $out;;
  shape) cp arrays/holdout.probabilities.npy $out;;
  nan|sum) cp arrays/$1.npy $out;;
  garbage) echo 0.5 >$out;;
esac
`)
	u.write("arrays/nan.npy", string(npy.Encode([]int{200, 4}, append(slices.Repeat([]float64{0.25}, 799), math.NaN()))))
	u.write("arrays/sum.npy", string(npy.Encode([]int{200, 4}, slices.Repeat([]float64{2}, 800))))
	config := u.read("own.yaml") + "cases:\n  - {name: absent, models.mine.command: [no-such-program]}\n"
	for _, name := range []string{"sound", "fails", "nothing", "shape", "nan", "sum", "garbage"} {
		config += fmt.Sprintf("  - {name: %s, models.mine.command: [/bin/sh, job.sh, %[1]s]}\n", name)
	}
	u.write("own.yaml", config)
	_, stderr := u.run(3, "run", "own.yaml")
	contains(t, stderr, "no-such-program is not on the worker's PATH", "exit status 7", "last words of fails", "last words of nothing",
		"wrote no probabilities for the test rows", "of shape (150, 4) for the test rows, which need shape (200, 4)",
		"NaN in the probabilities of test row 199", "sum to 8", "cannot be read")
	if rows := u.rowsOf("results/metrics.csv", "confidence"); len(rows) == 0 || slices.ContainsFunc(rows, func(r string) bool { return !strings.HasPrefix(r, "sound,") }) {
		t.Errorf("want the sound point alone in %v", rows)
	}
}

func TestCommandsAreCheckedAtPlanning(t *testing.T) {
	t.Parallel()
	u := scripted(t, "finish")
	u.write("huge.bin", "")
	testserver.Must(t, os.Truncate(filepath.Join(u.dir, "huge.bin"), 1<<30))
	testserver.Must(t, os.Symlink(t.TempDir(), filepath.Join(u.dir, "link")))
	for override, want := range map[string]string{
		"models.mine.files=[../job.sh]":     "leaves the config's folder",
		"models.mine.files=[/bin/sh]":       "leaves the config's folder",
		"models.mine.files=[link]":          "leaves the config's folder",
		"models.mine.files=[absent.py]":     "there is no absent.py",
		"models.mine.files=[huge.bin]":      "the limit is 256 MiB",
		"models.mine.command=python job.py": "no shell splits",
		"models.mine.command=[]":            "names no program",
		"models.mine.train.epochs=3":        "does not apply to a model with command",
		"models.small.params.lr=3":          "applies to a command alone",
	} {
		_, stderr := u.run(2, "plan", "own.yaml", "--set", override)
		contains(t, stderr, want)
	}
	contains(t, first(u.run(0, "plan", "own.yaml", "--set", "models.mine.files=arrays")), "job.sh, which is not among its files")
}

// start starts handoff in the background.
func (u *user) start(args ...string) *testserver.Process {
	self, err := os.Executable()
	testserver.Must(u.t, err)
	return testserver.Start(u.t, u.env, self, append(args, "--store", filepath.Join(u.dir, ".handoff"))...)
}

// awaitPID returns the process ID that a script writes to a file, and removes the file.
func (u *user) awaitPID(name string) (pid int) {
	u.t.Helper()
	testserver.Eventually(u.t, "the script writes "+name, func() bool {
		text, _ := os.ReadFile(filepath.Join(u.dir, name))
		return json.Unmarshal(text, &pid) == nil
	})
	testserver.Must(u.t, os.Remove(filepath.Join(u.dir, name)))
	return pid
}

func (u *user) awaitGone(pid int) {
	u.t.Helper()
	testserver.Eventually(u.t, "the script's child is gone", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestCommandOutlivesItsWorkers(t *testing.T) {
	t.Parallel()
	u := scripted(t, `cd ../checkpoints
if [ -e drained ] && [ -e killed ]; then cd ../files; finish; exit; fi
if [ -e drained ]; then touch killed; else trap 'touch drained; exit 1' TERM; fi
sleep 600 & echo $! >$HOME/child; wait
`)
	u.start("coordinator", "--listen", "off")
	u.start("worker", "--slots", "1")
	u.run(0, "submit", "own.yaml")
	testserver.Eventually(t, "the sweep says what it waits for", func() bool {
		return strings.Contains(first(u.run(0, "status", "own")), "needs a worker with --allow-commands")
	})
	allowed := []string{"worker", "--slots", "1", "--allow-commands", "--checkpoint-interval", "50ms", "--claim-life", "2s"}

	worker := u.start(allowed...)
	child := u.awaitPID("child")
	worker.Signal(syscall.SIGTERM)
	u.awaitGone(child)

	worker = u.start(allowed...)
	child = u.awaitPID("child")
	testserver.Eventually(t, "a second checkpoint is stored", func() bool {
		saved, _ := filepath.Glob(filepath.Join(u.dir, ".handoff/attempts/*/*.checkpoint.2"))
		return len(saved) > 0
	})
	worker.Kill()
	u.awaitGone(child)

	u.start(allowed...)
	u.run(0, "wait", "own")
}

func TestHungAndCancelledCommandsLeaveNoProcess(t *testing.T) {
	t.Parallel()
	u := scripted(t, "trap '' TERM; sleep 600 & echo $! >$HOME/child; wait")
	run := u.start("run", filepath.Join(u.dir, "own.yaml"), "--out", filepath.Join(u.dir, "results"), "--hang-timeout", "3s", "--drain-timeout", "1s")
	u.awaitGone(u.awaitPID("child"))
	child := u.awaitPID("child") // of the second attempt
	u.run(0, "cancel", "own")
	u.awaitGone(child)
	if code := run.ExitCode(t); code != 1 {
		t.Errorf("a cancelled run ended with %d", code)
	}
	contains(t, first(u.run(0, "logs", "own", "command")), "hung")
}

func TestCommandsReserveWholeGPUsWithoutTheCUDARunner(t *testing.T) {
	t.Parallel()
	u := scripted(t, `echo "sees <$CUDA_VISIBLE_DEVICES>"
for gpu in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do mkdir $HOME/gpu-$gpu || echo shared; done
sleep 0.3
for gpu in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do rmdir $HOME/gpu-$gpu; done
finish
`)
	u.env = append(u.env, "CUDA_VISIBLE_DEVICES=4,5,6")
	u.run(0, "run", "own.yaml", "--set", "sweep.models.mine.gpus=[0, 1, 2, 3]", "--set", "sweep.models.mine.params.n=[1, 2]")
	logs := first(u.run(0, "logs", "own", "command"))
	if contains(t, logs, "sees <>", "sees <4,5,6>"); strings.Contains(logs, "shared") || strings.Count(logs, "sees <") != 8 {
		t.Errorf("want eight runs, on GPUs of their own:\n%s", logs)
	}
	_, stderr := u.run(1, "run", "own.yaml", "--set", "models.mine.gpus=4")
	contains(t, stderr, "a command reserves 4 GPUs")
}
