// Package evaluatetest makes up data, stages and scores, for tests of evaluations and reports.
package evaluatetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
)

// World is a data set and the inputs of an evaluate job on it.
type World struct {
	Data *dataset.Data
	Env  *jobtest.Env
	t    testing.TB
}

// Shape is the size of a World.
type Shape struct {
	Classes                    int
	Tasks                      []string // nil for one
	Holdout, Calibration, Test int
}

// Cell is one task of one row.
type Cell struct {
	Split     stage.Split
	Row, Task int // Row is counted within the split
	ID        int // of the row, counted over all splits
	Label     int32
}

// New returns a world whose labels are drawn uniformly.
func New(t testing.TB, r *rand.Rand, shape Shape) *World {
	t.Helper()
	w := &World{t: t, Env: jobtest.NewEnv(t, map[string]jobtest.Result{}), Data: &dataset.Data{}}
	info := &w.Data.Info
	if info.Tasks = shape.Tasks; info.Tasks == nil {
		info.Tasks = []string{""}
	}
	for class := range shape.Classes {
		info.Classes = append(info.Classes, fmt.Sprint("class-", class))
	}
	for i, split := range []*dataset.Split{&w.Data.Holdout, &w.Data.Calibration, &w.Data.Test} {
		for range []int{shape.Holdout, shape.Calibration, shape.Test}[i] {
			split.Rows = append(split.Rows, int32(info.TestRows))
			info.TestRows++
			for range info.Tasks {
				split.Labels = append(split.Labels, r.Int32N(int32(shape.Classes)))
			}
		}
	}
	return w
}

func (w *World) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// output returns a place to write the files of an input.
func (w *World) output(input string) job.Outputs {
	if w.Env.In[input] == nil {
		w.Env.In[input] = jobtest.Result{}
	}
	return &jobtest.Env{Out: w.Env.In[input]}
}

// fill gathers the values of each split's cells, and writes them.
func fill[T any](w *World, values func(Cell) []T, write func(stage.Split, []T) error) {
	tasks := len(w.Data.Info.Tasks)
	for _, name := range []stage.Split{stage.Holdout, stage.Calibration, stage.Test} {
		split := w.Data.Splits()[string(name)]
		var all []T
		for i, label := range split.Labels {
			all = append(all, values(Cell{Split: name, Row: i / tasks, Task: i % tasks, ID: int(split.Rows[i/tasks]), Label: label})...)
		}
		w.check(write(name, all))
	}
}

func (w *World) writeInfo(input string, cost float64) stage.Info {
	info := stage.Info{Tasks: len(w.Data.Info.Tasks), Classes: len(w.Data.Info.Classes), Cost: cost}
	w.check(stage.WriteInfo(w.t.Context(), w.output(input), info))
	return info
}

// AddStage adds a stage with the given probabilities.
func (w *World) AddStage(input string, cost float64, probabilities func(Cell) []float64) evaluate.Stage {
	info := w.writeInfo(input, cost)
	fill(w, probabilities, func(split stage.Split, p []float64) error {
		return stage.WriteProbabilities(w.t.Context(), w.output(input), split, info, p)
	})
	return evaluate.Stage{Input: input}
}

// AddModel adds a stage whose logits are normal, and higher by skill for the label.
func (w *World) AddModel(input string, cost float64, r *rand.Rand, skill func(Cell) float64) evaluate.Stage {
	return w.AddStage(input, cost, func(c Cell) []float64 {
		p := make([]float64, len(w.Data.Info.Classes))
		var sum float64
		for class := range p {
			logit := r.NormFloat64()
			if class == int(c.Label) {
				logit += skill(c)
			}
			p[class] = math.Exp(2 * logit)
			sum += p[class]
		}
		for class := range p {
			p[class] /= sum
		}
		return p
	})
}

// AddExpert adds a stage with plain answers.
func (w *World) AddExpert(input string, answer func(Cell) int32) evaluate.Stage {
	info := w.writeInfo(input, 0)
	fill(w, func(c Cell) []int32 { return []int32{answer(c)} }, func(split stage.Split, answers []int32) error {
		return stage.WriteAnswers(w.t.Context(), w.output(input), split, info, answers)
	})
	return evaluate.Stage{Input: input}
}

