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
	"handoff/internal/format/npy"
	"handoff/internal/rng"
)

// writePets writes labels by name, a small model's probabilities with the columns in another order,
// and a large model's answers. No label is a newt. The small model is unsure on every fourth row,
// and wrong just there.
func writePets(u *user, rows int) {
	labels, small := "", "photo,p_dog,p_newt,p_cat\n"
	for row := range rows {
		label := []string{"cat", "dog"}[row/4%2]
		dog := map[bool]float64{true: 0.9, false: 0.1}[label == "dog"]
		if row%4 == 0 {
			dog = 0.5 + (0.5-dog)/4
		}
		labels, small = labels+label+"\n", small+fmt.Sprintf("%d.png,%.2f,0,%.2f\n", row, dog, 1-dog)
	}
	u.write("labels.csv", labels)
	u.write("small.csv", small)
	u.write("large.csv", "answer\n"+labels)
}

func TestCompareExportPredict(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	writePets(u, 1000)
	stdout, stderr := u.run(0, "compare", "--labels", "labels.csv", "small.csv", "large.csv", "--rules", "diff-01,oracle-prob",
		"--costs", "1,20", "--target", "max_deferral=0.4", "--out", "out")
	contains(t, stdout, "model:small", "Verdict", "max_deferral=0.4")
	contains(t, stderr, "small.csv was read as probabilities: 1000 rows, 3 classes", "large.csv was read as plain answers")
	u.run(0, "run", "out/config.yaml", "--out", "again")
	u.sameResults("out", "again")

	_, stderr = u.run(2, "export", "compare")
	contains(t, stderr, "--method: confidence  diff-01")
	stdout, _ = u.run(0, "export", "compare", "--method", "confidence", "--out", "pets.zip")
	contains(t, stdout, "small -> large", "certified", "accuracy 1.0000")

	if err := os.RemoveAll(filepath.Join(u.dir, ".handoff")); err != nil {
		t.Fatal(err)
	}
	u.write("new.csv", "cat,dog,newt\n0.02,0.03,0.95\n0.45,0.55,0\n")
	stdout, _ = u.run(0, "predict", "pets.zip", "new.csv")
	contains(t, stdout, "new.csv:1,newt,0.95,small,answer,false,-0.95\nnew.csv:2,,,large,ask large,true,-0.55\n")
	stdout, _ = u.run(0, "predict", "pets.zip", "new.csv", "--json")
	contains(t, stdout, `{"input":"new.csv:2","answer":null,"confidence":null,"stage":"large","action":"ask large","deferred":true,"score":-0.55}`+"\n")
	_, stderr = u.run(2, "predict", "pets.zip", "large.csv")
	contains(t, stderr, "large.csv holds plain answers")
}

func TestCompareSpeaksOfItsOwnFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("y.csv", "0\n1\n1\n0\n")
	u.write("from-one.csv", "1\n2\n2\n1\n")
	u.write("wide.csv", "a,b\n0,0\n1,0\n1,1\n0,1\n")
	u.write("a.csv", "0.9,0.1\n0.2,0.8\n0.5,0.5\n0.6,0.4\n")
	u.write("short.csv", "0.9,0.1\n0.2,0.8\n")
	u.write("three.csv", strings.Repeat("0.2,0.3,0.5\n", 4))
	u.write("odd.csv", strings.Repeat("0.2,0.3\n", 4))
	for args, says := range map[string]string{
		"a.csv":                                           "two or more models",
		"a.csv a.csv --labels=":                           "--labels: name the file",
		"a.csv a.csv --labels gone.npy":                   "--labels: " + filepath.Join(u.dir, "gone.npy") + " does not exist",
		"a.csv a.csv --labels from-one.csv":               "from-one.csv, line 2, column 1: the label 2 is out of range, and the labels look 1-based",
		"a.csv a.csv --labels wide.csv":                   "--label-column: is required",
		"a.csv gone.npy":                                  "gone.npy: no such file",
		"a.csv short.csv":                                 "short.csv has 2 rows, but there are 4 labels",
		"a.csv three.csv":                                 "three.csv has 3 columns, one for each class, but there are 2 classes",
		"a.csv odd.csv":                                   "with --as probabilities or --as logits",
		"y.csv a.csv":                                     "y.csv holds plain answers",
		"a.csv a.csv --as odds":                           "--as: ",
		"a.csv a.csv --rules entropi":                     `--rules: unknown rule "entropi"`,
		"a.csv a.csv --rules diff-01 --holdout 0":         "set --holdout",
		"a.csv a.csv --holdout 0.9 --target cost=1":       "--holdout: ",
		"a.csv a.csv --costs 1":                           "--costs: needs a number for each of the 2 files",
		"a.csv a.csv --target min_accuracy=95":            "--target: ",
		"a.csv a.csv --target min_accuracy=1 --holdout 0": "--target: min_accuracy needs held-out rows",
	} {
		_, stderr := u.run(2, append([]string{"compare", "--labels", "y.csv"}, strings.Fields(args)...)...)
		if contains(t, stderr, says); strings.Contains(stderr, "compare:") || strings.Contains(stderr, "models.") || strings.Contains(stderr, "data.") {
			t.Errorf("%s speaks of a config: %s", args, stderr)
		}
	}
	if _, err := os.Stat(filepath.Join(u.dir, ".handoff")); err == nil {
		t.Error("bad input made a store")
	}
}

// TestCompareGivesTheReferenceValues needs the CIFAR-10 test probabilities that come with Kerrigan
// et al.'s conf_matrix_and_calibration. The values were computed with NumPy in double precision.
func TestCompareGivesTheReferenceValues(t *testing.T) {
	dir := datatest.Real(t, "cifar10-predictions")
	u, order := newUser(t), rng.New(0, "row order").Rand().Perm(10_000)
	for _, name := range []string{"weak.npy", "densenet.npy", "labels.npy"} {
		a, err := npy.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		rows := slices.Collect(slices.Chunk(a.Float64s(), a.Len()/len(order)))
		var shuffled []float64
		for _, row := range order {
			shuffled = append(shuffled, rows[row]...)
		}
		u.write(name, string(npy.Encode(a.Shape, shuffled)))
	}
	for out, from := range map[string]string{"given": dir, "shuffled": u.dir} {
		u.run(0, "compare", "--labels", from+"/labels.npy", from+"/weak.npy", from+"/densenet.npy", "--holdout", "0", "--out", out)
		rows, _ := csv.NewReader(strings.NewReader(u.read(out + "/metrics.csv"))).ReadAll()
		for rule, want := range map[string]float64{
			"confidence": 0.95625, "entropy": 0.95627, "random": 0.928, "relative-confidence": 0.95312, "oracle-prob": 0.97272, "oracle-onehot": 0.97291,
		} {
			at := slices.IndexFunc(rows, func(row []string) bool { return row[1] == rule && row[4] == "area" })
			if got, _ := strconv.ParseFloat(rows[max(at, 0)][5], 64); !(math.Abs(got-want) <= 1e-5) {
				t.Errorf("in the %s order, %s has the area %v, want %v", out, rule, got, want)
			}
		}
	}
	if u.read("given/curves.csv") != u.read("shuffled/curves.csv") {
		t.Error("the curves depend on the order of the rows")
	}
}

func TestLabelsShowThatAnOddlyNamedColumnIsAClass(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("y.csv", "label\n"+strings.Repeat("0\n1\n2\n2\n", 10))
	u.write("a.csv", "score_low,score_high,other\n"+strings.Repeat("2.5,0.1,-1.2\n0.3,1.5,-0.2\n-0.5,0.2,3.1\n1.5,0.4,0.7\n", 10))
	u.run(0, "compare", "--labels", "y.csv", "a.csv", "a.csv", "--names", "a,b", "--holdout", "0", "--out", "out")
	closeTo(t, "the accuracy", u.figureIn("out/metrics.csv", "value", "method", "model:a", "metric", "accuracy"), 0.75, 1e-9)
}
