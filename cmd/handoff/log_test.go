package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/rng"
)

func (u *user) save(name string, log datatest.Log) { log.Save(u.t, filepath.Join(u.dir, name)) }

// figureIn returns a column of the first row of a CSV file that has the given pairs of a column and its cell.
func (u *user) figureIn(name, column string, where ...string) float64 {
	u.t.Helper()
	rows, _ := csv.NewReader(strings.NewReader(u.read(name))).ReadAll()
	for _, row := range rows[1:] {
		fits := true
		for pair := range slices.Chunk(where, 2) {
			fits = fits && row[slices.Index(rows[0], pair[0])] == pair[1]
		}
		if v, err := strconv.ParseFloat(row[slices.Index(rows[0], column)], 64); fits && err == nil {
			return v
		}
	}
	u.t.Fatalf("%s has no %s where %q", name, column, where)
	return 0
}

func closeTo(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestLogGivesTheSameBytesInEveryFormat(t *testing.T) {
	t.Parallel()
	u, log := newUser(t), datatest.Calls(1, 400, "mini", "mid", "big")
	for _, format := range []string{"csv", "jsonl", "parquet"} {
		u.save("calls."+format, log)
		stdout, _ := u.run(0, "compare", "--log", "calls."+format, "--models", "mini,mid,big", "--text-column", "prompt",
			"--target", "max_cost=20", "--store", "store-"+format, "--out", format)
		contains(t, stdout, "diff-01", "chain-skip", "input-router", "best-single", "Ship: ", "certified for max_cost=20")
		u.sameResults("csv", format)
		for _, name := range []string{"frontier.csv", "policies.csv", "operating_points.csv"} {
			if u.read("csv/"+name) != u.read(format+"/"+name) {
				t.Errorf("%s differs between CSV and %s", name, format)
			}
		}
	}
	contains(t, u.read("csv/frontier.csv"), "seed,method,task,policy,cost,accuracy,share_1,share_2,share_3\n")
}

func TestTestRowsChooseNoPolicy(t *testing.T) {
	t.Parallel()
	u, test := newUser(t), datatest.Calls(2, 300, "mini", "mid", "big")
	u.save("train.csv", datatest.Calls(1, 800, "mini", "mid", "big"))
	u.save("given.csv", test)
	shuffled, order := test, rng.New(0, "grades").Rand().Perm(test.Rows)
	for _, column := range []string{"mini.correct", "mid.correct", "big.correct"} {
		shuffled = shuffled.With(column, func(i int, _ any) any { return test.Row(order[i])[slices.Index(test.Header, column)] })
	}
	u.save("shuffled.csv", shuffled)
	for _, target := range [][]string{nil, {"--target", "min_accuracy=0.75"}} {
		var shipped []string
		for _, name := range []string{"given", "shuffled"} {
			stdout, _ := u.run(0, append(target, "compare", "--log", "train.csv", "--test-log", name+".csv", "--models", "mini,mid,big",
				"--text-column", "prompt", "--out", name)...)
			_, advice, _ := strings.Cut(stdout, "Ship: ")
			policy, _, _ := strings.Cut(advice, "on the test rows")
			shipped = append(shipped, policy)
		}
		if u.read("given/policies.csv") != u.read("shuffled/policies.csv") || shipped[0] != shipped[1] || shipped[0] == "" {
			t.Errorf("the test rows' grades changed a policy, or the advice: %q", shipped)
		}
		if u.read("given/frontier.csv") == u.read("shuffled/frontier.csv") {
			t.Error("the test rows' grades changed no figure")
		}
	}
}

func TestLoggedTrainedAndExpertStagesMix(t *testing.T) {
	t.Parallel()
	u, label := newUser(t), func(i int) string { return []string{"cat", "dog"}[i%2] }
	log := datatest.Log{Header: []string{"label", "size", "llm.answer", "llm.logprob"}, Rows: 600, Row: func(i int) []any {
		wrong := i % 5 / 4
		return []any{label(i), float64(i%2) + float64(i%7)/20, label(i + wrong), -0.1 - float64(wrong)}
	}}
	u.save("train.csv", log)
	u.save("test.csv", log)
	u.write("mixed.yaml", `
data: {source: log, path: train.csv, test_path: test.csv, features: [size], holdout: 200}
models: {net: {arch: mlp, cost: 1}, llm: {columns: llm, cost: 10}}
expert: {kind: classes, first: 2, cost: 100}
cascade: {models: [net, llm, expert], rules: [confidence, chain, chain-skip]}`)
	u.run(0, "run", "mixed.yaml", "--out", "out")
	for stage, want := range map[string]float64{"model:net": 1, "model:llm": 0.8, "expert": 1} {
		closeTo(t, stage+"'s accuracy", u.figureIn("out/metrics.csv", "value", "method", stage, "metric", "accuracy"), want, 1e-9)
	}
	closeTo(t, "the cheapest policy's cost", u.figureIn("out/frontier.csv", "cost", "method", "chain-skip", "policy", "0"), 1, 1e-9)
}

func TestLogWithoutLabelsMeasuresAgreement(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var lines strings.Builder
	for i := range 200 {
		answer, tokens := "Paris", "[-0.1, -0.2]"
		if i%4 == 0 {
			answer, tokens = "Lyon", "[-0.1, -3]"
		}
		fmt.Fprintf(&lines, `{"a": {"answer": %q, "token_logprobs": %s}, "b": {"answer": "Paris"}}`+"\n", answer, tokens)
	}
	u.write("calls.jsonl", lines.String())
	stdout, _ := u.run(0, "compare", "--log", "calls.jsonl", "--test-log", "calls.jsonl", "--models", "a,b", "--label-from", "b", "--costs", "1,10", "--out", "out")
	contains(t, stdout, "its agreement is 100.0%", "at a mean cost of 3.5 against 10, which saves 65%")
	closeTo(t, "a's agreement", u.figureIn("out/metrics.csv", "value", "method", "model:a", "metric", "accuracy"), 0.75, 1e-9)
	closeTo(t, "the area", u.figureIn("out/metrics.csv", "value", "method", "confidence", "metric", "area"), 1-0.25*0.25/2, 1e-9)
}

func TestFaultyLogsAreNamed(t *testing.T) {
	t.Parallel()
	u, log := newUser(t), datatest.Calls(1, 200, "a", "b")
	inRow7 := func(value any) func(int, any) any {
		return func(i int, old any) any { return map[bool]any{true: value, false: old}[i == 7] }
	}
	each := func(value any) func(int, any) any { return func(int, any) any { return value } }
	onlyDeferred := log.With("b.correct", func(i int, old any) any { return []any{old, nil}[i%2] })
	for _, c := range []struct {
		log         datatest.Log
		flags, says string
		code        int
	}{
		{log, "--models a,c", "--column c.correct=COLUMN, or in a config, columns: {correct: COLUMN}. Its columns are id, prompt, a.correct", 2},
		{log.With("a_logprob", each(-1.0)), "", "choose with --column a.logprob=", 2},
		{log, "--column b.correct=a.correct", "would be both the correct of a and the correct of b", 2},
		{log.With("id", inRow7("q1-3")), "", `line 9, column "id": the ID "q1-3" is repeated from line 5`, 2},
		{log.With("grade", each(0.5)).With("grade", inRow7(7.0)), "--column a.quality=grade", `line 9, column "grade": the grade 7 is outside 0 to 1`, 2},
		{log.With("b.cost", inRow7(-1.0)), "", `line 9, column "b.cost": the cost -1 is negative`, 2},
		{log.With("a.cost", each("$0.64")).With("b.cost", each("3 €")), "", `column "b.cost": this amount is in €, and an earlier one in $`, 2},
		{log.With("a.logprob", inRow7(math.NaN())), "", `line 9, column "a.logprob": the value is missing or NaN`, 2},
		{log.With("label", each("4")).With("label", inRow7("NA")).With("c.answer", each("4")), "--models a,c --costs 1,2", `the label "NA" is taken for the right answer`, 0},
		{log, "--rules margin", "--rules: the rule margin needs class probabilities from a", 2},
		{onlyDeferred, "", "100 of 200 rows lack the outcome of b", 2},
		{onlyDeferred, "--skip-incomplete", "the figures are for those 100 rows alone", 0},
		{log, "--column a.uncertainty=a.logprob", "seems to point the wrong way", 0},
		{log.With("a.logprob", func(i int, _ any) any { return []float64{0, 0, math.Inf(-1)}[i%3] }), "", `logprob from "a.logprob"`, 0},
	} {
		u.save("calls.csv", c.log)
		flags := strings.Fields(c.flags)
		if !slices.Contains(flags, "--models") {
			flags = append(flags, "--models", "a,b")
		}
		_, stderr := u.run(c.code, append([]string{"compare", "--log", "calls.csv", "--out", "out"}, flags...)...)
		contains(t, stderr, c.says)
	}
}

func TestShippedLogIsGeneratedAndRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	_, stderr := u.run(2, "run", "log")
	contains(t, stderr, "handoff init log")
	u.run(0, "init", "log")
	if u.save("generated.csv", datatest.Calls(0, 2000, "mini", "medium", "big")); u.read("generated.csv") != u.read("calls.csv") {
		t.Error("configs/log/calls.csv is not what datatest.Calls gives")
	}
	stdout, _ := u.run(0, "run", "log.yaml", "--out", "out")
	contains(t, stdout, "Ship: ", "which saves")

	u.write("calls.csv", "my own")
	u.run(2, "init", "log", "--out", "again.yaml")
	if _, err := os.Stat(filepath.Join(u.dir, "again.yaml")); err == nil || u.read("calls.csv") != "my own" {
		t.Error("init wrote part of an example, or replaced the user's file")
	}
}

