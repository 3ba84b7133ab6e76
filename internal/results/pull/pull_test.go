package pull_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/pull"
	"handoff/internal/results/report"
	"handoff/internal/rng"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type namedSpec struct{ Name string }

func (namedSpec) Kind() (string, int) { return "made-up", 1 }

// stored is a recorded sweep of one point and two seeds, none of whose jobs has finished.
type stored struct {
	t       *testing.T
	store   string
	ledger  *ledger.Ledger
	id      string
	keys    map[string]string // by label
	results map[string]jobtest.Result
	world   *evaluatetest.World
	out     string
}

func record(t *testing.T, label, model string) *stored {
	return recordConfig(t, label, model, "name: x\n")
}

func recordConfig(t *testing.T, label, model, config string) *stored {
	s := &stored{t: t, store: t.TempDir(), keys: map[string]string{}, results: map[string]jobtest.Result{}}
	s.out = filepath.Join(t.TempDir(), "a", "b", "out")
	var b job.Builder
	add := func(label string, files jobtest.Result) string {
		s.keys[label] = b.Add(label, namedSpec{label}, job.Light, nil)
		s.results[s.keys[label]] = files
		return s.keys[label]
	}
	r := rng.New(0, "pull").Rand()
	s.world = evaluatetest.New(t, r, evaluatetest.Shape{Classes: 3, Holdout: 2, Test: 20})
	split := jobtest.NewEnv(t, nil)
	check(t, s.world.Data.Write(t.Context(), split))
	evaluation := s.world.Files(evaluate.Spec{Cascade: &evaluate.Cascade{Stages: []evaluate.Stage{
		s.world.AddStage("model", 0, func(c evaluatetest.Cell) []float64 {
			return []float64{0.1, 0.9 - float64(c.Row)/50, float64(c.Row) / 50}
		}),
		s.world.AddExpert("expert", func(c evaluatetest.Cell) int32 { return c.Label }),
	}}})
	plan := layout.Layout{Keys: []string{"case"}, Points: []layout.Point{{Label: label, Values: []string{label}}}}
	for seed, name := range []string{"evaluate 0", "evaluate 1"} {
		plan.Points[0].Runs = append(plan.Points[0].Runs, layout.Run{
			Seed:        int64(seed),
			Data:        map[string]string{dataset.SplitInput: add("split", split.Out)},
			Evaluations: []layout.Evaluation{{Key: add(name, evaluation), Stages: []string{model, "expert"}}},
			Models: []layout.Model{
				{Name: model, Train: add("train", jobtest.Result{stage.WeightsFile: []byte("weights")}), Stage: add("extract", s.world.Env.In["model"])},
				{Name: "expert", Stage: add("expert", s.world.Env.In["expert"])},
			},
		})
	}
	spec, _ := plan.ReportJob(nil)
	env := jobtest.NewEnv(t, s.results)
	check(t, report.Build(t.Context(), spec, env, env, env.Report))
	s.keys["report"] = b.Add("report", spec, job.Light, nil)
	plan.Report, s.results[s.keys["report"]] = s.keys["report"], env.Out

	graph := b.Graph()
	graph.Name, graph.Config = "<b>name</b>", config
	var err error
	graph.Layout, err = plan.Encode()
	check(t, err)
	s.ledger, err = ledger.Open(t.Context(), s.store)
	check(t, err)
	check(t, s.ledger.Init(t.Context()))
	sweep, err := s.ledger.Record(t.Context(), graph, "test")
	check(t, err)
	s.id = sweep.ID
	return s
}

func (s *stored) finish(labels ...string) {
	for _, label := range labels {
		m := ledger.Manifest{Key: s.keys[label], Device: "a processor", Files: map[string]storage.Blob{}}
		for name, data := range s.results[m.Key] {
			blob, err := s.ledger.PutBlob(s.t.Context(), data)
			check(s.t, err)
			m.Files[name] = blob
		}
		check(s.t, s.ledger.Commit(s.t.Context(), m))
	}
}

func (s *stored) finishAll() {
	s.finish("split", "train", "extract", "expert", "evaluate 0", "evaluate 1", "report")
}

func (s *stored) try() (*pull.Pulled, error) {
	return pull.Pull(s.t.Context(), s.ledger, s.id, pull.Options{Out: s.out, Weights: true, Predictions: true})
}

func (s *stored) pull() *pull.Pulled {
	s.t.Helper()
	pulled, err := s.try()
	check(s.t, err)
	return pulled
}

func (s *stored) read(name string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.out, name))
	check(s.t, err)
	return data
}

func (s *stored) array(name string) *npy.Array {
	s.t.Helper()
	array, err := npy.Decode(s.read(name))
	check(s.t, err)
	return array
}

