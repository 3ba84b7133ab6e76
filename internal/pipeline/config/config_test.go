package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// base has seven lines.
const base = `data: {source: glyphs}
train: {epochs: 3, lr: 0.5}
models:
  small: {arch: linear}
  large: {arch: resnet8, train: {epochs: 9}}
cascade:
  models: [small, large]
`

func load(text string, overrides ...string) (*Sweep, error) {
	return Load(Source{Name: "sweep.yaml", Dir: "/configs", Text: []byte(text)}, overrides)
}

// outline gives each point's label, then the epochs of both models and the large one's rate.
func outline(t *testing.T, text string, overrides ...string) []string {
	t.Helper()
	s, err := load(text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, p := range s.Points {
		small, large := p.Models["small"].Train, p.Models["large"].Train
		lines = append(lines, fmt.Sprintf("%s: %d %d %v", p.Label, small.Epochs, large.Epochs, *large.LR))
	}
	return lines
}

const swept = base + `sweep:
  train.lr: [1e-1, 2]
cases:
  - {name: short, train.epochs: 1}
  - {models: {large: {train: {epochs: 5}}}}
`

func TestExpansion(t *testing.T) {
	for name, c := range map[string]struct {
		text      string
		overrides []string
		want      []string
	}{
		"nothing swept": {base, nil, []string{": 3 9 0.5"}},
		"override":      {base, []string{"train.epochs=4", "models.large.train.lr=1e-2"}, []string{": 4 9 0.01"}},
		"cases by grid": {swept, nil, []string{
			"short,train.lr=0.1: 1 9 0.1", "short,train.lr=2: 1 9 2", "case-2,train.lr=0.1: 3 5 0.1", "case-2,train.lr=2: 3 5 2",
		}},
		"overrides win":  {swept, []string{"train.lr=7", "train.epochs=2"}, []string{"short,train.lr=7: 2 9 7", "case-2,train.lr=7: 2 5 7"}},
		"other values":   {swept, []string{"sweep.train.lr=[3]", "cases="}, []string{"train.lr=3: 3 9 3"}},
		"no more values": {swept, []string{"sweep.train.lr="}, []string{"short: 1 9 0.5", "case-2: 3 5 0.5"}},
		"quoted count":   {base, []string{`data.holdout="100"`}, []string{": 3 9 0.5"}},
		"null inherits":  {base, []string{"models.large.train.epochs="}, []string{": 3 3 0.5"}},
		"within a swept section": {base + "sweep: {models.large.train: [{epochs: 1, lr: 1}]}", []string{"models.large.train.lr=2"},
			[]string{"models.large.train={epochs: 1, lr: 2}: 3 1 2"}},
		"around a swept key":            {base + "sweep: {train.lr: [1, 2]}", []string{"train={epochs: 4, lr: 7}"}, []string{"train.lr=7: 4 9 7"}},
		"a swept key's section removed": {base + "sweep: {models.large.train.epochs: [1, 2]}", []string{"models.large.train="}, []string{": 3 3 0.5"}},
		"nested grid":                   {base + "sweep: {train: {epochs: [1, 2]}}", nil, []string{"train.epochs=1: 1 9 0.5", "train.epochs=2: 2 9 0.5"}},
	} {
		if diff := cmp.Diff(c.want, outline(t, c.text, c.overrides...)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestSavedConfigGivesTheSamePointsElsewhere(t *testing.T) {
	first, err := load(swept, "data={source: mnist, holdout: 1.0}", "cases.1.data.path=~/x", "name=010")
	if err != nil {
		t.Fatal(err)
	}
	second, err := Load(Source{Name: "other.yaml", Dir: "/elsewhere", Text: []byte(first.YAML(job.CUDA))}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if second.Name != "010" || second.Device != "cuda" || len(second.Points) != 4 {
		t.Fatalf("got %s on %s with %d points", second.Name, second.Device, len(second.Points))
	}
	for i, p := range first.Points {
		if again := second.Points[i]; p.Label != again.Label || !reflect.DeepEqual(p.Settings, again.Settings) {
			t.Errorf("point %s differs:\n%s", p.Label, first.YAML(job.CUDA))
		}
	}
}

func TestMethodsInheritTheirModelsTraining(t *testing.T) {
	s, err := load(base + "expert: {kind: classes, first: 2}\ndefer: {model: large, methods: [lce, {method: lce-two-step, train: {lr: 1e-4}}]}")
	if err != nil {
		t.Fatal(err)
	}
	methods := s.Points[0].Defer.Methods
	if tuned := methods[1]; *tuned.Train.LR != 1e-4 || tuned.Train.Epochs != 9 || !tuned.FromPlain || methods[2].Name != "model-confidence" {
		t.Errorf("got %+v", methods)
	}
	if len(Methods()) != 16 {
		t.Errorf("the methods are %v", Methods())
	}
}

func TestSettingsMustHaveAnEffectSomewhere(t *testing.T) {
	const expert = "expert={kind: classes, first: 2}"
	for want, overrides := range map[string][]string{
		"train.milestones: has no effect without schedule: anneal": {"train.milestones=[1]"},
		"models.large.train.anneal_factor: has no effect":          {"models.large.train.anneal_factor=0.5"},
		"train.momentum: has no effect without optimizer: sgd":     {"train.optimizer=adam", "sweep.train.momentum=[0.5, 0.9]"},
		"train.nesterov: has no effect without a momentum":         {"train={momentum: 0, nesterov: true}"},
		"data.corrupt: has no effect":                              {"data.corrupt=test"},
		"data.file_rows: has no effect":                            {"data.file_rows=test"},
		"expert.answered: has no effect":                           {expert, "expert.answered=0.5"},
		"experts.ann.resample: has no effect":                      {"experts.ann={kind: votes, resample: true}"},
		"defer.methods.train.temperature_scaling: has no effect":   {expert, "defer={model: small, methods: {method: lce, train: {temperature_scaling: true}}}"},
		"that of a rule of the cascade":                            {expert, "cascade.rules=entropy", "defer={model: small, methods: {method: lce, name: confidence}}"},
	} {
		if _, err := load(base, overrides...); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", overrides, err, want)
		}
	}
	for _, overrides := range [][]string{
		{"train.momentum=0.5", "sweep.train.optimizer=[adam, sgd]"},
		{"train.momentum=0.5", "models.large.train.optimizer=adam"},
		{"train={optimizer: adam, nesterov: false}"},
		{"data.corrupt=test", "cases=[{name: clean}, {data.label_noise.first: 2}]"},
		{expert, "train.temperature_scaling=true", "defer={model: small, methods: [{method: lce, train: {lr: 1}}]}"},
	} {
		if _, err := load(base, overrides...); err != nil {
			t.Errorf("%q: %v", overrides, err)
		}
	}
}

func TestAnOverrideDropsWhatItPutsOutOfUse(t *testing.T) {
	s, err := load(strings.Replace(base, "lr: 0.5", "nesterov: true", 1), "train.optimizer=adam")
	if err == nil {
		_, err = load(s.YAML(job.CPU))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAChangeThatNoModelInheritsIsPointedOut(t *testing.T) {
	shadowed := strings.Replace(base, "{arch: linear}", "{arch: linear, train: {epochs: 1}}", 1)
	for change, want := range map[string]int{"train.epochs=2": 1, "sweep.train.epochs=[1, 2]": 1, "train.lr=2": 0} {
		if s, err := load(shadowed, change); err != nil || len(s.Warnings) != want {
			t.Errorf("%s: got %+v, %v", change, s, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	const expert = "expert: {kind: classes, first: 2}\n"
	hundred := "[" + strings.Repeat("1, ", 99) + "1]"
	for i := range 99 {
		hundred = strings.Replace(hundred, " 1,", fmt.Sprintf(" %d,", i+2), 1)
	}
	hundred = strings.Replace(hundred, " 1]", " 200]", 1)
	for added, want := range map[string]string{
		"seed: 1":                                             `sweep.yaml:8: seed: unknown key "seed"; did you mean "seeds"?`,
		"seeds: [1, 1]":                                       "sweep.yaml:8: seeds.1: 1 is listed twice",
		"device: gpu":                                         "Allowed: auto, cpu, cuda",
		"  rules:\n  - confidence\n  - entropi":               `sweep.yaml:10: cascade.rules.1: unknown rule "entropi"; did you mean "entropy"?`,
		"sweep:\n  train.epocs: [1]":                          `sweep.yaml:9: train.epocs: unknown key "epocs"; did you mean "epochs"?`,
		"sweep:\n  trian.epochs: [1]":                         `sweep.yaml:9: trian: unknown key "trian"; did you mean "train"?`,
		"sweep:\n  models.larg.train.lr: [1]":                 `sweep.yaml:9: models.larg: unknown model "larg"; did you mean "large"?`,
		"sweep:\n  models.larg.arch: [mlp]":                   `sweep.yaml:9: models.larg: unknown model "larg"; did you mean "large"?`,
		"sweep:\n  train.lr:\n  - 1\n  - -1":                  "sweep.yaml:11: train.lr: -1 is too small",
		"sweep:\n  models.large.arch: [resnet9]":              "sweep.yaml:9: models.large.arch: ",
		"sweep:\n  cascade.models.1: [larg]":                  `unknown model "larg"; did you mean "large"?`,
		"sweep:\n  cascade.models.1: [expert]":                "there is no expert section",
		"sweep: {train.lr: 1}":                                "needs a list of one or more values",
		"sweep: {train.lr: [0.1, 1e-1]}":                      "0.1 is listed twice",
		"sweep: {seeds: [1, 2]}":                              "cannot vary",
		"sweep: {cascade: [null]}":                            "nothing to evaluate",
		"sweep: {train.epochs: [0]}":                          "would leave the model untrained",
		"sweep: {data.specialist.first: [1]}":                 `unknown key "specialist"`,
		"sweep: {train.lr: [1]}\ncases: [{train.lr: 2}]":      "sweep.yaml:9: train.lr: has no effect",
		"cases: [{name: a}, {name: a}]":                       "a is listed twice",
		"defer: {model: small}":                               "needs an expert section",
		expert + "defer: {model: small, methods: [lce, lce]}": "a name of its own",
		expert + "defer: {model: small, methods: [lec]}":      `did you mean "lce"?`,
		expert + "defer: {model: small, methods: [{method: group-oracle, alpha: 1}]}":  "alpha: does not apply",
		fmt.Sprintf("sweep: {train.lr: %s, train.epochs: %[1]s, a.b: %[1]s}", hundred): "more than the limit of 100000 jobs",
	} {
		if _, err := load(base + added); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q:\n got %v\nwant %s", added, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(swept, "train.lr=3")
	f.Add(base+"expert: {kind: groups, accuracy: {a: 1}}\ndefer: {model: small, methods: {method: lce, train: {lr: 1}}}", "sweep.a=[1]")
	f.Fuzz(func(t *testing.T, text, override string) {
		if _, err := load(text, override); err != nil && !fault.IsInput(err) {
			t.Fatalf("not an input error: %v", err)
		}
	})
}