// The expected values were computed with NumPy in double precision.
func TestRealLogsGiveTheReferenceValues(t *testing.T) {
	u := newUser(t)
	for _, c := range []struct {
		log, models string
		accuracy    []float64
		area        float64
	}{
		{"llm-cascades/mmlu-test.parquet", "llama3.1-8b,llama3.1-405b", []float64{0.63357, 0.67348, 0.72306, 0.80797, 0.85173}, 0.78534},
		{"imagenet-answers/validation.parquet", "mobilenetV2,nasnetlarge", []float64{0.69976, 0.73532, 0.76206, 0.80222, 0.80826}, 0.78638},
	} {
		u.run(0, "compare", "--log", datatest.Real(t, c.log), "--models", c.models, "--holdout", "0", "--out", "out")
		for i, rate := range []string{"0", "0.1", "0.2", "0.5", "1"} {
			closeTo(t, c.log+" at "+rate, u.figureIn("out/curves.csv", "accuracy", "method", "confidence", "deferral_rate", rate), c.accuracy[i], 1e-5)
		}
		closeTo(t, c.log+"'s area", u.figureIn("out/metrics.csv", "value", "method", "confidence", "metric", "area"), c.area, 1e-5)
	}

	u.run(0, "compare", "--log", datatest.Real(t, "routellm/mmlu.parquet"), "--models", "mistralai/Mixtral-8x7B-Instruct-v0.1,gpt-4-1106-preview",
		"--text-column", "prompt", "--out", "out")
	share := (u.figureIn("out/metrics.csv", "value", "method", "input-router", "metric", "area") - 0.681) / (0.806 - 0.681)
	if t.Logf("input-router recovers %.3f of the gap", share); !(share >= 0.65) {
		t.Error("that is less than 0.65")
	}
}
