//go:build integration

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/jpeg"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/pipeline"
)

// pythonUser has, as python, one with PyTorch, and copies of some of the shipped examples.
func pythonUser(t testing.TB, examples ...string) *user {
	u := newUser(t)
	u.env = append(u.env, "PATH="+filepath.Dir(testserver.Python(t))+":/usr/bin:/bin")
	for _, name := range examples {
		text, err := os.ReadFile("../../python/examples/" + name)
		testserver.Must(t, err)
		u.write(name, string(text))
	}
	return u
}

// needFashionMNIST keeps a test from downloading the data.
func needFashionMNIST(t testing.TB) {
	if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil && os.Getenv("HANDOFF_CI") != "1" {
		t.Skip("the package dataset-fashion-mnist is not installed")
	} else {
		testserver.Must(t, err)
	}
}

func TestExampleModelResumesOnAnotherWorker(t *testing.T) {
	t.Parallel()
	needFashionMNIST(t)
	u := pythonUser(t, "torchvision_model.py")
	u.write("own.yaml", `data: {source: fashion-mnist, train_size: 2000, holdout: 300}
models:
  small: {arch: mlp, hidden: [16], train: {epochs: 2, lr: 0.02}}
  mine:
    command: [python, torchvision_model.py]
    files: [torchvision_model.py]
    params: {epochs: 3, batch_size: 64}
    data: {specialist: {first: 5}}
cascade: {models: [small, mine], rules: [confidence]}
`)
	u.env = append(u.env, testserver.MinIO(t).Env()...)
	u.env = append(u.env, "HANDOFF_REDIS="+testserver.StartRedis(t).URL(), "HANDOFF_STORE=s3://"+testserver.Bucket+"/sweeps")
	self, err := os.Executable()
	testserver.Must(t, err)
	testserver.Start(t, u.env, self, "coordinator", "--listen", "off")
	u.run(0, "submit", "own.yaml")
	script := u.read("torchvision_model.py")
	u.write("torchvision_model.py", "raise SystemExit('the worker read the folder of the submitter')")

	startWorker := func() *testserver.Process {
		home := t.TempDir()
		env := append(u.env[:len(u.env):len(u.env)], "HOME="+home, "HANDOFF_CACHE="+home, "XDG_CACHE_HOME="+home)
		return testserver.Start(t, env, self, "worker", "--allow-commands", "--slots", "1", "--threads", "1", "--checkpoint-interval", "100ms")
	}
	worker := startWorker()
	testserver.Eventually(t, "a checkpoint is stored", func() bool {
		return strings.Contains(first(u.run(0, "logs", "own", "command")), "saved a checkpoint")
	})
	worker.Kill()
	startWorker()
	u.run(0, "wait", "own")
	logs := first(u.run(0, "logs", "own", "command"))
	if !regexp.MustCompile(`resuming after epoch [12]\n`).MatchString(logs) || strings.Count(logs, "finished epoch 1") != 1 {
		t.Errorf("the second attempt did not carry on in mid-training:\n%s", logs)
	}

	u.write("torchvision_model.py", script)
	if got := u.newJobs("own.yaml", "--slots", "0"); got != 0 {
		t.Errorf("a second run has %d new jobs", got)
	}
	// Half of the test rows are of the specialist's classes.
	if accuracy := u.metric("results", "model:mine", "accuracy"); !(accuracy > 0.3 && accuracy < 0.55) {
		t.Errorf("the specialist's accuracy is %v", accuracy)
	}
	contains(t, u.read("results/provenance.json"), `"interpreter": "CPython 3.`, `"torchvision": "`)
}

func TestExampleLossAgreesWithTheBuiltInLCE(t *testing.T) {
	t.Parallel()
	needFashionMNIST(t)
	u := pythonUser(t, "deferral_loss.py")
	u.write("own.yaml", `seeds: [0, 1]
data: {source: fashion-mnist, train_size: 20000, holdout: 1000}
models:
  net: {arch: mlp, hidden: [64], train: {optimizer: adam, epochs: 5}}
expert: {kind: classes, first: 5}
defer:
  model: net
  methods: [lce, {name: torch, command: [python, deferral_loss.py], files: [deferral_loss.py], params: {gamma: 0, epochs: 5}}]
`)
	u.run(0, "run", "own.yaml")
	for _, metric := range []string{"system_accuracy", "coverage"} {
		ours, theirs := u.metric("results", "lce", metric), u.metric("results", "torch", metric)
		if t.Logf("%s: %.4f built in, %.4f in PyTorch", metric, ours, theirs); metric == "system_accuracy" && !(math.Abs(ours-theirs) <= 0.015) {
			t.Error("they differ by more than 0.015")
		}
	}
}

