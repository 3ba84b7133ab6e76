package bundle

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/format/npy"
)

// warned returns the decisions on a file with some content, and the warnings.
func warned(t *testing.T, b *Bundle, name, content string) (decisions []Decision, warnings string) {
	t.Helper()
	path := datatest.Write(t, filepath.Join(t.TempDir(), name), []byte(content))
	decisions = predict(t, b, Options{Warn: func(w string) { warnings += w + "\n" }}, path)
	return decisions, warnings
}

func sameScores(a, b []Decision) bool {
	return len(a) > 0 && slices.EqualFunc(a, b, func(a, b Decision) bool { return a.Score == b.Score && a.Stage == b.Stage })
}

const importedCascade = tables + `label: ill, features: [x, y]}
models: {theirs: {predictions: {train: theirs-train.npy, test: theirs-test.npy}}}
expert: {kind: classes, first: 2}
cascade: {models: [theirs, expert], rules: [confidence, entropy]}
`

func TestOneRowIsReadAsTheSweepReadItsModel(t *testing.T) {
	b := runSweep(t, writeTables(t), importedCascade).export(t, Choice{Confidence: new(0.8)})
	row := npy.Encode([]int{1, 2}, []float64{0.1, 0.9}) // logits that look like probabilities
	fromFile, _ := warned(t, b, "new.npy", string(row))
	fromText, _ := warned(t, b, "new.csv", "no,yes\n0.1,0.9\n")
	for _, d := range slices.Concat(fromFile, fromText, predict(t, b, Options{Stdin: bytes.NewReader(row)}, "-")) {
		if !d.Deferred || !(math.Abs(d.Score+1/(1+math.Exp(-0.8))) < 1e-12) {
			t.Errorf("got %+v", d)
		}
	}
}

func TestPredictionsKeepTheirIDsAndTheSweepsOrder(t *testing.T) {
	dir, labels, small := t.TempDir(), "label\n", "newt,cat,dog\n"
	for i := range 60 {
		labels += []string{"newt", "cat", "dog"}[i%3] + "\n"
		small += []string{"0.8,0.1,0.1", "0.2,0.5,0.3", "0.1,0.3,0.6"}[i%3] + "\n"
	}
	datatest.Write(t, filepath.Join(dir, "labels.csv"), []byte(labels))
	datatest.Write(t, filepath.Join(dir, "small.csv"), []byte(small))
	b := runSweep(t, dir, `
data: {source: labels, path: labels.csv, classes: [cat, dog, newt], holdout: 0}
models: {small: {predictions: small.csv}}
expert: {kind: classes, first: 2}
cascade: {models: [small, expert], rules: [confidence]}`).export(t, Choice{Confidence: new(0.55)})
	for _, c := range []struct{ name, content, id string }{
		{"new.npy", string(npy.Encode([]int{1, 3}, []float64{0.7, 0.2, 0.1})), ""},
		{"new.csv", "0.7,0.2,0.1\n", ""},
		{"new.csv", "ID,cat,dog,newt\n007,0.2,0.1,0.7\n", "007"},
		{"new.jsonl", `{"dog": 0.1, "newt": 0.7, "cat": 0.2, "id": 12}`, "12"},
	} {
		if got, _ := warned(t, b, c.name, c.content); len(got) != 1 || got[0].Answer != "newt" || got[0].ID != c.id {
			t.Errorf("%q gave %+v", c.content, got)
		}
	}
}

func TestAThresholdThatDecidesNothingIsWarnedOf(t *testing.T) {
	f := runSweep(t, writeTables(t), importedCascade)
	for _, c := range []struct {
		choice Choice
		says   []string
	}{
		{Choice{Method: "confidence", Threshold: new(0.7)}, []string{"never defers", "--confidence 0.7"}},
		{Choice{Method: "entropy", Threshold: new(-0.5)}, []string{"always defers"}},
		{Choice{Confidence: new(70.0)}, []string{"always defers"}},
		{Choice{Confidence: new(0.7)}, nil},
	} {
		b := f.export(t, c.choice)
		got := strings.Join(b.Warnings(), "\n")
		if (got == "") != (c.says == nil) || slices.ContainsFunc(c.says, func(part string) bool { return !strings.Contains(got, part) }) {
			t.Errorf("%s warned %q, want %q", b.Origin.Target, got, c.says)
		}
	}
	if got := f.export(t, Choice{Confidence: new(0.7)}).Policies[0].Threshold(); got != -0.7 {
		t.Errorf("a confidence of 0.7 became the threshold %v", got)
	}
}

