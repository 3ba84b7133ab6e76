package bundle

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/nn/cpu"
	"handoff/internal/rng"
)

// teamRows is more than a batch of inputs, as capacities must hold over all of them.
const teamRows = maxBatchRows + 904

// team is a table with three classes and two experts, each of whom is good at one site, and the labels and
// answers of its test rows.
type team struct {
	dir    string
	labels []string
	said   map[string][]string
}

func writeTeam(t *testing.T) team {
	w, r := team{dir: t.TempDir(), said: map[string][]string{}}, rng.New(0, "team").Rand()
	for _, file := range []struct {
		name string
		rows int
	}{{"train", 2000}, {"test", teamRows}} {
		text, bare := []byte("x,site,label,ann,bob,m_p0,m_p1,m_p2\n"), []byte("x,site\n")
		for range file.rows {
			label, site := r.IntN(3), r.IntN(2)
			x, answers := float64(label)+r.NormFloat64()*0.7, []int{label, label}
			for expert := range answers {
				if r.Float64() < []float64{0.6, 0.05}[(site+expert)%2] {
					answers[expert] = r.IntN(3)
				}
			}
			a, b, c := math.Exp(-x*x), math.Exp(-(x-1)*(x-1)), math.Exp(-(x-2)*(x-2))
			text = fmt.Appendf(text, "%.4f,%d,%d,%d,%d,%.6f,%.6f,%.6f\n", x, site, label, answers[0], answers[1], a/(a+b+c), b/(a+b+c), c/(a+b+c))
			if bare = fmt.Appendf(bare, "%.4f,%d\n", x, site); file.name == "test" {
				w.labels = append(w.labels, fmt.Sprint(label))
				w.said["ann"], w.said["bob"] = append(w.said["ann"], fmt.Sprint(answers[0])), append(w.said["bob"], fmt.Sprint(answers[1]))
			}
		}
		datatest.Write(t, filepath.Join(w.dir, file.name+".csv"), text)
		datatest.Write(t, filepath.Join(w.dir, "bare-"+file.name+".csv"), bare)
	}
	return w
}

const teamConfig = `data: {source: csv, path: train.csv, test_path: test.csv, features: [x, site], holdout: 500, calibration: 500}
train: {epochs: 4, batch_size: 50, optimizer: adam, lr: 0.02, temperature_scaling: true}
models: {net: {arch: mlp, hidden: [8]}, m: {columns: {probabilities: m_p}}}
`

// check compares decisions with what the evaluation found, and returns how many went to each stage.
func (w team) check(t *testing.T, b *Bundle, decisions []Decision) map[string]int {
	t.Helper()
	sent, right := map[string]int{}, 0.0
	for row, d := range decisions {
		if sent[d.Stage]++; d.Answer == w.labels[row] || !d.Answered && w.said[d.Stage][row] == w.labels[row] {
			right++
		}
	}
	test := b.Policies[0].Test
	if !(math.Abs(right/teamRows-float64(test.Accuracy)) < 1e-9) || !(math.Abs(1-float64(sent[b.Stages[0]])/teamRows-float64(test.DeferralRate)) < 1e-9) {
		t.Errorf("%s: predict sends %v and is right on %v, and the evaluation has %+v", b.Origin.Method, sent, right/teamRows, test)
	}
	return sent
}

func TestPredictRepeatsATeamsDecisions(t *testing.T) {
	w := writeTeam(t)
	for name, capacities := range map[string][2]float64{"unlimited": {1, 1}, "limited": {0.1, 0.15}} {
		sweep := runSweep(t, w.dir, teamConfig+fmt.Sprintf(`experts: {ann: {kind: answers, capacity: %v}, bob: {kind: answers, cost: 2, capacity: %v}}
defer: {model: net, methods: [lce, one-vs-all, compare-confidence]}
cascade: {models: [m, ann, bob], rules: [chain-skip]}`, capacities[0], capacities[1]))
		for _, method := range []string{"lce", "one-vs-all", "compare-confidence", "model-confidence", "confidence", "chain-skip"} {
			b, path := sweep.export(t, Choice{Method: method}), filepath.Join(w.dir, "test.csv")
			batch, single := w.check(t, b, predict(t, b, Options{}, path)), map[string]int{}
			for _, d := range predict(t, b, Options{Single: true}, path) {
				single[d.Stage]++
			}
			for i, expert := range []string{"ann", "bob"} {
				// The prices come from 500 rows, so a share of 0.15 is known to about 0.016.
				if float64(batch[expert]) > capacities[i]*teamRows || !(math.Abs(float64(single[expert]-batch[expert]))/teamRows < 0.05) {
					t.Errorf("%s, %s: %s gets %d rows of a batch, and %d by the prices", name, method, expert, batch[expert], single[expert])
				}
			}
			if batch["ann"]+batch["bob"] == 0 {
				t.Errorf("%s, %s defers nothing", name, method)
			}
		}
	}
}

func TestPredictCombinesTheExpertsAnswer(t *testing.T) {
	w := writeTeam(t)
	sweep := runSweep(t, w.dir, teamConfig+`experts: {ann: {kind: answers}}
cascade: {models: [net, ann], rules: [combine], targets: [{min_accuracy: 0.72}]}`)
	bare, answers := filepath.Join(w.dir, "bare-test.csv"), filepath.Join(w.dir, "answers.csv")
	for _, choice := range []Choice{{Method: "combine"}, {Method: "combine", Threshold: new(-2.0)}} {
		b := sweep.export(t, choice)
		if p := b.Policies[0]; p.Certified != nil && !*p.Certified {
			t.Errorf("combine was not certified: %+v", p.Test)
		}
		inTable := predict(t, b, Options{}, filepath.Join(w.dir, "test.csv"))
		w.check(t, b, inTable)

		// The expert answers only what they are asked.
		text, overruled := "answer\n", 0
		for row, d := range predict(t, b, Options{}, bare) {
			if !d.Answered {
				text += w.said["ann"][row]
			}
			if text += "\n"; !d.Answered && inTable[row].Answer != w.said["ann"][row] {
				overruled++
			}
		}
		datatest.Write(t, answers, []byte(text))
		if w.check(t, b, predict(t, b, Options{Answers: answers}, bare)); overruled == 0 && choice.Threshold != nil {
			t.Error("the model never overrules the expert")
		}
	}
	for _, c := range []struct{ method, text, want string }{
		{"combine", "answer\n1\n", "has 1 answers, and needs 5000"},
		{"combine", "answer\n" + strings.Repeat("7\n", teamRows), "the expert's answer"},
		{"confidence", "answer\n1\n", "is for the rule combine"},
	} {
		if err := os.WriteFile(answers, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		err := sweep.export(t, Choice{Method: c.method}).Predict(t.Context(), []string{bare}, Options{Backend: cpu.Backend{Threads: 1}, Answers: answers},
			func([]Decision) error { return nil })
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnswersAreReadAsPredictWroteThem(t *testing.T) {
	m := Manifest{Classes: []string{"+", "=", "'tis"}}
	got, err := m.classify([]string{"'=", "+", "'+", "'tis", ""}, strconv.Itoa)
	if want := []int32{1, 0, 0, 2, -1}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}
