package jobs_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/deferral/stage"
	"handoff/internal/pipeline/config"
	"handoff/internal/rng"
)

// halves writes a table whose best system is known. In the west the label is the sign of x, and
// the expert guesses. In the east the label is a coin that only the expert sees. So the model
// alone and the expert alone both reach 0.75, and deferring the east reaches 1 at coverage 0.5.
func halves(t *testing.T) string {
	draws := rng.New(0, "halves").Rand()
	table := []byte("x,east,region,label,doctor\n")
	for row := range 3000 {
		east, side := row%2, draws.IntN(2)
		label, answer := side, draws.IntN(2)
		if east == 1 {
			label = answer
		}
		table = fmt.Appendf(table, "%f,%d,%s,%d,%d\n", float64(2*side-1)*(1+draws.Float64()), east, []string{"west", "east"}[east], label, answer)
	}
	return `data: {source: csv, label: label, group: region, features: [x, east], test_size: 1000, holdout: 500, path: ` +
		datatest.Write(t, filepath.Join(t.TempDir(), "halves.csv"), table) + `}
train: {epochs: 15, batch_size: 50, optimizer: adam, lr: 0.02}
models: {net: {arch: mlp, hidden: [16]}}
expert: {kind: answers, column: doctor}
`
}

// near allows for the sampling error of 1,000 test rows, which is at most 0.016.
func near(t *testing.T, o outcome, method, metric string, want float64) {
	t.Helper()
	if got := o.mean(method, metric); !(math.Abs(got-want) < 0.05) {
		t.Errorf("%s has the %s %.3f, want %v", method, metric, got, want)
	}
}

func TestEveryMethodFindsWhereTheExpertIsBetter(t *testing.T) {
	o := runText(t, halves(t)+"defer: {model: net, methods: ["+strings.Join(config.Methods(), ", ")+"]}")
	near(t, o, "model:net", "accuracy", 0.75)
	near(t, o, "expert", "accuracy", 0.75)
	for _, method := range config.Methods() {
		if strings.HasSuffix(method, "-expert") { // these baselines hand on every row
			near(t, o, method, "system_accuracy", 0.75)
			near(t, o, method, "coverage", 0)
			continue
		}
		if method == "triage" {
			// It is not consistent: the classifier grows sure of the eastern rows that it keeps, and
			// so keeps them. It must still gain half of what there is to gain.
			if got := o.mean(method, "system_accuracy"); !(got > 0.875) {
				t.Errorf("triage has the system accuracy %.3f", got)
			}
			continue
		}
		near(t, o, method, "system_accuracy", 1)
		near(t, o, method, "coverage", 0.5)
	}
}

func TestMethodsCopeWithFewAnswers(t *testing.T) {
	o := runText(t, halves(t)+`defer:
  model: net
  methods: [lce-impute, {method: lce-impute, impute: argmax, name: hard}, lce-two-step, compare-confidence]
`, "expert.answered=0.2", "train.keep_epoch=best", "train.temperature_scaling=true")
	for _, method := range []string{"lce-impute", "hard", "lce-two-step", "compare-confidence"} {
		near(t, o, method, "system_accuracy", 1)
	}
}

// An alpha of 1,000 all but forbids deferring, and stands last so that the last cannot win by default.
func TestAlphaIsTunedOnHeldOutRows(t *testing.T) {
	o := runText(t, halves(t)+"defer: {model: net, methods: [{method: lce, alpha: [999, 0.5, 1000]}, {method: lce, alpha: 1000, name: never}]}")
	near(t, o, "lce", "alpha", 0.5)
	near(t, o, "lce", "system_accuracy", 1)
	near(t, o, "never", "coverage", 1)
}

func TestAnExpertEndsACascade(t *testing.T) {
	o := runText(t, halves(t)+"cascade: {models: [net, expert], rules: [random, diff-01]}")
	near(t, o, "random", "area", 0.75)
	near(t, o, "diff-01", "area", 0.875) // up from 0.75 to 1 over the east, and down again over the west
}

// Only a model that never sees the east, where there is nothing to learn, can reach a loss near 0.
func TestAModelFittedOnOneGroupPlaysTheExpert(t *testing.T) {
	text := halves(t) + "defer: {model: net, methods: [model-confidence]}"
	west := runText(t, text, "expert={kind: model, model: net, group: west}")
	near(t, west, "expert", "accuracy", 0.75)
	if loss := west.finalLoss("train net-on-west seed=0"); !(loss < 0.01) {
		t.Errorf("the west alone can be learnt perfectly, but the loss is %v", loss)
	}
}

func (o outcome) finalLoss(label string) float64 {
	var history stage.History
	if err := json.Unmarshal(o.results[label][stage.HistoryFile], &history); err != nil {
		o.t.Fatal(err)
	}
	return history.Epochs[len(history.Epochs)-1].Loss
}

const specialist = `data: {source: glyphs, glyphs: {train: 3000, test: 1000, classes: 4, size: 12}, holdout: 1500}
train: {epochs: 4, batch_size: 32}
models:
  small: {arch: mlp, hidden: [32], train: {lr: 0.02}}
  large: {arch: resnet8, data: {specialist: {first: 2}}}
cascade: {models: [small, large], rules: [confidence, diff-01, diff-prob, oracle-onehot]}
`

func TestTrainedRulesSpareASpecialistTheOtherClasses(t *testing.T) {
	o := runText(t, specialist)
	if accuracy := o.mean("model:large", "accuracy"); !(accuracy > 0.45 && accuracy <= 0.5) {
		t.Errorf("a specialist in half of the classes has the accuracy %v", accuracy)
	}
	confidence, oracle := o.mean("confidence", "area"), o.mean("oracle-onehot", "area")
	for _, rule := range []string{"diff-01", "diff-prob"} {
		if area := o.mean(rule, "area"); !(area > confidence+0.03 && area <= oracle) {
			t.Errorf("%s has the area %.3f, confidence %.3f and the oracle %.3f", rule, area, confidence, oracle)
		}
	}
}

func TestWeightsWithNoEpochsAreUsedAsTheyAre(t *testing.T) {
	small := []string{"data.glyphs.train=300", "data.holdout=100", "train.epochs=1", "cascade.rules=[confidence]"}
	trained := runText(t, specialist, small...)
	path := datatest.Write(t, filepath.Join(t.TempDir(), "large.safetensors"), trained.results["train large seed=0"][stage.WeightsFile])
	reused := runText(t, specialist, append(small, "models.large={arch: resnet8, weights: "+path+", train: {epochs: 0}}")...)
	const file = "test.probabilities.npy"
	if want := trained.results["extract large seed=0"][file]; len(want) == 0 || !bytes.Equal(want, reused.results["extract large seed=0"][file]) {
		t.Error("the probabilities differ")
	}
	if !reused.warned("may have seen") || trained.warned("may have seen") {
		t.Errorf("the warnings are %q with weights and %q without", reused.plan.Warnings, trained.plan.Warnings)
	}
}
