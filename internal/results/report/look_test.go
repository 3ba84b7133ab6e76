package report

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/layout"
)

func holds(t *testing.T, files jobtest.Result, name string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if text, unwanted := strings.CutPrefix(text, "!"); files[name] == nil || bytes.Contains(files[name], []byte(text)) == unwanted {
			t.Errorf("%s holds %q: %t, want %t\n%.3000s", name, text, unwanted, !unwanted, files[name])
		}
	}
}

func TestFiguresAndTablesFollowTheSettings(t *testing.T) {
	files := makeUp(t, "k", []float64{5, 10}, 3, specialist(2, "confidence", "entropy", "diff-01", "oracle-onehot")).with(layout.ReportSettings{
		Metric: "area@0.3", Methods: []string{"diff-01", "confidence"}, Panels: "k", Percent: true, Width: 6.75,
		Labels: map[string]string{"diff-01": "Ours", "k": "Known classes", "k=10": "Generalist", "small": "Tiny", "absent": "x"},
	}).build(t)
	holds(t, files, "figures/cascade-accuracy_by-k.svg", `width="486pt"`, ">Known classes = 5<", ">Generalist<", ">Ours<", ">Accuracy (%)<", "!entropy", "!diff-01")
	holds(t, files, "figures/forest.svg", ">Gain in area up to 30% deferral over confidence (points)<", ">Ours<", "!entropy")
	holds(t, files, "tables/stages_k=5.md", "Tiny")
	holds(t, files, "tables/sweep-area_0.3.md", "| Known classes |", "Generalist", "**", "!entropy")
	holds(t, files, "tables/area_k=10.md", "!entropy")
	holds(t, files, "tables/sweep-area.md", "!**")
	holds(t, files, "terminal.txt", "Ours (diff-01) leads", "points in area up to 30% deferral", "diff-01 against confidence in area@0.3", "does not show: absent\n",
		"leaves out entropy and oracle-onehot;")
	holds(t, files, "curves.csv", "entropy", "!Ours")

	drawn := files["figures/cascade-accuracy_by-k.csv"]
	if _, rows := readCSV(t, drawn); rows[0]["series"] != "Ours" || len(rows) != 2*2*101 {
		t.Errorf("the figure's data has %d rows, and begins with %v", len(rows), rows[0])
	}
	seeds := values(t, files["curves.csv"], "accuracy", "k", "10", "method", "diff-01", "deferral_rate", "0.2")
	got := values(t, drawn, "y", "panel", "Generalist", "series", "Ours", "x", "20")[0]
	if want := 100 * (seeds[0] + seeds[1] + seeds[2]) / 3; !(math.Abs(got-want) < 1e-5) {
		t.Errorf("the figure has %v, and curves.csv gives %v", got, want)
	}
	low := values(t, files["figures/forest.csv"], "low")
	if !slices.EqualFunc(low, values(t, files[ComparisonsFile], "ci_low"), func(a, b float64) bool { return math.Abs(a-100*b) < 1e-5 }) {
		t.Errorf("the forest plot has %v, against\n%s", low, files[ComparisonsFile])
	}
}

func TestTablesMarkEvidenceAndSingleSeeds(t *testing.T) {
	made := makeUp(t, "k", []float64{5, 10, 6}, 3, specialist(2, "confidence", "entropy", "diff-01"))
	delete(made.results, "6/1")
	delete(made.results, "6/2")
	s := made.load(t)
	summary := s.summary()
	table := summary.Across.Tables[0]
	for i, p := range summary.Points {
		for k, c := range p.Verdicts[0].Comparisons {
			if cell := table.Rows[i][2+k]; cell.Best != (c.Low > 0) || strings.HasSuffix(cell.Text, "‡") != (i == 2) {
				t.Errorf("%s of %s has the cell %+v, with the interval %v to %v", c.Method, p.Label, cell, c.Low, c.High)
			}
		}
	}
	if !table.Rows[0][3].Best || !strings.HasPrefix(table.Note, "‡ One seed (n = 1). Bold: beats") {
		t.Errorf("the table is\n%s", table.Markdown())
	}
	if alone := summary.Points[2].Tables[0]; alone.Note != "One seed (n = 1)." || strings.Contains(alone.Text(), "‡") {
		t.Errorf("a table of one seed is\n%s", alone.Markdown())
	}
	if got := values(t, s.histories().Bytes(), "value", "k", "5", "seed", "1", "model", "small", "epoch", "4", "metric", "loss"); !slices.Equal(got, []float64{1.1}) {
		t.Errorf("history.csv has the loss %v, want 1.1", got)
	}
}

