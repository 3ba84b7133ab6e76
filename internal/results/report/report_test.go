package report

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"image/png"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/pipeline/layout"
)

// readCSV returns the header, and each row by column name.
func readCSV(t *testing.T, data []byte) (string, []map[string]string) {
	t.Helper()
	records, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return strings.Join(records[0], ","), rows
}

// values returns a column of the rows that match pairs of a column and its text.
func values(t *testing.T, data []byte, column string, match ...string) []float64 {
	t.Helper()
	_, rows := readCSV(t, data)
	for i := 0; i < len(match); i += 2 {
		rows = slices.DeleteFunc(rows, func(row map[string]string) bool { return row[match[i]] != match[i+1] })
	}
	var all []float64
	for _, row := range rows {
		v, err := strconv.ParseFloat(row[column], 64)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, v)
	}
	return all
}

func TestSheets(t *testing.T) {
	made := makeUp(t, "k", []float64{5, 10}, 2, specialist(2, deferral.Names()[:10]...))
	sheets, again := made.load(t).sheets(), made.load(t).sheets()
	for name, want := range map[string]string{
		"curves.csv":           "k,seed,method,task,deferral_rate,accuracy,relative_cost",
		"metrics.csv":          "k,seed,method,task,group,metric,value",
		"classes.csv":          "k,seed,method,task,class,metric,value",
		"summary.csv":          "k,method,task,group,metric,mean,std,n,ci_low,ci_high",
		"verdict.csv":          "k,method,task,baseline,difference,ci_low,ci_high",
		"operating_points.csv": "k,seed,method,task,target,threshold,certified,deferral_rate,accuracy,relative_cost",
	} {
		if header, rows := readCSV(t, sheets[name].Bytes()); header != want || len(rows) == 0 {
			t.Errorf("%s has %d rows under %s, want some under %s", name, len(rows), header, want)
		}
		if !bytes.Equal(sheets[name].Bytes(), again[name].Bytes()) {
			t.Errorf("%s differs between two reports of the same results", name)
		}
	}
	same := func(what string, got []float64, want ...float64) {
		t.Helper()
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-7 }) {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	own := values(t, sheets["metrics.csv"].Bytes(), "value", "k", "5", "method", "diff-01", "metric", "area")
	base := values(t, sheets["metrics.csv"].Bytes(), "value", "k", "5", "method", "confidence", "metric", "area")
	same("the mean", values(t, sheets["summary.csv"].Bytes(), "mean", "k", "5", "method", "diff-01"), (own[0]+own[1])/2)
	same("the deviation", values(t, sheets["summary.csv"].Bytes(), "std", "k", "5", "method", "diff-01"), math.Abs(own[0]-own[1])/math.Sqrt2)
	same("the difference", values(t, sheets["verdict.csv"].Bytes(), "difference", "k", "5", "method", "diff-01"), (own[0]+own[1]-base[0]-base[1])/2)
	same("the curve's end", values(t, sheets["curves.csv"].Bytes(), "accuracy", "method", "entropy", "deferral_rate", "1"),
		values(t, sheets["metrics.csv"].Bytes(), "value", "method", "model:large")...)
	same("the cost halfway", values(t, sheets["curves.csv"].Bytes(), "relative_cost", "k", "5", "method", "random", "deferral_rate", "0.5"), 0.75, 0.75)
}

func TestOptionalColumnsOfCurves(t *testing.T) {
	for want, run := range map[string]runMaker{
		",relative_cost,share_1,share_2,share_3": specialist(3),
		",relative_cost,auroc,aupr":              clinic(nil, []string{"a", "b"}),
	} {
		if header, _ := readCSV(t, makeUp(t, "k", []float64{5}, 1, run).load(t).curves().Bytes()); !strings.HasSuffix(header, want) {
			t.Errorf("the header is %s, want it to end in %s", header, want)
		}
	}
}

func TestTerminalNamesTheWinnerAndWhatIsMissing(t *testing.T) {
	made := makeUp(t, "k", []float64{5, 10, 7}, 2, specialist(2, "confidence", "diff-01", "oracle-onehot"))
	for _, key := range []string{"5/1", "7/0", "7/1"} {
		delete(made.results, key)
	}
	summary := made.load(t).summary()
	text := summary.Text()
	for _, want := range []string{
		"diff-01 wins: it beats confidence by", "these particular models only", "confidence wins: it beats every other", "oracle-onehot†",
		"the target min_accuracy=0.9 cannot be met", "incomplete", "the cascade of k=5, seed 1", "the cascade of k=7, seed 0",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the text lacks %q:\n%s", want, text)
		}
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, "oracle-onehot") && strings.Contains(line, "*") {
			t.Errorf("a diagnostic is marked as the best: %s", line)
		}
	}
	if v := summary.Points[1].Verdicts[0]; v.Winner != "" || v.Best != "confidence" || !(v.Room > 0) {
		t.Errorf("without a specialist the verdict is %+v", v)
	}
}