func TestFinishedSweep(t *testing.T) {
	s := record(t, "deep", "small")
	s.finishAll()
	if pulled := s.pull(); len(pulled.Missing) > 0 || pulled.Points[0].Verdicts[0].Seeds != 2 {
		t.Errorf("pulled %+v", pulled.Summary)
	}
	for name, want := range s.results[s.keys["report"]] {
		if name != report.SummaryFile && !bytes.Equal(s.read(name), want) {
			t.Errorf("%s is not the report job's", name)
		}
	}
	if string(s.read("models/deep/seed-1/small.safetensors")) != "weights" || !bytes.HasSuffix(s.read("config.yaml"), []byte("\nname: x\n")) {
		t.Error("the weights or the config are wrong")
	}
	small, expert := s.array("predictions/deep/seed-0/small.test.npy"), s.array("predictions/deep/seed-0/expert.test.npy")
	if !slices.Equal(small.Shape, []int{20, 3}) || small.At(3*7+2) != 7.0/50 || expert.Width != 4 {
		t.Errorf("the predictions have shape %v and hold %v", small.Shape, small.Float64s())
	}
	labels, err := s.array("predictions/deep/seed-0/labels.test.npy").Ints()
	if err != nil || !slices.Equal(labels, s.world.Data.Test.Labels) || expert.At(3*5+int(labels[5])) != 1 {
		t.Errorf("the labels are %v (%v)", labels, err)
	}
	if first := s.array("predictions/deep/seed-0/test_rows.npy").At(0); first != 2 {
		t.Errorf("the first test row is row %v of its file, want the one after the two held out", first)
	}
	var provenance struct {
		Complete bool
		Jobs     []struct{ Device, Digest string }
	}
	check(t, json.Unmarshal(s.read("provenance.json"), &provenance))
	if !provenance.Complete || len(provenance.Jobs) != 7 || provenance.Jobs[0].Device != "a processor" || provenance.Jobs[0].Digest == "" {
		t.Errorf("the provenance is %+v", provenance)
	}
	if !bytes.Contains(s.read("report.html"), []byte("<h1>&lt;b&gt;name")) {
		t.Error("the page lacks the sweep's name as text")
	}
}

func TestUnfinishedSweepSaysWhatIsMissing(t *testing.T) {
	s := record(t, "deep", "small")
	if pulled := s.pull(); len(pulled.Missing) != 8 || bytes.Count(s.read("curves.csv"), []byte("\n")) != 1 {
		t.Errorf("before any job has run, %q is missing", pulled.Missing)
	}
	s.finish("split", "train", "extract", "expert", "evaluate 0")
	control, err := s.ledger.Control(t.Context(), s.id)
	check(t, err)
	check(t, s.ledger.RecordFailure(t.Context(), control, ledger.Failure{Key: s.keys["evaluate 1"], Label: "evaluate 1", Error: "the loss is NaN"}))
	want := []string{"evaluate 1, which failed: the loss is NaN", "the cascade of deep, seed 1"}
	if pulled := s.pull(); !slices.Equal(pulled.Missing, want) || pulled.Points[0].Verdicts[0].Seeds != 1 {
		t.Errorf("%q is missing, want %q", pulled.Missing, want)
	}
	if !bytes.Contains(s.read("report.html"), []byte(want[0])) || !bytes.Contains(s.read("metrics.csv"), []byte("deep,0,expert,,,accuracy,1\n")) {
		t.Error("the page hides the failure, or the finished seed is not in the CSVs")
	}

	graph, err := s.ledger.Graph(t.Context(), s.id)
	check(t, err)
	graph.Name, graph.Config = "other", "name: other\n"
	other, err := s.ledger.Record(t.Context(), graph, "test")
	check(t, err)
	both, err := pull.Redraw(t.Context(), s.ledger, []string{other.ID, s.id}, nil, t.TempDir())
	if check(t, err); both.Missing[0] != want[0] {
		t.Errorf("a report on two sweeps does not say why the second lacks a result: %q", both.Missing)
	}
}

func TestDamagedReportIsMadeAgain(t *testing.T) {
	s := record(t, "deep", "small")
	s.finishAll()
	curves := s.results[s.keys["report"]]["curves.csv"]
	blob := filepath.Join(s.store, storage.BlobOf(curves).Name())
	check(t, os.Remove(blob))
	check(t, os.WriteFile(blob, bytes.ToUpper(curves), 0o644))
	if pulled := s.pull(); !bytes.Equal(s.read("curves.csv"), curves) || len(pulled.Notes) != 1 {
		t.Errorf("the curves differ, or the notes are %q", pulled.Notes)
	}
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	s := record(t, "../../..", "../../../../labels")
	files := s.results[s.keys["report"]]
	s.finishAll()
	s.pull()
	for _, name := range []string{"../escaped.csv", "/escaped.csv", "figures/../../escaped.svg", ".profile"} {
		m, err := s.ledger.Result(t.Context(), s.keys["report"])
		check(t, err)
		check(t, s.ledger.Withdraw(t.Context(), m))
		files[name] = []byte("x")
		s.finish("report")
		delete(files, name)
		if _, err := s.try(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("a stored file named %s gives %v", name, err)
		}
	}
	for dir := s.out; filepath.Base(dir) != "a"; dir = filepath.Dir(dir) {
		if entries, err := os.ReadDir(filepath.Dir(dir)); err != nil || len(entries) != 1 {
			t.Errorf("beside %s lie %v (%v)", dir, entries, err)
		}
	}
}

func TestTheUsersOwnConfigSurvives(t *testing.T) {
	s := record(t, "", "labels")
	s.finishAll()
	check(t, pull.CheckFolder(t.Context(), pull.Options{Out: s.out}))
	check(t, os.WriteFile(filepath.Join(s.out, "config.yaml"), []byte("mine"), 0o644))
	s.pull()
	if string(s.read("config.yaml")) != "mine" || !bytes.Contains(s.read("config.resolved.yaml"), []byte("name: x")) {
		t.Error("the user's config was replaced")
	}
	if labels := s.array("predictions/default/seed-0/labels.test.npy"); len(labels.Shape) != 1 {
		t.Error("a model named labels replaced the labels")
	}
	if err := pull.CheckFolder(t.Context(), pull.Options{Out: filepath.Join(s.out, "config.yaml")}); !fault.IsInput(err) {
		t.Errorf("a file in place of the folder gives %v", err)
	}
}