func TestTablesOfTheSecondPaper(t *testing.T) {
	s := makeUp(t, "n", []float64{1000, 2000}, 2, clinic(nil, []string{"a", "b"}, "lce")).load(t)
	tables := map[string]Table{}
	for _, section := range s.summary().sections() {
		for _, table := range section.Tables {
			tables[table.File] = table
		}
	}
	for file, seeds := range map[string][]float64{
		"sweep-expert_accuracy":     values(t, s.sheets()["metrics.csv"].Bytes(), "value", "n", "2000", "method", "lce", "group", "", "metric", "expert_accuracy"),
		"sweep-classifier_accuracy": values(t, s.sheets()["metrics.csv"].Bytes(), "value", "n", "2000", "method", "lce", "group", "", "metric", "classifier_accuracy"),
		"classes_n=1000":            values(t, s.sheets()["classes.csv"].Bytes(), "value", "n", "1000", "method", "expert", "class", "class-1", "metric", "accuracy"),
	} {
		want := s.look.fraction("", (seeds[0]+seeds[1])/2) + " ± "
		if rows := tables[file].Rows; len(rows) != 2 || !strings.HasPrefix(rows[1][2].Text, want) {
			t.Errorf("%s has the rows %v, want %s in the last cell", file, rows, want)
		}
	}
}

func TestSettingsThatTheResultsCannotFollow(t *testing.T) {
	made := makeUp(t, "k", []float64{5}, 1, specialist(2, "confidence", "entropy"))
	for want, settings := range map[string]layout.ReportSettings{
		`report.baseline: unknown method "entrpy"; did you mean "entropy"?`:   {Baseline: "entrpy"},
		`report.methods: unknown method "lce"`:                                {Methods: []string{"lce"}},
		`report.panels: unknown swept key "n"`:                                {Panels: "n"},
		"report.metric: the baseline and the methods have no system_accuracy": {Metric: "system_accuracy"},
		"a fitted rule such as chain":                                         {Metric: "cost_area"},
	} {
		s := made.with(settings).load(t)
		if _, err := s.checkSettings([]string{"baseline", "methods", "panels", "metric"}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %s", err, want)
		}
		if notes, err := s.checkSettings(nil); err != nil || len(notes) != 1 || len(s.summary().Points) != 1 {
			t.Errorf("a report job has the notes %q and the error %v", notes, err)
		}
	}
}

func TestCharactersThatTheFontLacksAreNamed(t *testing.T) {
	made := makeUp(t, "k", []float64{5}, 1, specialist(2, "confidence", "entropy"))
	for label, warned := range map[string]bool{"エントロピー": true, "Энтропия é": false} {
		s := made.with(layout.ReportSettings{Labels: map[string]string{"entropy": label}}).load(t)
		if notes := s.lookNotes(s.summary()); strings.Contains(strings.Join(notes, ""), "set report.font") != warned {
			t.Errorf("the label %s gives the notes %q", label, notes)
		}
	}
}

func TestOnlyAPersonBringsTheTableOfClasses(t *testing.T) {
	for label, want := range map[string]bool{"model:expert": false, "expert": true, "expert:ann": true} {
		made := makeUp(t, "k", []float64{5}, 1, specialist(2, "confidence"))
		e := &made.spec.Points[0].Runs[0].Evaluations[0]
		e.Stages, e.Labels = []string{"expert-net", "expert"}, []string{"model:expert-net", label}
		if got := len(classTable(made.load(t).points[0].entries("", true)).Rows) > 0; got != want {
			t.Errorf("with the stage %s, there is a table of classes: %v", label, got)
		}
	}
}