// AddLogged adds a stage with grades, costs and confidences. Each cell has the row of an outcome that draw names.
func (w *World) AddLogged(input string, from deferral.Outcome, draw func(Cell) int) evaluate.Stage {
	info := stage.Info{Tasks: 1, Table: &stage.Table{Columns: from.Columns}}
	w.check(stage.WriteInfo(w.t.Context(), w.output(input), info))
	fill(w, func(c Cell) []int { return []int{draw(c)} }, func(split stage.Split, rows []int) error {
		var o deferral.Outcome
		for _, row := range rows {
			o.Quality, o.Cost = append(o.Quality, from.Quality[row]), append(o.Cost, from.Cost[row])
			o.Confidence = append(o.Confidence, from.Confidence[row])
		}
		return stage.WriteOutcome(w.t.Context(), w.output(input), split, info, o)
	})
	return evaluate.Stage{Input: input}
}

// AddScores adds deferral scores whose own rule is score >= 0.
func (w *World) AddScores(input string, score func(Cell) float64) string {
	return w.AddTeamScores(input, 1, func(c Cell, _ int) float64 { return score(c) })
}

// AddTeamScores is AddScores with a score for each member of a team.
func (w *World) AddTeamScores(input string, members int, score func(c Cell, member int) float64) string {
	info := stage.ScoresInfo{Tasks: len(w.Data.Info.Tasks) * members, Threshold: &deferral.Threshold{Inclusive: true}}
	w.check(stage.WriteScoresInfo(w.t.Context(), w.output(input), info))
	fill(w, func(c Cell) (scores []float64) {
		for member := range members {
			scores = append(scores, score(c, member))
		}
		return scores
	}, func(split stage.Split, scores []float64) error {
		return stage.WriteScores(w.t.Context(), w.output(input), split, info, scores)
	})
	return input
}

// Answer returns the label if right is set, and otherwise the next class.
func (w *World) Answer(c Cell, right bool) int32 {
	if right {
		return max(c.Label, 0)
	}
	return (c.Label + 1) % int32(len(w.Data.Info.Classes))
}

// Inputs returns all that the evaluate job reads, the data included.
func (w *World) Inputs() map[string]jobtest.Result {
	w.check(w.Data.Write(w.t.Context(), w.output(dataset.SplitInput)))
	if len(w.Data.Info.Groups) > 0 {
		columns := dataset.SideColumns{GroupNames: w.Data.Info.Groups, Groups: make([]int32, w.Data.Info.TestRows)}
		for i, group := range w.Data.Test.Groups {
			columns.Groups[w.Data.Test.Rows[i]] = group
		}
		w.check(columns.Write(w.t.Context(), w.output(dataset.ColumnsInput)))
	}
	return w.Env.In
}

// Try evaluates the world.
func (w *World) Try(spec evaluate.Spec) (*evaluate.Result, error) {
	return evaluate.Run(w.t.Context(), spec, w.Data, w.Env, func(job.Progress) {})
}

// Evaluate is Try for an evaluation that must succeed.
func (w *World) Evaluate(spec evaluate.Spec) *evaluate.Result {
	w.t.Helper()
	result, err := w.Try(spec)
	w.check(err)
	return result
}

// Files returns the result of the evaluate job.
func (w *World) Files(spec evaluate.Spec) jobtest.Result {
	w.t.Helper()
	out := &jobtest.Env{Out: jobtest.Result{}}
	w.check(w.Evaluate(spec).Write(w.t.Context(), out))
	return out.Out
}

// UntrainedRules returns the default rules that need no scores.
func UntrainedRules() []evaluate.Rule {
	var rules []evaluate.Rule
	for _, rule := range deferral.Rules() {
		if !rule.Trained() && !rule.Optional {
			rules = append(rules, evaluate.Rule{Name: rule.Name})
		}
	}
	return rules
}