const linearCascade = `
models: {small: {arch: linear}}
expert: {kind: classes, first: 2}
cascade: {models: [small, expert], rules: [confidence]}
`

func TestOddCellsAreWarnedOf(t *testing.T) {
	b := runSweep(t, writeTables(t), tables+"label: ill, features: [x, site]}"+linearCascade).export(t, Choice{Confidence: new(0.7)})
	clean, warnings := warned(t, b, "new.csv", "x,site,id\n9,a,007\n,B,7\n")
	if warnings != "" || clean[0].ID != "007" || clean[1].ID != "7" {
		t.Errorf("a clean file gave %+v and %q", clean, warnings)
	}
	if got, warnings := warned(t, b, "new.csv", "x,site\n9,a\nten,b\n"); !sameScores(got, clean) ||
		!strings.Contains(warnings, `"x" has text in place of a number in 1 row, such as "ten"`) || !strings.Contains(warnings, "line 3") {
		t.Errorf("a word for a number gave %+v and %q", got, warnings)
	}
	if got, warnings := warned(t, b, "new.csv", "x,site\n9,Site a\n9,a\n8,Site a\n"); len(got) != 3 ||
		!strings.Contains(warnings, `"site" has a category that training never saw in 2 rows, such as "Site a"`) {
		t.Errorf("a new category gave %+v and %q", got, warnings)
	}
}

func TestATableIsReadWithTheSweepsSettings(t *testing.T) {
	dir, text := t.TempDir(), ""
	for i := range 200 {
		text += fmt.Sprintf("%d,%03d;%s;%d\n", 1+i%2, i, []string{"007", "042"}[i%2], i%3)
	}
	datatest.Write(t, filepath.Join(dir, "train.csv"), []byte(text))
	b := runSweep(t, dir, "train: {epochs: 20, lr: 0.5}\ndata: {source: csv, path: train.csv, header: [dose, label, age], decimal: comma}"+linearCascade).
		export(t, Choice{Confidence: new(0.1)})
	want, _ := warned(t, b, "new.jsonl", `{"dose": 1.234, "age": 2}`)
	if want[0].Answer != "007" {
		t.Errorf("the class 007 came back as %+v", want)
	}
	for _, content := range []string{"1,234;042;2\n", "1,234;2\n", "age;dose\n2;1,234\n"} {
		if got, _ := warned(t, b, "new.csv", content); !sameScores(got, want) {
			t.Errorf("%q gave %+v, want %+v", content, got, want)
		}
	}
}

func TestADeviationOfZeroIsRefused(t *testing.T) {
	b, err := Open(fixture("images.zip"))
	if err != nil {
		t.Fatal(err)
	}
	b.Preprocessing.Input.Std[0] = 0
	path, err := b.Save(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "standard deviations") {
		t.Errorf("got %v", err)
	}
}

func TestAModelNamedExpertIsNoPerson(t *testing.T) {
	dir := writeTables(t)
	model := strings.Replace(importedCascade, "}}}\nexpert: {kind: classes, first: 2}", "}}, expert: {arch: linear}}", 1)
	for config, want := range map[string]string{importedCascade: "ask the expert", model: "ask expert"} {
		b := runSweep(t, dir, config).export(t, Choice{Confidence: new(0.9)})
		if got, _ := warned(t, b, "new.csv", "no,yes\n0.1,0.2\n"); got[0].action() != want {
			t.Errorf("the action is %q, want %q", got[0].action(), want)
		}
	}
}