// With three stages a rule runs twice, and sees one more stage the second time.
func TestPythonRuleAgreesWithMargin(t *testing.T) {
	t.Parallel()
	u := pythonUser(t)
	u.write("rule.py", `import numpy as np
import handoff

job = handoff.job()
later = job.stages[job.stages.index(job.deciding) + 1]
assert job.arrays("test")[1] is None and job.stage(job.deciding, "test").quality is None
assert job.stage(later, "test").probabilities is None
x, y = job.arrays("holdout")
assert x.shape == (150, 12, 12, len(job.input["mean"])) and x.dtype == np.uint8
assert (job.dataset("holdout")[7][0] == x[7]).all() and job.dataset("test")[0][1] == -1
assert (job.stage(later, "holdout").quality == (job.stage(later, "holdout").answer == y)).all()
for split in job.wanted:
    p = np.sort(job.stage(job.deciding, split).probabilities.astype(float))
    job.write(split, score=p[:, -2] - p[:, -1])
`)
	u.write("own.yaml", ownData+", calibration: 100}\n"+ownModels+`  tiny: {arch: linear}
cascade:
  models: [tiny, small, large]
  rules: [margin, chain, {name: mine, command: [python, rule.py], files: [rule.py]}]
  targets: [{max_deferral: 0.3}]
`)
	u.run(0, "run", "own.yaml", "--out", "first", "--predictions")
	u.sameMethod("margin", "mine", "first/curves.csv", "first/frontier.csv", "first/metrics.csv")
	u.run(0, "run", "own.yaml", "--set", "cascade.targets=", "--set", "cascade.rules=[margin, {name: mine, scores: "+pulled+"mine.scores.test.npy}]")
	u.sameMethod("margin", "mine", "results/curves.csv")

	byHand := exec.CommandContext(t.Context(), "/bin/sh", "-c", first(u.run(0, "unpack", u.sweepOf("first"), "mine tiny->small")))
	byHand.Dir, byHand.Env = u.dir, u.env
	if output, err := byHand.CombinedOutput(); err != nil || u.array("job/outputs/test.score.npy").Len() != 200 {
		t.Errorf("by hand: %v\n%s", err, output)
	}
}

func TestPythonTeachesAndDefersToATeam(t *testing.T) {
	t.Parallel()
	u := pythonUser(t)
	u.write("means.py", `import numpy as np
import handoff

job = handoff.job()
x, y = job.arrays("train")
means = np.stack([x[y == c].mean(0).ravel() for c in range(len(job.classes))])
for split in job.wanted:
    x = job.arrays(split)[0]
    job.write(split, logits=-((x.reshape(len(x), 1, -1) - means) ** 2).mean(2) / 100)
`)
	u.write("method.py", `import numpy as np
import handoff

job = handoff.job()
assert job.experts == ["left", "right"] and job.expert("test", "left") is None
for split in job.wanted:
    p = job.stage("small", split).probabilities
    job.write(split, probabilities=p, score=np.tile(job.params["score"], (len(p), 1)))
`)
	u.write("own.yaml", ownData+`, holdout_from: test}
models:
  teacher: {command: [python, means.py], files: [means.py]}
  small: {arch: mlp, distill: teacher, train: {epochs: 2, lr: 0.02}}
experts:
  left: {kind: classes, classes: [0, 1]}
  right: {kind: classes, classes: [2]}
defer:
  model: small
  methods: [{name: mine, command: [python, method.py], files: [method.py], params: {score: [-1, 1]}}]
`)
	u.run(0, "run", "own.yaml", "--out", "first", "--predictions")
	if share := u.metric("first", "mine", "share:right"); share != 1 {
		t.Errorf("the second expert has the higher score on every row, and gets a share of %v", share)
	}
	if scores := u.array(pulled + "mine.scores.test.npy"); len(scores.Shape) != 2 || scores.At(0) != -1 || scores.At(1) != 1 {
		t.Errorf("the pulled scores have shape %v", scores.Shape)
	}
	u.write("left.csv", "left,right\n"+strings.Repeat("1,-1\n", 200))
	u.run(0, "run", "own.yaml", "--set", "defer.methods=[{name: mine, scores: left.csv}]")
	if share := u.metric("results", "mine", "share:left"); share != 1 {
		t.Errorf("the file's first column is the higher, and the first expert gets a share of %v", share)
	}
}

