package main

import (
	"encoding/csv"
	"math"
	"strconv"
	"strings"
	"testing"
)

// accuracy returns that of one model, in the folder out.
func (u *user) accuracy(model string) float64 {
	rows, _ := csv.NewReader(strings.NewReader(u.read("out/metrics.csv"))).ReadAll()
	for _, row := range rows {
		if v, err := strconv.ParseFloat(row[5], 64); err == nil && row[1] == "model:"+model && row[4] == "accuracy" {
			return v
		}
	}
	return math.NaN()
}

func TestOrdinaryFilesGiveTheirRightAccuracy(t *testing.T) {
	const tables, arrays = "labels.csv small.csv large.csv", "labels.npy small.npy large.npy"
	for name, c := range map[string]struct {
		files, model string
		accuracy     float64
		settledBy    string // flags that a first refusal must name
	}{
		"blank-answers":                 {"labels.npy small.npy person.csv", "person", 0.969, ""},
		"class-order-case":              {"labels.csv small.npy large.npy", "large", 0.95, "--classes Spam,eggs,ham"},
		"class-order-digit-strings":     {arrays, "large", 0.98, "--classes 1,10,2"},
		"codes-that-look-like-numbers":  {tables, "small", 0.81, ""},
		"extra-columns":                 {"labels.npy small.csv large.npy", "small", 0.75, ""},
		"header-nearly-matches":         {tables, "large", 0.965, ""},
		"ids-in-another-order":          {tables, "large", 0.96, ""},
		"label-and-score":               {tables, "large", 0.985, ""},
		"one-column-of-the-first-class": {tables, "large", 1, ""},
		"one-npz":                       {"all.npz:truth all.npz:small all.npz:large", "small", 0.775, ""},
		"probability-just-over-one":     {arrays, "small", 0.89, ""},
		"r-write-table":                 {"labels.txt small.txt large.txt", "small", 0.83, ""},
	} {
		t.Run(name, func(t *testing.T) {
			u := userWithFiles(t, name)
			args := strings.Fields("compare --holdout 0 --out out --labels " + c.files)
			if c.settledBy != "" {
				_, stderr := u.run(2, args...)
				contains(t, stderr, c.settledBy)
			}
			u.run(0, append(args, strings.Fields(c.settledBy)...)...)
			if got := u.accuracy(c.model); !(math.Abs(got-c.accuracy) < 5e-4) {
				t.Errorf("%s has the accuracy %v, want %v", c.model, got, c.accuracy)
			}
		})
	}
}

func TestOrdinaryTablesAreLearnt(t *testing.T) {
	for name, least := range map[string]float64{"category-named-none": 1, "table-without-a-header": 0.85} {
		t.Run(name, func(t *testing.T) {
			u := userWithFiles(t, name)
			if u.run(0, "run", "sweep.yaml", "--out", "out"); !(u.accuracy("large") >= least) {
				t.Errorf("large has the accuracy %v, want at least %v", u.accuracy("large"), least)
			}
		})
	}
}

func TestAnswersKeepTheirLeadingZeros(t *testing.T) {
	u := userWithFiles(t, "leading-zeros")
	u.run(0, "compare", "--labels", "labels.csv", "small.csv", "large.csv", "--holdout", "0")
	u.run(0, "export", "compare", "--method", "confidence", "--threshold=-0.5", "--out", "bundle.zip")
	contains(t, first(u.run(0, "predict", "bundle.zip", "small.csv")), ",007,", ",042,", ",100,")
}

func TestTheReportSaysHowFilesWereRead(t *testing.T) {
	u := userWithFiles(t, "blank-answers")
	u.run(0, "compare", "--labels", "labels.npy", "small.npy", "person.csv", "--holdout", "0", "--out", "out")
	var blank []string
	for i, line := range strings.Split(strings.TrimSuffix(u.read("person.csv"), "\n"), "\n") {
		if line == "" {
			blank = append(blank, strconv.Itoa(i+1))
		}
	}
	contains(t, u.read("out/report.html"), "labels.npy was read as labels: 200 rows", "small.npy was read as probabilities",
		"person.csv has no answer in these lines: "+strings.Join(blank, ", ")+"<")
}

// The small model is wrong, and unsure, on every fourth row.
func TestAnAnswerWithItsConfidenceIsAStage(t *testing.T) {
	t.Parallel()
	u, classes := newUser(t), []string{"cat", "dog", "newt"}
	labels, small := "label\n", "label,score\n"
	for row := range 1200 {
		answer, score := classes[row%3], 0.8+float64(row%17)/100
		if row%4 == 0 {
			answer, score = classes[(row+1)%3], score-0.45
		}
		labels, small = labels+classes[row%3]+"\n", small+answer+","+strconv.FormatFloat(score, 'f', 2, 64)+"\n"
	}
	u.write("labels.csv", labels)
	u.write("small.csv", small)
	u.write("large.csv", labels)
	u.write("new.csv", "label,score\nnewt,0.95\ndog,0.36\n")
	u.run(0, "compare", "--labels", "labels.csv", "small.csv", "large.csv", "--target", "max_deferral=0.35", "--out", "out", "--predictions")
	if metrics := u.read("out/metrics.csv"); strings.Contains(metrics, ",entropy,") {
		t.Error("an entropy was made up")
	}
	for _, method := range []string{"confidence", "diff-01"} {
		u.run(0, "export", "compare", "--method", method, "--out", method+".zip")
		contains(t, first(u.run(0, "predict", method+".zip", "new.csv")), "new.csv:1,newt,0.95,small,answer", "new.csv:2,,,large,ask large")
	}
	u.write("defer.yaml", "data: {source: labels, path: labels.csv}\nmodels: {small: {predictions: small.csv}, large: {predictions: large.csv}}\n"+
		"expert: {kind: model, model: large}\ndefer: {model: small, methods: [model-confidence]}")
	u.run(0, "run", "defer.yaml", "--out", "deferred")
	contains(t, u.read("deferred/metrics.csv"), "model-confidence,,,system_accuracy,1\n")
}

func TestPredictKnowsWhichClassTheOnlyColumnWasFor(t *testing.T) {
	u := userWithFiles(t, "one-column-of-the-first-class")
	u.run(0, "compare", "--labels", "labels.csv", "small.csv", "large.csv", "--holdout", "0")
	u.run(0, "export", "compare", "--method", "confidence", "--threshold=-0.6", "--out", "bundle.zip")
	u.write("new.csv", "0.75\n")
	contains(t, first(u.run(0, "predict", "bundle.zip", "new.csv")), "new.csv:1,benign,0.75,")
}