func checkFigure(t *testing.T, name string, data []byte) {
	t.Helper()
	switch filepath.Ext(name) {
	case ".png":
		if _, err := png.DecodeConfig(bytes.NewReader(data)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	case ".pdf":
		if !bytes.HasPrefix(data, []byte("%PDF-")) {
			t.Errorf("%s is no PDF", name)
		}
	case ".svg":
		var err error
		for decoder := xml.NewDecoder(bytes.NewReader(data)); err == nil; {
			_, err = decoder.Token()
		}
		if !errors.Is(err, io.EOF) || bytes.Contains(data, []byte("NaN")) {
			t.Errorf("%s holds NaN or is no XML: %v", name, err)
		}
	}
}

func TestEveryKindOfFigureOfACascade(t *testing.T) {
	files := makeUp(t, "k", []float64{5}, 2, specialist(3, "diff-01", "oracle-selector")).build(t)
	for _, kind := range []string{"cascade-accuracy", "cascade-cost", "cascade-frontier", "calibration", "confidence-histograms", "confidence-scatter", "training"} {
		for _, format := range []string{".pdf", ".svg", ".png", ".csv"} {
			name := "figures/" + kind + "_k=5" + format
			if files[name] == nil {
				t.Fatalf("the report lacks %s", name)
			}
			checkFigure(t, name, files[name])
		}
	}
	if images := bytes.Count(files["report.html"], []byte(`src="data:image/svg`)); images != 8 {
		t.Errorf("the page holds %d figures, want 8", images)
	}
}

func TestGainTable(t *testing.T) {
	s := makeUp(t, "n", []float64{1000}, 1, fourteenMethods()).load(t)
	mean := func(method string) float64 {
		return values(t, s.statistics().Bytes(), "mean", "method", method, "task", "Pleural Effusion", "metric", "auroc_mean")[0]
	}
	table := s.gainTable("auroc", "AU-ROC")
	row := table.Rows[1]
	want := strconv.FormatFloat(mean("lce")-mean("compare-confidence"), 'f', 4, 64) + "‡; "
	if row[1].Text != "lce" || table.Note != "The baseline is compare-confidence." || !strings.HasPrefix(row[3].Text, want) {
		t.Errorf("the row is %v, want lce to gain %s", row, want)
	}
}

func TestUserTextStaysText(t *testing.T) {
	for name, data := range hostile(t).build(t) {
		if !filepath.IsLocal(name) || strings.Count(name, "/") > 1 || strings.ContainsAny(name, "<|\x1b\n \\") {
			t.Errorf("a file is named %q", name)
		}
		checkFigure(t, name, data)
		forbidden := map[string][]string{
			".html": {"<script", "<i>"}, ".svg": {"<script", "<i>"}, ".md": {"<script", "task|"},
			".tex": {`\input`, "50% ", "中"}, ".txt": {"\x1b"},
		}
		for _, text := range forbidden[filepath.Ext(name)] {
			if bytes.Contains(data, []byte(text)) {
				t.Errorf("%s holds %q", name, text)
			}
		}
		if filepath.Ext(name) != ".csv" {
			continue
		}
		_, rows := readCSV(t, data)
		for _, row := range rows {
			for _, column := range []string{"method", "task", "group", "series", "panel", "model"} {
				if strings.IndexAny(row[column], "=+-@") == 0 {
					t.Fatalf("%s holds the formula %q", name, row[column])
				}
			}
		}
	}
}

func TestOnlyComparableMethodsShareATable(t *testing.T) {
	made := makeUp(t, "k", []float64{5}, 1, specialist(2))
	other := makeUp(t, "k", []float64{1000}, 1, clinic(nil, []string{"a", "b"}))
	maps.Copy(made.results, other.results)
	run := &made.spec.Points[0].Runs[0]
	run.Evaluations = append(run.Evaluations, other.spec.Points[0].Runs[0].Evaluations...)
	for last, want := range map[string]int{"large": 2, "expert": 1} {
		run.Evaluations[0].Stages[1] = last
		s := made.load(t)
		if got := strings.Count(s.summary().Text(), "Area, and accuracy"); got != want {
			t.Errorf("a cascade that ends in %s gives %d tables of area, want %d", last, got, want)
		}
		if rows := values(t, s.statistics().Bytes(), "n", "method", "model:small", "group", "", "metric", "accuracy"); !slices.Equal(rows, []float64{1}) {
			t.Errorf("the stage that both evaluations use is counted %v times", rows)
		}
	}
}

func TestTheBestExpertIsOneWhoAnswered(t *testing.T) {
	team := trial{Task: &evaluate.Task{Team: 2}, names: layout.Evaluation{Stages: []string{"net", "ann", "bob"}}}
	for _, accuracy := range []evaluate.Number{0.5, 0.75, evaluate.Undefined()} {
		team.Stages = append(team.Stages, evaluate.Measures{Metrics: []evaluate.Metric{{Name: evaluate.MetricAccuracy, Value: accuracy}}})
	}
	if got := team.saving(evaluate.Sample{}); !strings.Contains(got, "the best expert alone, ann, 75.0%") {
		t.Errorf("the advice says: %s", got)
	}
}