type provenance struct {
	Sweep struct{ ID string }
	Jobs  []struct {
		Label   string
		Seconds float64
	}
}

func (u *user) provenance(dir string) (p provenance) {
	testserver.Must(u.t, json.Unmarshal([]byte(u.read(dir+"/provenance.json")), &p))
	return p
}

func (u *user) sweepOf(dir string) string { return u.provenance(dir).Sweep.ID }

// timedModel runs a model that guesses after some statements, which may set `figure`. It returns that
// figure, and how much longer the job took than the script.
func timedModel(b *testing.B, u *user, data, statements string, round int) (figure, added float64) {
	u.write("model.py", "import time\nbegan, figure = time.perf_counter(), 0\nimport numpy as np, handoff\njob = handoff.job()\n"+statements+`
for split in job.wanted:
    job.write(split, logits=np.zeros((len(job.rows(split)), len(job.classes))))
print("measured", figure, time.perf_counter() - began)
`)
	u.write("own.yaml", fmt.Sprintf("data: %s\nmodels: {mine: {command: [python, model.py], files: [model.py], params: {round: %d}}}\n"+
		"expert: {kind: classes, first: 1}\ncascade: {models: [mine, expert], rules: [confidence]}\n", data, round))
	var status pipeline.Status
	u.json(0, &status, "run", "own.yaml", "--threads", "1")
	found := regexp.MustCompile(`measured (\S+) (\S+)`).FindStringSubmatch(first(u.run(0, "logs", status.ID, "command")))
	figure, _ = strconv.ParseFloat(found[1], 64)
	own, _ := strconv.ParseFloat(found[2], 64)
	for _, j := range u.provenance("results").Jobs {
		if strings.HasPrefix(j.Label, "command") {
			return figure, j.Seconds - own
		}
	}
	b.Fatal("the provenance has no command")
	return 0, 0
}

func BenchmarkCommandOverhead(b *testing.B) {
	needFashionMNIST(b)
	u, rounds, sum := pythonUser(b), 0, 0.0
	for ; b.Loop(); rounds++ {
		_, added := timedModel(b, u, "{source: fashion-mnist}", `job.arrays("train")[0].sum()`, rounds)
		sum += added
	}
	b.ReportMetric(sum/float64(rounds), "s-added/job")
}

// Photographs are read from their shards, here in random order.
func BenchmarkCommandDataset(b *testing.B) {
	u, rounds, sum := pythonUser(b), 0, 0.0
	var photo bytes.Buffer
	testserver.Must(b, jpeg.Encode(&photo, image.NewRGBA(image.Rect(0, 0, 256, 256)), nil))
	for folder, images := range map[string]int{"train/a": 1000, "train/b": 1000, "test/a": 10, "test/b": 10} {
		testserver.Must(b, os.MkdirAll(filepath.Join(u.dir, "photos", folder), 0o700))
		for i := range images { // bytes after an image's end make each file differ
			u.write(fmt.Sprintf("photos/%s/%d.jpg", folder, i), fmt.Sprint(&photo, folder, i))
		}
	}
	for ; b.Loop(); rounds++ {
		rate, _ := timedModel(b, u, "{source: folder, path: photos, holdout: 20}", `
images = job.dataset("train")
assert images[0][0].shape == (256, 256, 3) and (job.folder / "inputs/train/index.npy").exists()
start = time.perf_counter()
for row in np.random.permutation(len(images)):
    images[row]
figure = len(images) / (time.perf_counter() - start)`, rounds)
		sum += rate
	}
	b.ReportMetric(sum/float64(rounds), "images/s")
}
